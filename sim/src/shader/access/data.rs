//! The registers that loads fill and stores empty.

use crate::isa::{Operand, Operation, Select, Type};
use crate::shader::simd::{ROW, Row};
use crate::shader::vector::write_part;
use crate::shader::wave::Wave;

#[inline(always)]
pub(super) fn read_dword(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..].as_chunks().0[0])
}

/// One lane's dwords, end to end.
#[inline(always)]
pub(super) fn lane_bytes(rows: &[Row; 4], lane: usize) -> [u8; 16] {
    bytemuck::cast(rows.each_ref().map(|row| row[lane].to_le_bytes()))
}

/// The low `size` bytes of `bits`, extended to a dword as `ty` asks.
#[inline(always)]
pub(super) fn extend(bits: u32, size: u8, ty: Type) -> u32 {
    let unused = 32 - 8 * u32::from(size.min(4));
    if ty.is_signed() {
        ((bits << unused).cast_signed() >> unused).cast_unsigned()
    } else {
        bits << unused >> unused
    }
}

/// Writes one `dword` of a load of `size` bytes to the active lanes.
#[inline(always)]
pub(super) fn write_loaded(
    operation: &Operation,
    size: u8,
    dword: u8,
    row: &mut Row,
    known: u32,
    wave: &mut Wave,
    half: usize,
) {
    let result = &operation.result;
    if size < 4 {
        *row = row.map(|bits| extend(bits, size, result.ty));
    }
    match (result.select, result.vector()) {
        (Select::Dword, Some(first)) => {
            wave.set_vector(half, first + dword, row, known, wave.exec(half))
        }
        _ => write_part(operation, row, known, wave, half, wave.exec(half)),
    }
}

/// The dwords of a store's data, and the lanes in which each is defined.
#[inline(always)]
pub(super) fn read_stored(source: &Operand, wave: &Wave, half: usize) -> ([Row; 4], [u32; 4]) {
    let (mut rows, mut known) = ([[0; ROW]; 4], [!0; 4]);
    let Some(first) = source.vector() else {
        return (rows, known);
    };
    for dword in 0..source.dwords {
        let (row, defined) = wave.vector(half, first + dword, wave.exec(half));
        (rows[usize::from(dword)], known[usize::from(dword)]) = (*row, defined);
    }
    if source.select == Select::Word(1) {
        rows[0] = rows[0].map(|bits| bits >> 16);
    }
    (rows, known)
}
