//! Scoring on the CPU, in blocks of the corpus that stay in the cache while every query passes.

use std::ops::Range;

use half::f16;

use super::rescue::{self, is_safe};
use super::sums::{
    Line, MOST_VECTORS, PRODUCTS, PRODUCTS_AND_SQUARES, SQUARED_DIFFERENCES, Sums, Vectors,
};
use super::{Distances, Metric};
use crate::ops::cpu::matrix::Blocking;
use crate::ops::cpu::scratch::with_floats;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized};
use crate::ops::cpu::threads;
use crate::tensor::{DType, Slice};

/// The queries of one tile.
const TILE_QUERIES: usize = 4;
/// Elements of a block that one query reads after they were widened: half of a first-level cache.
const SMALL_BLOCK: usize = 1 << 12;
/// Those of a block that several queries read: a fifth of a second-level cache.
const LARGE_BLOCK: usize = 3 << 13;

/// The size of even batches of queries, of which there must be some, with at most `largest` in each.
pub fn batch_size(op: &Distances, largest: usize) -> usize {
    op.q.div_ceil(op.q.div_ceil(largest.clamp(1, MOST_VECTORS)))
}

pub fn run(op: &Distances, inputs: &[Slice], scores: &mut [f32]) {
    if scores.is_empty() {
        return;
    }
    let part = (op.n / threads::count()).max(1);
    let block = [batch_size(op, MOST_VECTORS), part];
    Blocking::new([op.q, op.n], block, op.q * op.n * op.d).for_each(scores, |mut block| {
        let ([_, top, left], [height, width]) = (block.origin(), block.shape());
        let (queries, rows) = (top..top + height, left..left + width);
        score(op, inputs, queries, rows, &mut |query, row, line| {
            block.row(query)[row - left..][..line.len()].copy_from_slice(line);
        });
    });
}

/// Takes a query's place in its batch, the number of a row, and the scores from that row on.
pub type Sink<'a> = dyn FnMut(usize, usize, &[f32]) + 'a;

/// Scores one batch against some rows on this thread. Each query gets its rows in order.
pub fn score(
    op: &Distances,
    inputs: &[Slice],
    batch: Range<usize>,
    rows: Range<usize>,
    sink: &mut Sink,
) {
    let (d, metric) = (op.d, op.computed_metric());
    let is_widened = op.corpus_type() != DType::F32;
    let height = match (batch.len(), d.max(1)) {
        (1, d) if is_widened => (SMALL_BLOCK / d / 4 * 4).max(4),
        (1, _) => MOST_VECTORS,
        (_, d) => (LARGE_BLOCK / d / 12 * 12).max(12),
    };
    let height = height.min(MOST_VECTORS).min(rows.len());
    let query_room = usize::from(op.dtype != DType::F32) * batch.len() * d;
    let row_room = usize::from(is_widened) * height * d;

    with_floats(query_room + row_room, |room| {
        let (query_room, row_room) = room.split_at_mut(query_room);
        let queries = widen(inputs[0], &[], batch, d, query_room);
        let scales = inputs.get(2).map_or(&[][..], |scales| scales.of());
        let mut lines = [[0.0; MOST_VECTORS]; TILE_QUERIES];
        let [mut query_factors, mut row_factors] = [[0.0; MOST_VECTORS]; 2];
        let is_cosine = metric == Metric::Cosine;
        let has_unsafe_query =
            is_cosine && !measure(queries, queries, &mut lines, &mut query_factors);
        for top in rows.clone().step_by(height) {
            let block = widen(
                inputs[1],
                scales,
                top..rows.end.min(top + height),
                d,
                row_room,
            );
            let has_unsafe_row =
                is_cosine && !measure(queries, block, &mut lines, &mut row_factors);
            for first in (0..queries.count).step_by(TILE_QUERIES) {
                sum(metric, queries, first, block, &mut lines);
                for (query, line) in (first..queries.count).zip(&mut lines) {
                    let line = &mut line[..block.count];
                    let needs_rescue = match metric {
                        Metric::Dot => false,
                        Metric::Cosine => {
                            (line.iter_mut().zip(&row_factors))
                                .for_each(|(sum, row)| *sum = *sum * query_factors[query] * row);
                            has_unsafe_query || has_unsafe_row
                        }
                        Metric::Euclidean => !take_roots(line),
                    };
                    if needs_rescue {
                        let codes =
                            (op.quantized).then(|| (&inputs[1].of()[top * d..], &scales[top..]));
                        rescue::line(metric, queries.vector(query), block, codes, line);
                    }
                    sink(query, top, line);
                }
            }
        }
    });
}

/// Says whether all the sums were safe. One that was not becomes NaN.
fn take_roots(line: &mut [f32]) -> bool {
    let are_safe = line.iter().fold(true, |all, &sum| all & is_safe(sum));
    if !are_safe {
        (line.iter_mut().filter(|sum| !is_safe(**sum))).for_each(|sum| *sum = f32::NAN);
    }
    line.iter_mut().for_each(|sum| *sum = sum.sqrt());
    are_safe
}

/// Finds the inverse length of each row and, in the same pass, its product with the first query.
/// Says whether all the lengths were safe. One that was not becomes NaN.
fn measure(queries: Vectors, rows: Vectors, lines: &mut [Line], factors: &mut Line) -> bool {
    simd::dispatch(Sums::<PRODUCTS_AND_SQUARES, 1, 4> {
        queries,
        first_query: 0,
        rows,
        lines,
    });
    let mut are_safe = true;
    for (factor, &squares) in factors.iter_mut().zip(&lines[1][..rows.count]) {
        *factor = squares.sqrt().recip();
        are_safe &= is_safe(squares);
    }
    if are_safe {
        return true;
    }
    for row in (0..rows.count).filter(|&row| !is_safe(lines[1][row])) {
        let is_zero = rows
            .vector(row)
            .iter()
            .fold(true, |all, &x| all & (x == 0.0));
        factors[row] = if is_zero { 0.0 } else { f32::NAN };
    }
    !factors[..rows.count].iter().any(|factor| factor.is_nan())
}

/// The shapes of the tiles fill sixteen registers.
fn sum(metric: Metric, queries: Vectors, first_query: usize, rows: Vectors, lines: &mut [Line]) {
    macro_rules! in_tiles {
        ($terms:expr, $queries:expr, $rows:expr) => {
            simd::dispatch(Sums::<$terms, $queries, $rows> {
                queries,
                first_query,
                rows,
                lines,
            })
        };
    }
    match (metric, queries.count) {
        // Measuring the rows has done it.
        (Metric::Cosine, 1) => {}
        (Metric::Dot, 1) => in_tiles!(PRODUCTS, 1, 4),
        (Metric::Euclidean, 1) => in_tiles!(SQUARED_DIFFERENCES, 1, 4),
        (Metric::Euclidean, _) => in_tiles!(SQUARED_DIFFERENCES, TILE_QUERIES, 2),
        _ => in_tiles!(PRODUCTS, TILE_QUERIES, 3),
    }
}

/// Some rows as `f32`, in `room` unless they already are.
fn widen<'a>(
    array: Slice<'a>,
    scales: &[f32],
    rows: Range<usize>,
    d: usize,
    room: &'a mut [f32],
) -> Vectors<'a> {
    let (count, narrow) = (rows.len(), array.rows(rows.clone(), d));
    let values = narrow.values().unwrap_or_else(move || {
        let wide = &mut room[..narrow.len()];
        match narrow.values::<f16>() {
            Some(halves) => simd::convert(halves, wide),
            None => simd::dispatch(Decoding(narrow.of(), &scales[rows], d.max(1), wide)),
        }
        wide
    });
    Vectors { values, count, d }
}

/// Codes, their scales, the length of a row, and where the values go.
struct Decoding<'a>(&'a [i8], &'a [f32], usize, &'a mut [f32]);

impl Vectorized for Decoding<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, _: Simd<L>) {
        let Self(codes, scales, d, wide) = self;
        for ((codes, wide), &scale) in codes.chunks(d).zip(wide.chunks_mut(d)).zip(scales) {
            for (&code, value) in codes.iter().zip(wide) {
                *value = f32::from(code) * scale;
            }
        }
    }
}
