//! A common operation, as a function that works in the registers themselves.

use super::lanes::{Formula, Lane, Operands};
use super::{convert, float, integer, operand};
use crate::isa::{Location, Op, Operand, Operation, Select, Type};
use crate::shader::bank::{Bank, SPARE_ROWS};
use crate::shader::mode::{FloatMode, flush_f32};
use crate::shader::simd::{self, ROW, Row, accelerate, expand, mask_of};

/// The rows of the result and of the three sources.
pub(super) type Rows = [u16; 4];

/// Takes the rows of each use, EXEC and the lane mask that it reads. Returns the one that it writes.
pub(super) type Kernel = simd::Kernel<Bank, Rows>;

/// Makes the kernels of the operation that is computed on it.
pub(super) struct Kernels {
    /// Whether f32s have no denormals.
    flushes: bool,
    pub(super) test: Option<Kernel>,
    pub(super) map: Option<Kernel>,
}

/// The kernels of `operation`, unless it needs the general path.
pub(super) fn compile(operation: &Operation, mode: FloatMode) -> Option<Kernels> {
    let (result, [to, from]) = (&operation.result, types(operation));
    let is_simple =
        |it: &Operand| it.ty != Type::F64 && it.location != Location::Scc && it.dwords <= 2;
    let is_whole =
        result.vector().is_some() && result.select == Select::Dword && result.ty.bits() >= 32;
    let flushes = mode.flushes_sources(Type::F32);
    let mut kernels = Kernels {
        flushes: flushes || operand::always_flushes(operation.op),
        test: None,
        map: None,
    };
    let is_plain = (is_whole || !result.is_present())
        && operation.operands().all(is_simple)
        && !operation.clamp
        && operation.scale == 0
        && mode.is_all_nearest()
        && flushes == mode.flushes_results(Type::F32)
        && match operation.op {
            Op::Int(op) => integer::compute_common(op, to, &mut kernels),
            Op::Float(op) => float::compute_common::<f32>(op, &mut kernels),
            Op::Convert(op) => convert::compute_common(op, from, to, &mut kernels),
            _ => false,
        };
    is_plain.then_some(kernels)
}

/// All that the kernels of `operation` depend on, besides its `op`.
pub(super) fn types(operation: &Operation) -> [Type; 2] {
    [integer::type_of(operation), operation.sources[0].ty]
}

/// The two rows from `first` on, of which a narrow value has only the first.
#[inline(always)]
fn pair(bank: &Bank, first: u16) -> &[Row; 2] {
    &bank.rows[usize::from(first).min(SPARE_ROWS + 4)..]
        .as_chunks()
        .0[0]
}

#[inline(always)]
fn read<T: Lane, const FLUSH: bool>(rows: &[Row; 2], lane: usize) -> T {
    match FLUSH && T::IS_F32 {
        true => T::from_bits(flush_f32(rows[0][lane]).into()),
        false => T::read(rows, lane),
    }
}

#[inline(always)]
fn evaluate<A: Lane, B: Lane, C: Lane, R, const FLUSH: bool>(
    f: &impl Fn(A, B, C, bool) -> R,
    [a, b, c]: [&[Row; 2]; 3],
    mask_in: &Row,
    lane: usize,
) -> R {
    f(
        read::<A, FLUSH>(a, lane),
        read::<B, FLUSH>(b, lane),
        read::<C, FLUSH>(c, lane),
        mask_in[lane] != 0,
    )
}

#[inline(always)]
fn compute<A: Lane, B: Lane, C: Lane, R: Lane, const FLUSH: bool>(
    f: &impl Fn(A, B, C, bool) -> R,
    bank: &Bank,
    [_, a, b, c]: Rows,
    mask_in: &Row,
) -> R::Rows {
    let (sources, mut values) = (
        [pair(bank, a), pair(bank, b), pair(bank, c)],
        R::Rows::default(),
    );
    for lane in 0..ROW {
        let bits = evaluate::<_, _, _, _, FLUSH>(f, sources, mask_in, lane).bits();
        let rows = values.as_mut();
        rows[0][lane] = match FLUSH && R::IS_F32 {
            true => flush_f32(bits as u32),
            false => bits as u32,
        };
        if R::WIDE {
            rows[1][lane] = (bits >> 32) as u32;
        }
    }
    values
}

#[inline(always)]
fn write<R: Lane>(bank: &mut Bank, [result, ..]: Rows, values: &R::Rows, active: u32) {
    for (index, row) in (result..).zip(values.as_ref()) {
        bank.write(index as u8, row, !0, active);
    }
}

/// Calls `work` with each bank that has an active lane, its first lane, and its half of both masks.
#[inline(always)]
fn for_each_half(
    banks: &mut [Bank],
    active: u64,
    mask_in: u64,
    mut work: impl FnMut(&mut Bank, usize, u32, &Row),
) {
    for (half, bank) in banks.iter_mut().enumerate() {
        let first = ROW * (half % 2);
        if let active @ 1.. = (active >> first) as u32 {
            work(bank, first, active, &expand((mask_in >> first) as u32));
        }
    }
}

fn map<A: Lane, B: Lane, C: Lane, R: Lane, const FLUSH: bool>(
    f: impl Fn(A, B, C, bool) -> R + Formula,
) -> Kernel {
    accelerate(
        #[inline(always)]
        move |banks, uses: &[Rows], active, mask_in| {
            for_each_half(
                banks,
                active,
                mask_in,
                #[inline(always)]
                move |bank, _, active, mask_in| {
                    // Two loops, as the compiler vectorises neither if it merges them.
                    if active == !0 {
                        for &rows in uses {
                            let values = compute::<_, _, _, _, FLUSH>(&f, bank, rows, mask_in);
                            write::<R>(bank, rows, &values, !0);
                        }
                        return;
                    }
                    for &rows in uses {
                        let values = compute::<_, _, _, _, FLUSH>(&f, bank, rows, mask_in);
                        write::<R>(bank, rows, std::hint::black_box(&values), active);
                    }
                },
            );
            0
        },
    )
}

fn test<A: Lane, B: Lane, C: Lane, const FLUSH: bool>(
    f: impl Fn(A, B, C, bool) -> bool + Formula,
) -> Kernel {
    accelerate(
        #[inline(always)]
        move |banks, uses: &[Rows], active, mask_in| {
            let ([_, a, b, c], mut mask_out) = (uses[0], 0);
            for_each_half(
                banks,
                active,
                mask_in,
                #[inline(always)]
                |bank, first, active, mask_in| {
                    let sources = [pair(bank, a), pair(bank, b), pair(bank, c)];
                    let mask = mask_of(
                        #[inline(always)]
                        |lane| evaluate::<_, _, _, _, FLUSH>(&f, sources, mask_in, lane),
                    );
                    mask_out |= u64::from(mask & active) << first;
                },
            );
            mask_out
        },
    )
}

impl Operands for Kernels {
    fn map_masked<A: Lane, B: Lane, C: Lane, R: Lane>(
        &mut self,
        f: impl Fn(A, B, C, bool) -> R + Formula,
    ) {
        self.map = Some(match const { A::IS_F32 } && self.flushes {
            true => map::<_, _, _, _, true>(f),
            false => map::<_, _, _, _, false>(f),
        });
    }

    fn test_masked<A: Lane, B: Lane, C: Lane>(
        &mut self,
        f: impl Fn(A, B, C, bool) -> bool + Formula,
    ) {
        self.test = Some(match const { A::IS_F32 } && self.flushes {
            true => test::<_, _, _, true>(f),
            false => test::<_, _, _, false>(f),
        });
    }
}
