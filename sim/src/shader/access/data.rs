//! The registers that loads fill and stores empty.

use crate::isa::{Operand, Operation, Select, Type};
use crate::shader::simd::{ROW, Row};
use crate::shader::vector::{extract_field, write_part};
use crate::shader::wave::Wave;

/// Extends the low `size` bytes of each lane to a dword, as `ty` asks.
#[inline(always)]
pub(super) fn extend(row: &mut Row, size: u8, ty: Type) {
    if size < 4 {
        extract_field(row, 0, 8 * u32::from(size), ty.is_signed());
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
    extend(row, size, result.ty);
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
        extract_field(&mut rows[0], 16, 16, false);
    }
    (rows, known)
}
