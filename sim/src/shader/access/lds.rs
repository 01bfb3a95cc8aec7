//! A work-group's local data share.

use super::{atomic, data};
use crate::isa::{AtomicOp, MemoryOp, Operation, Type};
use crate::shader::error::{Result, Rule};
use crate::shader::launch::MAX_LDS_BYTES;
use crate::shader::simd::{ROW, Row, accelerated, has, lanes_of};
use crate::shader::wave::{Origin, POISON, Wave};

/// With room to read four dwords at any 16-bit address, so that loads need no test in each lane.
const CAPACITY: usize = MAX_LDS_BYTES as usize + 16;

pub(in crate::shader) struct Lds {
    bytes: Box<[u8; CAPACITY]>,
    /// Whether each dword is defined. An undefined one holds `POISON`, so a load need look here only
    /// when it reads that.
    known: Vec<bool>,
    size: u32,
    /// For the row being accessed, where each lane's one or two elements lie.
    addresses: [Row; 2],
}

impl Lds {
    pub(in crate::shader) fn new(size: u32) -> Self {
        Self {
            bytes: Box::new([0; CAPACITY]),
            known: vec![false; size as usize / 4],
            size,
            addresses: [[0; ROW]; 2],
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
            MemoryOp::ExchangePair { size, stride } => {
                self.exchange_pair(size, &pair(size, stride), operation, wave)
            }
            MemoryOp::LoadTransposed(_) => unreachable!("only global loads transpose"),
            MemoryOp::Atomic(op @ (AtomicOp::Append | AtomicOp::Consume)) => {
                self.count_lanes(op, offset, operation, wave)
            }
            MemoryOp::Atomic(op) => self.atomic(op, offset, operation, wave),
        }
    }

    /// Fills in `addresses`, and refuses an active lane whose `size` bytes leave the allocation.
    #[inline(always)]
    fn locate(
        &mut self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &Wave,
        half: usize,
    ) -> Result<()> {
        let active = wave.exec(half);
        let bases = match operation.sources[0].vector() {
            Some(index) => wave.required_row(half, index, active, "the LDS address")?,
            None => &[0; ROW],
        };
        for (addresses, &offset) in self.addresses.iter_mut().zip(offsets) {
            let mut highest = 0;
            for lane in 0..ROW {
                addresses[lane] = bases[lane].wrapping_add(offset);
                highest = highest.max(addresses[lane] & if has(active, lane) { !0 } else { 0 });
            }
            if active != 0 && highest.saturating_add(size.into()) > self.size {
                return out_of_bounds(highest, size, self.size);
            }
        }
        Ok(())
    }

    /// Loads `size` bytes at each of `offsets` into consecutive registers.
    fn load(
        &mut self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        match size {
            ..=4 => self.load_pieces::<1, 4>(size, offsets, operation, wave),
            8 => self.load_pieces::<2, 8>(size, offsets, operation, wave),
            _ => self.load_pieces::<4, 16>(size, offsets, operation, wave),
        }
    }

    fn load_pieces<const DWORDS: usize, const BYTES: usize>(
        &mut self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        let dwords = size.div_ceil(4);
        accelerated(
            #[inline(always)]
            || {
                for half in 0..wave.banks.len() {
                    self.locate(size, offsets, operation, wave, half)?;
                    for (element, addresses) in (0..).zip(&self.addresses[..offsets.len()]) {
                        let mut rows = self.gather::<DWORDS, BYTES>(addresses);
                        let poison = rows
                            .as_flattened()
                            .iter()
                            .map(|&bits| u32::from(bits == POISON));
                        let is_suspect = size < 4 || poison.fold(0, |any, found| any | found) != 0;
                        for (dword, row) in (0..dwords).zip(&mut rows) {
                            let known = if is_suspect {
                                self.defined_lanes(addresses, dword, wave, half)
                            } else {
                                !0
                            };
                            data::write_loaded(
                                operation,
                                size,
                                element * dwords + dword,
                                row,
                                known,
                                wave,
                                half,
                            );
                        }
                    }
                }
                Ok(())
            },
        )
    }

    /// Reads each lane's dwords in one piece and transposes them: faster than gathering each dword.
    #[inline(always)]
    fn gather<const DWORDS: usize, const BYTES: usize>(&self, addresses: &Row) -> [Row; DWORDS] {
        let mut pieces = [[0; BYTES]; ROW];
        for (piece, &address) in pieces.iter_mut().zip(addresses) {
            *piece = self.bytes[usize::from(address as u16)..].as_chunks().0[0];
        }
        let mut rows = [[0; ROW]; DWORDS];
        // Keeps the compiler from merging the two loops.
        for (lane, piece) in std::hint::black_box(&pieces).iter().enumerate() {
            for (row, &bytes) in rows.iter_mut().zip(piece.as_chunks().0) {
                row[lane] = u32::from_le_bytes(bytes);
            }
        }
        rows
    }

    /// The lanes for which the given `dword` after the address is defined.
    #[inline(never)]
    fn defined_lanes(&self, addresses: &Row, dword: u8, wave: &Wave, half: usize) -> u32 {
        let is_undefined =
            |&lane: &usize| !self.known[addresses[lane] as usize / 4 + usize::from(dword)];
        let undefined = lanes_of(wave.exec(half)).filter(is_undefined);
        undefined
            .inspect(|_| wave.suspect(Origin::Lds))
            .fold(!0, |known, lane| known & !(1 << lane))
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
            self.locate(size, offsets, operation, wave, half)?;
            for (addresses, source) in self
                .addresses
                .into_iter()
                .zip(&operation.sources[1..=offsets.len()])
            {
                let (rows, known) = data::read_stored(source, wave, half);
                let is_plain =
                    size >= 4 && addresses.iter().fold(0, |all, address| all | address) % 4 == 0;
                for (dword, (row, known)) in rows
                    .iter()
                    .zip(known)
                    .enumerate()
                    .take(source.dwords.into())
                {
                    if is_plain && active & known == !0 {
                        self.write_row(&addresses, dword, row);
                        continue;
                    }
                    for lane in lanes_of(active) {
                        let value = has(known, lane).then_some(row[lane]);
                        self.write(
                            addresses[lane] as usize + 4 * dword,
                            value,
                            size.min(4).into(),
                        );
                    }
                }
            }
        }
        Ok(())
    }

    /// The common case of `write`: all lanes, aligned and defined.
    fn write_row(&mut self, addresses: &Row, dword: usize, row: &Row) {
        let (dwords, known) = (self.bytes.as_chunks_mut().0, &mut self.known[..]);
        for (&address, bits) in addresses.iter().zip(row) {
            let index = usize::from(address as u16) / 4 + dword;
            (dwords[index], known[index]) = (bits.to_le_bytes(), true);
        }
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
        let mut addresses = [[0; ROW]; 2];
        for (half, addresses) in addresses.iter_mut().enumerate().take(wave.banks.len()) {
            self.locate(size, &[offset], operation, wave, half)?;
            *addresses = self.addresses[0];
        }
        atomic::for_each_lane(op, operation, wave, &mut |half, lane, change| {
            self.exchange(op, addresses[half][lane] as usize, size.into(), change)
        })
    }

    fn exchange_pair(
        &mut self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        let dwords = usize::from(size / 4);
        for half in 0..wave.banks.len() {
            self.locate(size, offsets, operation, wave, half)?;
            let values = atomic::values(operation, wave, half)?;
            let mut olds = [[0; ROW]; 4];
            for lane in lanes_of(wave.exec(half)) {
                for (element, rows) in olds.chunks_mut(dwords).take(2).enumerate() {
                    let address = self.addresses[element][lane] as usize;
                    let old = self.exchange(AtomicOp::Swap, address, size.into(), &|_| {
                        values[element][lane]
                    })?;
                    for (row, shift) in rows.iter_mut().zip([0, 32]) {
                        row[lane] = (old >> shift) as u32;
                    }
                }
            }
            for (dword, row) in (0..operation.result.dwords).zip(&mut olds) {
                data::write_loaded(operation, size, dword, row, !0, wave, half);
            }
        }
        Ok(())
    }

    /// `ds_append` and `ds_consume`. M0 plays no part, as in Mesa's `visit_shared_append`.
    fn count_lanes(
        &mut self,
        op: AtomicOp,
        address: u32,
        operation: &Operation,
        wave: &mut Wave,
    ) -> Result<()> {
        if address + 4 > self.size {
            return out_of_bounds(address, 4, self.size);
        }
        let lanes = wave.active().count_ones().into();
        let old = self.exchange(op, address as usize, 4, &|old| {
            atomic::apply(op, Type::U32, old, lanes, 0)
        })?;
        for half in 0..wave.banks.len() {
            data::write_loaded(operation, 4, 0, &mut [old as u32; ROW], !0, wave, half);
        }
        Ok(())
    }

    /// Changes `len` bytes, and returns what they held.
    fn exchange(
        &mut self,
        op: AtomicOp,
        address: usize,
        len: usize,
        change: &dyn Fn(u64) -> u64,
    ) -> Result<u64> {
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
    }
}

#[cold]
fn out_of_bounds(address: u32, size: u8, limit: u32) -> Result<()> {
    Rule::LdsBounds.broken(format!(
        "{size} bytes at {address} go beyond the {limit} that LDS_SIZE gives"
    ))
}
