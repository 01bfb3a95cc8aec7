//! A work-group's local data share.

use super::{atomic, data};
use crate::isa::{AtomicOp, MemoryOp, Operation, Type};
use crate::shader::bank::POISON;
use crate::shader::error::{Result, Rule};
use crate::shader::hazard::{Judge, Kind, Lanes, SharedRaces};
use crate::shader::launch::MAX_LDS_BYTES;
use crate::shader::part::lane_bytes;
use crate::shader::piece::{Piece, difference};
use crate::shader::simd::{ROW, Row, accelerated, expand, has, lanes_of, row_of};
use crate::shader::wave::{Origin, Wave};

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
    /// For each element, the sixty-fourths of the allocation from its first byte to its last.
    regions: [u64; 2],
    pub(in crate::shader) races: SharedRaces,
    /// Whether the group has several waves.
    can_race: bool,
}

impl Lds {
    pub(in crate::shader) fn new(size: u32) -> Self {
        Self {
            bytes: Box::new([0; CAPACITY]),
            known: vec![false; size as usize / 4],
            size,
            addresses: [[0; ROW]; 2],
            regions: [0; 2],
            races: SharedRaces::default(),
            can_race: false,
        }
    }

    /// Makes all of it undefined, for the next work-group.
    pub(in crate::shader) fn reset(&mut self, waves: usize) {
        self.can_race = waves > 1;
        self.races.clear();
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
        judge: &mut Judge,
    ) -> Result<()> {
        let offset = operation.addressing.offset.cast_unsigned();
        let pair = |size: u8, stride: u8| {
            [offset & 0xff, offset >> 8].map(|at| at * u32::from(size) * u32::from(stride))
        };
        match op {
            MemoryOp::Load(size) => self.load(size, &[offset], operation, wave, judge),
            MemoryOp::LoadPair { size, stride } => {
                self.load(size, &pair(size, stride), operation, wave, judge)
            }
            MemoryOp::Store(size) => self.store(size, &[offset], operation, wave, judge),
            MemoryOp::StorePair { size, stride } => {
                self.store(size, &pair(size, stride), operation, wave, judge)
            }
            MemoryOp::ExchangePair { size, stride } => {
                self.exchange_pair(size, &pair(size, stride), operation, wave, judge)
            }
            MemoryOp::LoadTransposed(_) => unreachable!("only global loads transpose"),
            MemoryOp::Atomic(op @ (AtomicOp::Append | AtomicOp::Consume)) => {
                self.count_lanes(op, offset, operation, wave, judge)
            }
            MemoryOp::Atomic(op) => self.atomic(op, offset, operation, wave, judge),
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
        for (element, &offset) in offsets.iter().enumerate() {
            let (addresses, mut lowest, mut highest) = (&mut self.addresses[element], u32::MAX, 0);
            *addresses = row_of(|lane| bases[lane].wrapping_add(offset));
            for (address, mask) in addresses.iter().zip(expand(active)) {
                (lowest, highest) = (lowest.min(address | !mask), highest.max(address & mask));
            }
            if highest.saturating_add(size.into()) > self.size {
                return out_of_bounds(highest, size, self.size);
            }
            self.regions[element] = self.regions_of(lowest, highest + u32::from(size) - 1);
        }
        Ok(())
    }

    #[inline(always)]
    fn regions_of(&self, first: u32, last: u32) -> u64 {
        let shift = self.size.next_power_of_two().ilog2() - 6;
        u64::MAX << (first >> shift) & u64::MAX >> (63 - (last >> shift))
    }

    /// Looks for races with one located element of an access, before a write of `rows` is made.
    #[inline(always)]
    fn check(
        &mut self,
        (kind, size): (Kind, u8),
        (half, element): (usize, usize),
        rows: Option<&[Row; 4]>,
        wave: &mut Wave,
        judge: &mut Judge,
    ) {
        if !self.can_race {
            return;
        }
        let addresses = &self.addresses[element];
        let lanes = Lanes {
            addresses,
            active: wave.exec(half),
            regions: self.regions[element],
        };
        let changes = |piece: &Piece| {
            let old = &self.bytes[piece.line as usize..].as_chunks().0[0];
            let new = |rows| piece.image(|lane| (addresses[lane].into(), lane_bytes(rows, lane)));
            rows.map_or(0, |rows| difference(old, &new(rows)))
        };
        let event = judge.event(wave, kind, true, half, size);
        let news = self.races.visit(&event, lanes, judge, &changes);
        judge.learn(wave, news);
    }

    /// Loads `size` bytes at each of `offsets` into consecutive registers.
    fn load(
        &mut self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &mut Wave,
        judge: &mut Judge,
    ) -> Result<()> {
        match size {
            ..=4 => self.load_pieces::<1, 4>(size, offsets, operation, wave, judge),
            8 => self.load_pieces::<2, 8>(size, offsets, operation, wave, judge),
            _ => self.load_pieces::<4, 16>(size, offsets, operation, wave, judge),
        }
    }

    fn load_pieces<const DWORDS: usize, const BYTES: usize>(
        &mut self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &mut Wave,
        judge: &mut Judge,
    ) -> Result<()> {
        let dwords = size.div_ceil(4);
        accelerated(
            #[inline(always)]
            || {
                for half in wave.active_halves() {
                    self.locate(size, offsets, operation, wave, half)?;
                    for element in 0..offsets.len() {
                        self.check((Kind::Read, size), (half, element), None, wave, judge);
                    }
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
        wave: &mut Wave,
        judge: &mut Judge,
    ) -> Result<()> {
        for half in wave.active_halves() {
            let active = wave.exec(half);
            self.locate(size, offsets, operation, wave, half)?;
            for (element, source) in operation.sources[1..=offsets.len()].iter().enumerate() {
                let (mut rows, known) = data::read_stored(source, wave, half);
                for (row, known) in rows
                    .iter_mut()
                    .zip(known)
                    .filter(|(_, known)| active & !known != 0)
                {
                    *row = row_of(|lane| if has(known, lane) { row[lane] } else { POISON });
                }
                self.check(
                    (Kind::Write, size),
                    (half, element),
                    Some(&rows),
                    wave,
                    judge,
                );
                let addresses = self.addresses[element];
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
        judge: &mut Judge,
    ) -> Result<()> {
        let size = 4 * operation.sources[1].dwords;
        for half in wave.active_halves() {
            self.locate(size, &[offset], operation, wave, half)?;
            let (mut atomics, mut known) = (atomic::Row::read(op, operation, wave, half), !0);
            for lane in lanes_of(wave.exec(half)) {
                let (address, is_defined) = (self.addresses[0][lane], has(atomics.known, lane));
                let change = &mut |old| atomics.apply(lane, old);
                let (_, was_defined) = self.exchange(op, (address, size), is_defined, change)?;
                known &= !(u32::from(!was_defined) << lane);
            }
            self.check((atomics.kind(), size), (half, 0), None, wave, judge);
            wave.suspect(Origin::Lds);
            atomics.write_back(known, wave, half);
        }
        Ok(())
    }

    fn exchange_pair(
        &mut self,
        size: u8,
        offsets: &[u32],
        operation: &Operation,
        wave: &mut Wave,
        judge: &mut Judge,
    ) -> Result<()> {
        let dwords = usize::from(size / 4);
        for half in wave.active_halves() {
            self.locate(size, offsets, operation, wave, half)?;
            let atomics = atomic::Row::read(AtomicOp::Swap, operation, wave, half);
            let (mut olds, mut known) = ([[0; ROW]; 4], !0);
            for lane in lanes_of(wave.exec(half)) {
                for (element, rows) in olds.chunks_mut(dwords).take(2).enumerate() {
                    let (place, is_defined) = (
                        (self.addresses[element][lane], size),
                        has(atomics.known, lane),
                    );
                    let change = &mut |_| atomics.values[element][lane];
                    let (old, was_defined) =
                        self.exchange(AtomicOp::Swap, place, is_defined, change)?;
                    known &= !(u32::from(!was_defined) << lane);
                    for (row, shift) in rows.iter_mut().zip([0, 32]) {
                        row[lane] = (old >> shift) as u32;
                    }
                }
            }
            for element in 0..2 {
                self.check((Kind::Atomic, size), (half, element), None, wave, judge);
            }
            wave.suspect(Origin::Lds);
            for (dword, row) in (0..operation.result.dwords).zip(&mut olds) {
                data::write_loaded(operation, size, dword, row, known, wave, half);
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
        judge: &mut Judge,
    ) -> Result<()> {
        if address + 4 > self.size {
            return out_of_bounds(address, 4, self.size);
        }
        let lanes = wave.active().count_ones().into();
        let change = &mut |old| atomic::apply(op, Type::U32, old, lanes, 0);
        let (old, was_defined) = self.exchange(op, (address, 4), true, change)?;
        (self.addresses[0], self.regions[0]) =
            ([address; ROW], self.regions_of(address, address + 3));
        wave.suspect(Origin::Lds);
        for half in wave.active_halves() {
            self.check((Kind::Atomic, 4), (half, 0), None, wave, judge);
            let known = if was_defined { !0 } else { 0 };
            data::write_loaded(operation, 4, 0, &mut [old as u32; ROW], known, wave, half);
        }
        Ok(())
    }

    /// Changes `size` bytes by an operand that may be undefined. Returns what they held, and whether
    /// that was defined.
    fn exchange(
        &mut self,
        op: AtomicOp,
        (address, size): (u32, u8),
        is_defined: bool,
        change: &mut dyn FnMut(u64) -> u64,
    ) -> Result<(u64, bool)> {
        let (address, len) = (address as usize, usize::from(size));
        if !address.is_multiple_of(len) {
            return Rule::LdsBounds.broken(format!(
                "an atomic of {len} bytes at {address} is misaligned"
            ));
        }
        let was_defined = !self.known[address / 4..][..len / 4].contains(&false);
        let mut bytes = [0; 8];
        bytes[..len].copy_from_slice(&self.bytes[address..][..len]);
        let old = u64::from_le_bytes(bytes);
        let new = Some(change(old)).filter(|_| is_defined && (was_defined || op == AtomicOp::Swap));
        for at in (0..len).step_by(4) {
            self.write(address + at, new.map(|new| (new >> (8 * at)) as u32), 4);
        }
        Ok((old, was_defined))
    }
}

#[cold]
fn out_of_bounds(address: u32, size: u8, limit: u32) -> Result<()> {
    Rule::LdsBounds.broken(format!(
        "{size} bytes at {address} go beyond the {limit} that LDS_SIZE gives"
    ))
}
