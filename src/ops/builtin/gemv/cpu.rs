//! GEMV on the CPU. It reads several rows of the matrix at a time, each once, and sums in `f32`.

use std::array;

use super::Gemv;
use crate::ops::builtin::vector::Vector;
use crate::ops::builtin::vector::update::Update;
use crate::ops::cpu::matrix::Matrix;
use crate::ops::cpu::scratch::with_floats;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized};
use crate::ops::cpu::threads;
use crate::tensor::Float;

/// Elements of the matrix that repay waking a thread.
const THREAD_BLOCK: usize = 1 << 17;
/// Rows that are read side by side, and share each load of the vector or of the sums.
const ROWS: usize = 4;
/// Terms that are summed before they join the total, which keeps a long sum's error small.
const RUN: usize = 1 << 13;
/// How early a row is asked for.
const BYTES_AHEAD: usize = 256;
/// A thread takes tall work in this many shares, so that the others make up for its waking late...
const SHARES: usize = 8;
/// ...but none has fewer rows than this, which dwarf its partial sums.
const LEAST_SHARE: usize = 256;

pub fn run<T: Float>(op: &Gemv, a: &[T], x: &[T], y: &mut [T]) {
    let (update, [of_x, of_y]) = (op.update(), op.vectors());
    if op.makes_y {
        y.fill(T::zeroed());
    }
    if update.alpha.is_none() || of_y.n == 0 {
        return update.run::<f32, T>(&[], y);
    }
    let rows = Matrix {
        values: a,
        strides: [op.matrix().row_stride(), 1],
    };
    with_floats(of_x.n + of_y.n, |room| {
        let (wide_x, sums) = room.split_at_mut(of_x.n);
        let widening = Update {
            alpha: Some(1.0),
            x: of_x,
            beta: None,
            y: Vector::new(of_x.n, 1, 0),
        };
        widening.run(x, wide_x);
        if op.trans_a {
            row_times_matrix(wide_x, rows, sums);
        } else {
            let each = rows_each([op.m, op.n]);
            threads::share(sums.chunks_mut(each).enumerate(), |(index, sums)| {
                sums.fill(0.0);
                simd::dispatch(AlongRows(rows.starting_at(index * each, 0), wide_x, sums));
            });
        }
        update.run(sums, y);
    });
}

/// How many rows a thread takes at a time.
fn rows_each([rows, columns]: [usize; 2]) -> usize {
    // Each share may wake a thread of its own.
    let affordable = rows * columns / THREAD_BLOCK;
    let shares = match affordable.min(threads::count()) {
        0 | 1 => 1,
        threads => threads * (affordable.min(rows / LEAST_SHARE) / threads).clamp(1, SHARES),
    };
    rows.div_ceil(shares).next_multiple_of(ROWS)
}

/// The rows must be contiguous, and neither `x` nor `sums` empty. Each share has whole rows, which memory
/// gives fastest, and a partial sum of every column.
pub fn row_times_matrix<T: Float>(x: &[f32], rows: Matrix<T>, sums: &mut [f32]) {
    let (each, columns) = (rows_each([x.len(), sums.len()]), sums.len());
    with_floats(x.len().div_ceil(each) * columns, |partial| {
        let shares = partial.chunks_mut(columns).zip(x.chunks(each)).enumerate();
        threads::share(shares, |(index, (sums, x))| {
            sum_columns(rows.starting_at(index * each, 0), x, sums)
        });
        sums.fill(0.0);
        partial.chunks(columns).for_each(|own| add(own, sums));
    });
}

fn add(terms: &[f32], sums: &mut [f32]) {
    sums.iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += term);
}

fn sum_columns<T: Float>(rows: Matrix<T>, x: &[f32], sums: &mut [f32]) {
    let mut runs = x.chunks(RUN).enumerate();
    let mut sum_next = |sums: &mut [f32]| {
        let (index, x) = runs.next()?;
        sums.fill(0.0);
        simd::dispatch(DownColumns(rows.starting_at(index * RUN, 0), x, sums));
        Some(())
    };
    sum_next(sums);
    if x.len() > RUN {
        with_floats(sums.len(), |run_sums| {
            while sum_next(run_sums).is_some() {
                add(run_sums, sums);
            }
        });
    }
}

/// A stretch of each of `N` rows.
#[inline(always)]
fn runs<T, const N: usize>(
    rows: Matrix<'_, T>,
    row: usize,
    column: usize,
    length: usize,
) -> [&[T]; N] {
    array::from_fn(|offset| &rows.values[(row + offset) * rows.strides[0] + column..][..length])
}

/// Adds each row's product with a vector to its sum.
struct AlongRows<'a, T>(Matrix<'a, T>, &'a [f32], &'a mut [f32]);

impl<T: Float> Vectorized for AlongRows<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let Self(rows, x, sums) = self;
        let (blocks, rest) = sums.as_chunks_mut::<ROWS>();
        for (index, sums) in blocks.iter_mut().enumerate() {
            along_rows(simd, rows, index * ROWS, x, sums);
        }
        for (offset, sum) in rest.iter_mut().enumerate() {
            along_rows(
                simd,
                rows,
                blocks.len() * ROWS + offset,
                x,
                array::from_mut(sum),
            );
        }
    }
}

#[inline(always)]
fn along_rows<L: Level, T: Float, const N: usize>(
    simd: Simd<L>,
    rows: Matrix<T>,
    first: usize,
    x: &[f32],
    totals: &mut [f32; N],
) {
    let lanes = Simd::<L>::LANES;
    for (index, x) in x.chunks(RUN).enumerate() {
        let rows = runs::<T, N>(rows, first, index * RUN, x.len());
        // Two sums for each row hide the latency of a multiply-add.
        let (mut sums, mut at) = ([[simd.splat_f32s(0.0); 2]; N], 0);
        while at + 4 * lanes <= x.len() {
            for row in rows {
                simd::prefetch(row[at..].as_ptr().wrapping_byte_add(BYTES_AHEAD), 4 * lanes);
            }
            for chain in [0, 1, 0, 1] {
                let factor = simd.load(&x[at..]);
                for (sums, row) in sums.iter_mut().zip(rows) {
                    sums[chain] = simd.mul_add_e_f32s(simd.load(&row[at..]), factor, sums[chain]);
                }
                at += lanes;
            }
        }
        for (([one, other], row), total) in sums.into_iter().zip(rows).zip(&mut *totals) {
            let mut sum = simd.add_f32s(one, other);
            for (row, x) in row[at..].chunks(lanes).zip(x[at..].chunks(lanes)) {
                sum = simd.mul_add_e_f32s(simd.load_tail(row), simd.load_tail(x), sum);
            }
            *total += simd.reduce_sum_f32s(sum);
        }
    }
}

/// Adds each row, times its element of a vector, to the sums.
struct DownColumns<'a, T>(Matrix<'a, T>, &'a [f32], &'a mut [f32]);

impl<T: Float> Vectorized for DownColumns<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let (Self(rows, x, sums), mut column) = (self, 0);
        // Each stream runs on from one row into the next, so memory never sees it start again.
        let each = x.len() / ROWS;
        let streams = Matrix {
            strides: [each * rows.strides[0], 1],
            ..rows
        };
        // A strip of sums stays in the cache.
        for sums in sums.chunks_mut(RUN) {
            for row in 0..each {
                let runs = runs::<T, ROWS>(streams, 0, row * rows.strides[0] + column, sums.len());
                add_rows(simd, runs, array::from_fn(|it| x[it * each + row]), sums);
            }
            for (row, x) in x.iter().enumerate().skip(ROWS * each) {
                add_rows(simd, runs(rows, row, column, sums.len()), [*x], sums);
            }
            column += RUN;
        }
    }
}

#[inline(always)]
fn add_rows<L: Level, T: Float, const N: usize>(
    simd: Simd<L>,
    rows: [&[T]; N],
    x: [f32; N],
    sums: &mut [f32],
) {
    let lanes = Simd::<L>::LANES;
    macro_rules! added {
        ($sum:expr, $load:ident, $at:expr) => {{
            let mut sum = $sum;
            for (row, x) in rows.iter().zip(x) {
                sum = simd.mul_add_e_f32s(simd.$load(&row[$at..]), simd.splat_f32s(x), sum);
            }
            sum
        }};
    }
    let Some(last) = sums.len().checked_sub(lanes) else {
        let sum = added!(simd.load_tail(sums), load_tail, 0);
        return simd.store_tail(sums, sum);
    };
    // Large arrays begin 16 bytes into a cache line, and loads that straddle two are slow. So the loops
    // begin at a whole vector's address. One vector at each end overlaps them, with the same values.
    let (head, tail) = (added!(simd.load(sums), load, 0), simd.load(&sums[last..]));
    let mut at = rows[0].as_ptr().addr().wrapping_neg() / size_of::<T>() % lanes;
    for sums in sums[at..].chunks_exact_mut(4 * lanes) {
        let mut vectors = [simd.splat_f32s(0.0); 4];
        for (at, vector) in vectors.iter_mut().enumerate() {
            *vector = simd.load(&sums[at * lanes..]);
        }
        for (row, x) in rows.iter().zip(x) {
            let run = &row[at..][..4 * lanes];
            simd::prefetch(run.as_ptr().wrapping_byte_add(BYTES_AHEAD), run.len());
            for (at, vector) in vectors.iter_mut().enumerate() {
                *vector =
                    simd.mul_add_e_f32s(simd.load(&run[at * lanes..]), simd.splat_f32s(x), *vector);
            }
        }
        // By value, this loop is not unrolled, and the vectors go through the stack.
        for (at, vector) in vectors.iter().enumerate() {
            simd.store(&mut sums[at * lanes..], *vector);
        }
        at += 4 * lanes;
    }
    while at < last {
        let sum = added!(simd.load(&sums[at..]), load, at);
        simd.store(&mut sums[at..], sum);
        at += lanes;
    }
    simd.store(sums, head);
    simd.store(&mut sums[last..], added!(tail, load, last));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_share_is_too_small_to_repay_a_thread() {
        let crew = threads::Crew::new(4.try_into().unwrap()).unwrap();
        let shares = |columns| crew.employ(|| 8192 / rows_each([8192, columns]));
        assert_eq!([16, 32, 128, 4096].map(shares), [1, 2, 8, 32]);
    }

    #[test]
    fn a_row_times_a_matrix_is_exact_wherever_the_matrix_begins() {
        let mut random = fastrand::Rng::with_seed(1);
        let all = Vec::from_iter((0..2000).map(|_| f32::from(random.i8(-9..9))));
        for (start, columns) in (0..16).flat_map(|start| (1..150).map(move |it| (start, it))) {
            let (x, values) = (&all[..1 + (start + columns) % 11], &all[start..]);
            let strides = [columns + start % 2, 1];
            let mut sums = vec![f32::NAN; columns];
            row_times_matrix(x, Matrix { values, strides }, &mut sums);
            let wanted = (0..columns).map(|column| {
                let down = values[column..].iter().step_by(strides[0]);
                down.zip(x).map(|(a, x)| a * x).sum::<f32>()
            });
            assert_eq!(sums, Vec::from_iter(wanted), "{columns} from {start}");
        }
    }
}
