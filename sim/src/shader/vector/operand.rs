//! Between registers and arithmetic: selections, modifiers, 16-bit types and denormals.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::lanes::{Lane, Lanes};
use crate::isa::{Fill, FloatOp, Op, Operand, Operation, Select, Type};
use crate::shader::mode::{FloatMode, flush_f16, flush_f32};
use crate::shader::simd::{ROW, Row, row_of};
use crate::shader::wave::Wave;

#[inline(always)]
pub(super) fn update(row: &mut Row, f: impl Fn(u32) -> u32) {
    for bits in row {
        *bits = f(*bits);
    }
}

/// Copies a source's raw dwords into `rows`, and returns the lanes in which each is defined.
#[inline(always)]
pub(super) fn read(
    source: &Operand,
    rows: &mut [Row; 2],
    wave: &Wave,
    half: usize,
    active: u32,
) -> [u32; 2] {
    let mut known = [!0; 2];
    let wide = source.dwords > 1;
    if let Some(first) = source.vector() {
        if wide {
            let (row, defined) = wave.vector(half, first.wrapping_add(1), active);
            (rows[1], known[1]) = (*row, defined);
        }
        let (row, defined) = wave.vector(half, first, active);
        (rows[0], known[0]) = (*row, defined);
    } else {
        let value = wave.scalar(source);
        rows[0] = [value.bits as u32; ROW];
        if wide {
            rows[1] = [(value.bits >> 32) as u32; ROW];
        }
        if !value.is_defined() {
            let (shift, width) = source.select.field();
            let used = (u32::MAX >> (32 - width.min(source.ty.bits()))) << shift;
            let lanes = |defined: bool| if defined { !0 } else { 0 };
            known = [
                lanes(value.known as u32 & used == used),
                lanes(value.known >> 32 == 0xffff_ffff),
            ];
        }
    }
    known
}

/// These have no denormals at single precision, whatever the mode.
#[inline(always)]
pub(super) fn always_flushes(op: Op) -> bool {
    use FloatOp::{Exp2, Log2, Mad, MadZeroWins, Rcp, Rsq, Sqrt};
    matches!(
        op,
        Op::Float(Mad | MadZeroWins | Rcp | Rsq | Sqrt | Exp2 | Log2)
    )
}

/// Turns a source's raw dwords into the 32- or 64-bit values that arithmetic sees.
#[inline(always)]
pub(super) fn widen(source: &Operand, rows: &mut [Row; 2], op: Op, mode: FloatMode) {
    let ty = source.ty;
    if !source.is_whole() {
        extract(source, rows);
    }
    let flushes = mode.flushes_sources(ty) && op != Op::Float(FloatOp::DivFmas);
    match ty {
        Type::F32 if flushes || always_flushes(op) => update(&mut rows[0], flush_f32),
        Type::F16 => widen_halves(&mut rows[0], flushes),
        Type::F64 if flushes => flush_doubles(rows),
        _ => {}
    }
}

#[inline(always)]
fn extract(source: &Operand, rows: &mut [Row; 2]) {
    let (shift, selected) = source.select.field();
    let type_bits = source.ty.bits().min(32);
    if selected < 32 {
        extract_field(&mut rows[0], shift, selected, source.sign_extend);
    }
    if type_bits == 16 {
        extract_field(&mut rows[0], 0, 16, source.ty.is_signed());
    }
    if let Select::Words(low, high) = source.select {
        update(&mut rows[0], |bits| {
            bits >> (16 * low) & 0xffff | bits >> (16 * high) << 16
        });
    }
    if source.abs || source.neg || source.neg_high {
        apply_signs(source, &mut rows[usize::from(source.dwords > 1)]);
    }
}

#[inline(always)]
pub(in crate::shader) fn extract_field(row: &mut Row, shift: u32, width: u32, signed: bool) {
    let (up, down) = ((32 - width - shift) % 32, (32 - width) % 32);
    *row = match signed {
        true => row_of(|lane| ((row[lane] << up).cast_signed() >> down).cast_unsigned()),
        false => row_of(|lane| row[lane] << up >> down),
    };
}

/// Applies a source's `abs` and `neg` to the row that holds its sign.
#[inline(always)]
pub(super) fn apply_signs(source: &Operand, row: &mut Row) {
    let (sign, high_sign) = match source.ty {
        ty if ty.is_pair() => (1 << 15, 1 << 31),
        ty => (1 << (ty.bits().min(32) - 1), 0),
    };
    let clear = u32::from(source.abs) * (sign | high_sign);
    let flip = (u32::from(source.neg) * sign) | (u32::from(source.neg_high) * high_sign);
    update(row, |bits| bits & !clear ^ flip);
}

pub(super) fn widen_halves(row: &mut Row, flush: bool) {
    let mut halves = [f16::ZERO; ROW];
    for (half, &bits) in halves.iter_mut().zip(&*row) {
        *half = f16::from_bits(if flush { flush_f16(bits) } else { bits } as u16);
    }
    halves.convert_to_f32_slice(bytemuck::cast_slice_mut(row));
}

pub(super) fn narrow_halves(row: &mut Row, flush: bool) {
    let mut halves = [f16::ZERO; ROW];
    halves.convert_from_f32_slice(bytemuck::cast_slice(row));
    *row = row_of(|lane| halves[lane].to_bits().into());
    if flush {
        update(row, flush_f16);
    }
}

/// Brings the finite f32s that are too large for an f16 into its range.
#[cold]
fn saturate_halves(row: &mut Row) {
    update(row, |bits| match f32::from_bits(bits) {
        value if value.is_finite() => value.clamp(f16::MIN.into(), f16::MAX.into()).to_bits(),
        _ => bits,
    });
}

fn flush_doubles([low, high]: &mut [Row; 2]) {
    for (low, high) in low.iter_mut().zip(high) {
        if *high & 0x7ff0_0000 == 0 {
            (*low, *high) = (0, *high & 0x8000_0000);
        }
    }
}

/// Turns what arithmetic gave into the bits of the result's type.
#[inline(always)]
pub(super) fn narrow(operation: &Operation, rows: &mut [Row; 2], mode: FloatMode) {
    let ty = operation.result.ty;
    if ty.is_float() && (operation.clamp || operation.scale != 0) {
        scale_and_clamp(operation, ty, rows, mode);
    }
    let flushes = mode.flushes_results(ty);
    match ty {
        Type::F32 if flushes || always_flushes(operation.op) => update(&mut rows[0], flush_f32),
        Type::F16 => {
            if mode.saturates_small_floats() {
                saturate_halves(&mut rows[0]);
            }
            narrow_halves(&mut rows[0], flushes);
        }
        Type::F64 if flushes => flush_doubles(rows),
        Type::B16 | Type::U16 | Type::I16 => narrow_integers(operation, &mut rows[0]),
        _ => {}
    }
}

fn narrow_integers(operation: &Operation, row: &mut Row) {
    let (min, max) = match operation.result.ty {
        _ if !operation.clamp && !matches!(operation.op, Op::Convert(_)) => (i32::MIN, i32::MAX),
        Type::I16 => (i16::MIN.into(), i16::MAX.into()),
        _ => (0, u16::MAX.into()),
    };
    update(row, |bits| {
        bits.cast_signed().clamp(min, max).cast_unsigned() & 0xffff
    });
}

/// Applies the output modifier and the clamp to a result of the float type `ty`.
pub(super) fn scale_and_clamp(
    operation: &Operation,
    ty: Type,
    rows: &mut [Row; 2],
    mode: FloatMode,
) {
    let scales = operation.scale != 0 && mode.scales_results(ty);
    let factor = [1.0, 2.0, 4.0, 0.5][usize::from(operation.scale)];
    let least_normal = match ty {
        Type::F16 => f16::MIN_POSITIVE.into(),
        Type::F32 => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    };
    // The output modifier has no denormals, and makes a zero positive.
    let scale = |value: f64| match value * factor {
        _ if !scales => value,
        _ if value.abs() < least_normal => 0.0,
        scaled if scaled.abs() < least_normal => 0.0_f64.copysign(value),
        scaled => scaled,
    };
    let modify = |value: f64| match scale(value) {
        value if !operation.clamp || value.is_nan() && !mode.clamps_nans() => value,
        value if value > 0.0 => value.min(1.0),
        _ => 0.0,
    };
    if ty == Type::F64 {
        for lane in 0..ROW {
            let bits = modify(f64::read(rows, lane)).to_bits();
            (rows[0][lane], rows[1][lane]) = (bits as u32, (bits >> 32) as u32);
        }
    } else {
        update(&mut rows[0], |bits| {
            (modify(f32::from_bits(bits).into()) as f32).to_bits()
        });
    }
}

/// Writes the result in `lanes` to the `active` lanes of its registers.
#[inline(always)]
pub(super) fn write(
    operation: &Operation,
    lanes: &Lanes,
    wave: &mut Wave,
    half: usize,
    active: u32,
) {
    let Some(first) = operation.result.vector() else {
        return;
    };
    if operation.result.select != Select::Dword {
        return write_part(
            operation,
            &lanes.result[0],
            lanes.known[0],
            wave,
            half,
            active,
        );
    }
    for dword in 0..operation.result.dwords {
        let index = usize::from(dword) % 2;
        wave.set_vector(
            half,
            first.wrapping_add(dword),
            &lanes.result[index],
            lanes.known[index],
            active,
        );
    }
}

/// Writes the low bits of `row` to the selected part of the result's register.
///
/// A lane is tracked as a whole, and counts as defined once any part of it is.
pub(in crate::shader) fn write_part(
    operation: &Operation,
    row: &Row,
    mut known: u32,
    wave: &mut Wave,
    half: usize,
    active: u32,
) {
    let Some(index) = operation.result.vector() else {
        return;
    };
    let (shift, width) = operation.result.select.field();
    let (unused, field) = (32 - width, (u32::MAX >> (32 - width)) << shift);
    let merged = match operation.fill {
        Fill::Zero => row_of(|lane| row[lane] << shift & field),
        Fill::Sign => {
            row_of(|lane| ((row[lane] << unused).cast_signed() >> unused).cast_unsigned() << shift)
        }
        Fill::Preserve => {
            let (old, old_known) = wave.vector(half, index, 0);
            known |= old_known;
            row_of(|lane| row[lane] << shift & field | old[lane] & !field)
        }
    };
    wave.set_vector(half, index, &merged, known, active);
}
