//! A work-group's local data share.

use super::{atomic, data};
use crate::isa::{AtomicOp, MemoryOp, Operand, Operation};
use crate::shader::error::{Result, Rule};
use crate::shader::launch::MAX_LDS_BYTES;
use crate::shader::simd::{Row, accelerated, has, lanes_of, mask_of, row_of};
use crate::shader::wave::{Origin, POISON, Wave};

/// With room to read a dword at any 16-bit address, so that loads need no test in each lane.
const CAPACITY: usize = MAX_LDS_BYTES as usize + 4;

pub(in crate::shader) struct Lds {
    bytes: Box<[u8; CAPACITY]>,
    /// Whether each dword is defined. An undefined one holds `POISON`, so a load need look here only
    /// when it reads that.
    known: Vec<bool>,
    size: u32,
}

impl Lds {
    pub(in crate::shader) fn new(size: u32) -> Self {
        Self {
            bytes: Box::new([0; CAPACITY]),
            known: vec![false; size as usize / 4],
            size,
        }
    }

    /// Makes all of it undefined, for the next work-group.
    pub(in crate::shader) fn reset(&mut self) {
        self.bytes[..self.size as usize]
            .as_chunks_mut()
            .0
            .fill(POISON.to_le_bytes());
        self.known.fill(false);
    }

    #[inline(never)]
    pub(in crate::shader) fn execute(
        &mut self,
        op: MemoryOp,
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        let offset = operation.addressing.offset.cast_unsigned();
        let pair = |size: u8, stride: u8| {
            [offset & 0xff, offset >> 8].map(|at| at * u32::from(size) * u32::from(stride))
        };
        match op {
            MemoryOp::Load(size) => self.load(size, &[offset], operation, wave),
            MemoryOp::LoadPair { size, stride } => {
                self.load(size, &pair(size, stride), operation, wave)
            }
            MemoryOp::Store(size) => self.store(size, &[offset], operation, wave),
            MemoryOp::StorePair { size, stride } => {
                self.store(size, &pair(size, stride), operation, wave)
            }
            MemoryOp::Atomic(op) => self.atomic(op, offset, operation, wave),
        }
    }

    /// The address of each lane's `size` bytes, which must lie within the allocation.
    #[inline(always)]
    fn addresses(&self, bases: &Row, offset: u32, size: u8, active: u32) -> Result<Row> {
        let addresses = row_of(|lane| bases[lane].wrapping_add(offset));
        let starts = (self.size + 1).saturating_sub(size.into());
        match lanes_of(active & mask_of(|lane| addresses[lane] >= starts)).next() {
            None => Ok(addresses),
            Some(lane) => self.out_of_bounds(addresses[lane], size),
        }
    }

    #[cold]
    fn out_of_bounds<T>(&self, address: u32, size: u8) -> Result<T> {
        let limit = self.size;
        Rule::LdsBounds.broken(format!(
            "{size} bytes at {address} go beyond the {limit} that LDS_SIZE gives"
        ))
    }

    /// Loads `size` bytes at each of `offsets` into consecutive registers.
    fn load(
        &self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        accelerated(
            #[inline(always)]
            || {
                for half in 0..wave.banks.len() {
                    let active = wave.exec(half);
                    let bases = *bases(&operation.sources[0], wave, half)?;
                    let mut target = 0;
                    for &offset in offsets {
                        let addresses = self.addresses(&bases, offset, size, active)?;
                        for dword in 0..u32::from(size.div_ceil(4)) {
                            let (mut row, known) = self.gather(&addresses, 4 * dword, size, active);
                            if known != !0 {
                                wave.suspect(Origin::Lds);
                            }
                            data::write_loaded(
                                operation, size, target, &mut row, known, wave, half,
                            );
                            target += 1;
                        }
                    }
                }
                Ok(())
            },
        )
    }

    /// The dword at `offset` from each address, and the lanes in which it is defined.
    #[inline(always)]
    fn gather(&self, addresses: &Row, offset: u32, size: u8, active: u32) -> (Row, u32) {
        let address = |lane: usize| usize::from(addresses[lane].wrapping_add(offset) as u16);
        let row = row_of(|lane| data::read_dword(&self.bytes[..], address(lane)));
        let suspects = if size < 4 {
            active
        } else {
            active & mask_of(|lane| row[lane] == POISON)
        };
        let undefined = lanes_of(suspects).filter(|&lane| !self.known[address(lane) / 4]);
        (row, undefined.fold(!0, |known, lane| known & !(1 << lane)))
    }

    /// Stores `size` bytes of each data source at its offset.
    fn store(
        &mut self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &Wave,
    ) -> Result<()> {
        for half in 0..wave.banks.len() {
            let active = wave.exec(half);
            let bases = bases(&operation.sources[0], wave, half)?;
            for (&offset, source) in offsets.iter().zip(&operation.sources[1..]) {
                let addresses = self.addresses(bases, offset, size, active)?;
                let (rows, known) = data::read_stored(source, wave, half);
                for dword in 0..usize::from(source.dwords) {
                    for lane in lanes_of(active) {
                        let address = addresses[lane] as usize + 4 * dword;
                        let value = has(known[dword], lane).then_some(rows[dword][lane]);
                        self.write(address, value, size.min(4).into());
                    }
                }
            }
        }
        Ok(())
    }

    /// A dword is tracked as a whole, and counts as defined once any part of it is.
    #[inline(always)]
    fn write(&mut self, address: usize, value: Option<u32>, len: usize) {
        let bytes = value.unwrap_or(POISON).to_le_bytes();
        if len == 4 && address.is_multiple_of(4) {
            self.bytes[address..][..4].copy_from_slice(&bytes);
            self.known[address / 4] = value.is_some();
        } else if value.is_some() {
            self.bytes[address..][..len].copy_from_slice(&bytes[..len]);
            self.known[address / 4..=(address + len - 1) / 4].fill(true);
        }
    }

    fn atomic(
        &mut self,
        op: AtomicOp,
        offset: u32,
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        let size = 4 * operation.sources[1].dwords;
        let addresses = (0..wave.banks.len())
            .map(|half| {
                self.addresses(
                    bases(&operation.sources[0], wave, half)?,
                    offset,
                    size,
                    wave.exec(half),
                )
            })
            .collect::<Result<Vec<_>>>()?;
        atomic::for_each_lane(op, operation, wave, &mut |half, lane, change| {
            let (address, len) = (addresses[half][lane] as usize, usize::from(size));
            if !address.is_multiple_of(len) {
                return Rule::LdsBounds.broken(format!(
                    "an atomic of {len} bytes at {address} is misaligned"
                ));
            }
            let known = &mut self.known[address / 4..][..len / 4];
            if op != AtomicOp::Swap && known.contains(&false) {
                return Rule::UndefinedValue.broken(format!(
                    "the atomic reads LDS at {address} before it was written"
                ));
            }
            known.fill(true);
            let (place, mut bytes) = (&mut self.bytes[address..][..len], [0; 8]);
            bytes[..len].copy_from_slice(place);
            let old = u64::from_le_bytes(bytes);
            place.copy_from_slice(&change(old).to_le_bytes()[..len]);
            Ok(old)
        })
    }
}

#[inline(always)]
fn bases<'a>(address: &Operand, wave: &'a Wave, half: usize) -> Result<&'a Row> {
    wave.required_row(
        half,
        address.vector().unwrap_or(0),
        wave.exec(half),
        "the LDS address",
    )
}
