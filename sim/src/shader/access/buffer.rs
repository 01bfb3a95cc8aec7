//! Buffer descriptors. Fields and range checks are as in Mesa's `ac_descriptors.c`.

use crate::isa::{Addressing, Generation, Location, Operand};
use crate::shader::error::{Result, Rule};
use crate::shader::wave::Wave;

/// What decides whether an access is in range. Out of range, a load gives 0 and a store is dropped.
#[derive(Clone, Copy)]
enum RangeCheck {
    IndexAndOffset,
    Index,
    NotEmpty,
    Bytes,
}

/// The four scalar registers that describe a buffer.
pub(super) struct Descriptor {
    pub(super) base: u64,
    stride: u32,
    records: u32,
    /// The lanes whose dwords alternate, if the buffer is swizzled.
    pub(super) interleave: Option<u32>,
    /// Each lane adds its number to the index, as for scratch.
    pub(super) adds_lane: bool,
    has_format: bool,
    /// `OOB_SELECT`, which GFX9 lacks.
    check: Option<RangeCheck>,
    /// Whether an element must end in range, not only begin there.
    checks_end: bool,
}

impl Descriptor {
    #[inline(always)]
    pub(super) fn read(at: &Addressing, wave: &Wave, generation: Generation) -> Result<Self> {
        let Location::Scalar(first) = at.base.location else {
            return Rule::BufferDescriptor.broken("the descriptor is not in scalar registers");
        };
        let pair = |first| wave.required(&Operand::scalar(first, 2), "the buffer descriptor");
        let bits = u128::from(pair(first + 2)?) << 64 | u128::from(pair(first)?);
        let field = |lowest: u32, width: u32| (bits >> lowest) as u32 & u32::MAX >> (32 - width);
        if field(126, 2) != 0 {
            return Rule::BufferDescriptor
                .broken(format!("{bits:#034x} does not have the type of a buffer"));
        }
        let (gfx9, adds_lane) = (generation == Generation::Gfx9, field(119, 1) != 0);
        let swizzled = match (generation >= Generation::Gfx11, field(62, 2)) {
            // Without an index there is no swizzle: Mesa's `visit_load_constant` relies on that when
            // it makes a descriptor from the sign-extended program counter.
            _ if !at.has_index && !adds_lane => false,
            (true, 2..) => {
                return Rule::NotSimulated.broken("a buffer swizzled in elements above 4 bytes");
            }
            (true, enable) => enable == 1,
            (false, enable) => enable >= 2,
        };
        if generation >= Generation::Gfx12 && field(114, 2) != 0 {
            return Rule::NotSimulated.broken("a buffer with STRIDE_SCALE");
        }
        let checks = [
            RangeCheck::IndexAndOffset,
            RangeCheck::Index,
            RangeCheck::NotEmpty,
            RangeCheck::Bytes,
        ];
        Ok(Self {
            base: bits as u64 & ((1 << 48) - 1),
            stride: field(48, 14),
            records: field(64, 32),
            interleave: swizzled.then(|| 8 << field(117, 2)),
            adds_lane,
            has_format: if gfx9 {
                adds_lane || field(111, 4) != 0
            } else {
                field(108, 6) != 0
            },
            check: (!gfx9).then(|| checks[field(124, 2) as usize]),
            checks_end: generation >= Generation::Gfx11,
        })
    }

    /// Refuses a descriptor that holds records, but that hardware would treat as unbound.
    #[inline(always)]
    pub(super) fn check_bound(&self) -> Result<()> {
        if self.has_format || self.records == 0 {
            return Ok(());
        }
        Rule::BufferDescriptor
            .broken("the descriptor's format is invalid, so it would read as zeros")
    }

    /// How many leading bytes of a scalar load of `size` are in range.
    pub(super) fn scalar_bytes_in_range(&self, offset: u64, size: u8) -> usize {
        self.leading_bytes(
            offset,
            size,
            u64::from(self.records) * u64::from(self.stride.max(1)),
        )
        .into()
    }

    /// The last offset at which `size` bytes are in range, if this is a plain array of bytes to an
    /// access with no index.
    #[inline(always)]
    pub(super) fn last_plain_offset(&self, scalar_offset: u32, size: u8) -> Option<u32> {
        let is_plain = !self.adds_lane && matches!(self.check, None | Some(RangeCheck::Bytes));
        let room = self
            .records
            .checked_sub(scalar_offset)
            .filter(|_| is_plain)?;
        room.checked_sub(size.into())
    }

    /// How many leading bytes of a lane's access of `size` are in range.
    #[inline]
    pub(super) fn bytes_in_range(
        &self,
        index: Option<u32>,
        offset: u32,
        scalar_offset: u32,
        size: u8,
    ) -> u8 {
        let check = match self.check {
            Some(RangeCheck::Bytes) if self.interleave.is_some() && self.stride > 0 => {
                RangeCheck::IndexAndOffset
            }
            Some(check) => check,
            None if index.is_some() && self.stride > 0 => RangeCheck::Index,
            None => RangeCheck::Bytes,
        };
        let has_index = index.unwrap_or(0) < self.records;
        match check {
            RangeCheck::IndexAndOffset if has_index => {
                self.leading_bytes(offset.into(), size, self.stride.into())
            }
            RangeCheck::Index if has_index => size,
            RangeCheck::NotEmpty if self.records > 0 => size,
            RangeCheck::Bytes => self.leading_bytes(
                u64::from(offset) + u64::from(scalar_offset),
                size,
                self.records.into(),
            ),
            _ => 0,
        }
    }

    /// Each dword of an access is checked by itself.
    #[inline]
    fn leading_bytes(&self, offset: u64, size: u8, limit: u64) -> u8 {
        let room = limit.saturating_sub(offset);
        if room >= size.into() {
            return size;
        }
        let (room, element) = (room as u8, size.min(4));
        if self.checks_end {
            room / element * element
        } else {
            room.next_multiple_of(element)
        }
    }

    /// Where byte `offset` of record `index` lies, from the base.
    #[inline]
    pub(super) fn locate(&self, index: u32, offset: u32) -> u64 {
        let (index, offset, stride) = (u64::from(index), u64::from(offset), u64::from(self.stride));
        match self.interleave.map(u64::from) {
            None => index * stride + offset,
            Some(lanes) => {
                (index / lanes * stride + offset / 4 * 4) * lanes + index % lanes * 4 + offset % 4
            }
        }
    }
}
