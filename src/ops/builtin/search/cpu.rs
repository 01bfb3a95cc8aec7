//! Search on the CPU. Scores go from the cache to a shortlist, so no matrix of them is held.

use std::ops::Range;

use super::Search;
use crate::ops::builtin::Distances;
use crate::ops::builtin::distances::cpu::{batch_size, score};
use crate::ops::cpu::matrix::PARALLEL_PRODUCTS;
use crate::ops::cpu::scratch::with_floats;
use crate::ops::cpu::threads;
use crate::tensor::Slice;

/// Keys that a thread's shortlists may hold together, unless one alone needs more.
const MOST_KEYS: usize = 1 << 20;
/// Keys that are worth a thread of their own to sort.
const SORT_BLOCK: usize = 1 << 14;
const SIGN: u32 = 1 << 31;
/// Scores that are held against the bar at once.
const GLANCE: usize = 16;

/// A key is a score's rank above its index, so the lesser key is the better.
#[derive(Clone, Copy)]
struct Order {
    k: usize,
    /// Makes a lower score the better one.
    sign: f32,
}

impl Order {
    fn key(self, score: f32, index: usize) -> u64 {
        // Adding zero makes the two zeros one.
        let bits = (self.sign * score + 0.0).to_bits();
        let rank = match bits {
            _ if score.is_nan() => u32::MAX,
            SIGN.. => !bits,
            _ => bits | SIGN,
        };
        u64::from(rank) << 32 | index as u64
    }

    fn score(self, key: u64) -> f32 {
        match (key >> 32) as u32 {
            u32::MAX => f32::NAN,
            rank @ SIGN.. => self.sign * f32::from_bits(rank ^ SIGN) + 0.0,
            rank => self.sign * f32::from_bits(!rank) + 0.0,
        }
    }
}

/// The keys that may be among a query's best. When it is full it is cut to the best `k`, which
/// costs a constant time for each key on average, however large `k` is.
struct Shortlist<'a> {
    order: Order,
    length: &'a mut u64,
    /// Only a lesser key can still be among the best.
    bar: &'a mut u64,
    keys: &'a mut [u64],
}

impl<'a> Shortlist<'a> {
    /// The words before the keys.
    const HEADER: usize = 2;

    fn at(order: Order, words: &'a mut [u64]) -> Self {
        let [length, bar, keys @ ..] = words else {
            unreachable!("there is room for the header")
        };
        Self {
            order,
            length,
            bar,
            keys,
        }
    }

    fn keys_at(words: &[u64]) -> &[u64] {
        &words[Self::HEADER..][..words[0] as usize]
    }

    fn clear(&mut self) {
        (*self.length, *self.bar) = (0, u64::MAX);
    }

    fn cut(&mut self) {
        let (k, keys) = (self.order.k, &mut self.keys[..*self.length as usize]);
        *self.bar = *keys.select_nth_unstable(k - 1).1;
        *self.length = k as u64;
    }

    fn offer(&mut self, key: u64) {
        if key < *self.bar {
            if *self.length as usize == self.keys.len() {
                self.cut();
            }
            self.keys[*self.length as usize] = key;
            *self.length += 1;
        }
    }

    /// The indices must be higher than any before, so that a tie loses.
    fn offer_scores(&mut self, first_index: usize, scores: &[f32]) {
        let sign = self.order.sign;
        // Until there is a bar this is NaN, which turns nothing away.
        let bar = sign * self.order.score(*self.bar);
        let all_lose =
            |scores: &[f32]| scores.iter().fold(true, |all, it| all & (sign * it >= bar));
        if all_lose(scores) {
            return;
        }
        for (first, scores) in (first_index..).step_by(GLANCE).zip(scores.chunks(GLANCE)) {
            if !all_lose(scores) {
                for (index, &score) in (first..).zip(scores) {
                    self.offer(self.order.key(score, index));
                }
            }
        }
    }
}

/// How work is shared among threads: batches of queries, each against parts of the corpus.
#[derive(Clone, Copy)]
struct Split {
    batch: usize,
    rows_per_part: usize,
}

impl Split {
    /// For at least one query and one row.
    fn new(op: &Distances, largest_batch: usize) -> Self {
        let batch = batch_size(op, largest_batch);
        let (batches, threads) = (op.q.div_ceil(batch), threads::count());
        // Each part must repay waking a thread.
        let affordable = 2 * batch * op.n * op.d.max(1) / PARALLEL_PRODUCTS;
        let wanted = if batches < 4 * threads { threads } else { 1 };
        let parts = wanted.min(affordable).max(1);
        Self {
            batch,
            rows_per_part: op.n.div_ceil(parts),
        }
    }

    fn rows(self, op: &Distances, part: usize) -> Range<usize> {
        part * self.rows_per_part..op.n.min((part + 1) * self.rows_per_part)
    }
}

/// Lends words that hold anything.
fn with_words(length: usize, borrower: impl FnOnce(&mut [u64])) {
    // One more float leaves room to align them.
    with_floats(2 * length + 1, |floats| {
        borrower(&mut bytemuck::pod_align_to_mut(floats).1[..length]);
    });
}

pub fn run(op: &Search, inputs: &[Slice], scores: &mut [f32], indices: &mut [u32]) {
    if scores.is_empty() {
        return;
    }
    let (distances, k) = (&op.distances, op.kept());
    let sign = if distances.metric.higher_is_better() {
        -1.0
    } else {
        1.0
    };
    let order = Order { k, sign };
    let words = Shortlist::HEADER + (2 * k).min(distances.n);
    let split = Split::new(distances, MOST_KEYS / words);
    let parts = distances.n.div_ceil(split.rows_per_part);

    let batches = scores
        .chunks_mut(split.batch * k)
        .zip(indices.chunks_mut(split.batch * k));
    threads::share(batches.enumerate(), |(batch, (scores, indices))| {
        let queries = batch * split.batch..batch * split.batch + scores.len() / k;
        let part_words = queries.len() * words;
        with_words(parts * part_words, |room| {
            threads::share(room.chunks_mut(part_words).enumerate(), |(part, lists)| {
                (lists.chunks_mut(words)).for_each(|list| Shortlist::at(order, list).clear());
                let rows = split.rows(distances, part);
                score(
                    distances,
                    inputs,
                    queries.clone(),
                    rows,
                    &mut |query, row, line| {
                        Shortlist::at(order, &mut lists[query * words..][..words])
                            .offer_scores(row, line);
                    },
                );
            });

            let (first_part, other_parts) = room.split_at_mut(part_words);
            let each = SORT_BLOCK.div_ceil(words);
            let results = scores
                .chunks_mut(each * k)
                .zip(indices.chunks_mut(each * k));
            let blocks = first_part.chunks_mut(each * words).zip(results).enumerate();
            threads::share(blocks, |(block, (lists, (scores, indices)))| {
                let mut results = scores.iter_mut().zip(indices);
                for (query, list) in (block * each..).zip(lists.chunks_mut(words)) {
                    let mut list = Shortlist::at(order, list);
                    for part in other_parts.chunks(part_words) {
                        let keys = Shortlist::keys_at(&part[query * words..]);
                        keys.iter().for_each(|&key| list.offer(key));
                    }
                    list.cut();
                    list.keys[..k].sort_unstable();
                    for (&key, (score, index)) in list.keys[..k].iter().zip(&mut results) {
                        (*score, *index) = (order.score(key), key as u32);
                    }
                }
            });
        });
    });
}
