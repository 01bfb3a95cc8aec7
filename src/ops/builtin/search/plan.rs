//! Search on a GPU: a batch of queries is scored, and passes shorten each query's list to its best.

use super::Search;
use crate::kernel::Shader;
use crate::ops::builtin::Distances;
use crate::ops::builtin::distances::kernels::{self, Scorer, TILE};
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Array, Dispatch, Op, Plan, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, MAX_ELEMENTS};

/// Invocations in a work-group of either kernel.
const WIDTH: usize = 256;
/// The most candidates that a work-group sorts.
const SORTED_SPAN: usize = 1024;
/// The scores that are held at a time, unless one tile's queries have more: 64 MiB.
const HELD_SCORES: usize = 1 << 24;
/// A candidate's way through a sorting network or a binary search, in elements moved.
const MOVES_PER_CANDIDATE: u64 = 32;

pub fn selector() -> Shader {
    Shader::new(
        "select_best",
        include_str!("../../../../shaders/select_best.comp"),
    )
}

pub fn merger() -> Shader {
    Shader::new(
        "merge_best",
        include_str!("../../../../shaders/merge_best.comp"),
    )
}

/// Turns each `span` of a list's `count` candidates into a sorted run of the best `keep`.
#[derive(Clone, Copy, Debug)]
struct Pass {
    /// Whether a span is two sorted runs already.
    merges: bool,
    count: usize,
    span: usize,
    keep: usize,
}

impl Pass {
    fn kept_count(self) -> usize {
        self.count / self.span * self.keep + self.keep.min(self.count % self.span)
    }
}

/// From `n` scores to the best `k`, where `0 < k <= n`.
fn passes(n: usize, k: usize) -> Vec<Pass> {
    let pass = |merges, count, span: usize| Pass {
        merges,
        count,
        span,
        keep: k.min(span),
    };
    let sorting = |count: usize| pass(false, count, count.next_power_of_two().min(SORTED_SPAN));
    let next = |last: &Pass| {
        // Sorting again pays for as long as it drops most of its candidates.
        (last.count > last.span).then(|| match last.kept_count() {
            count if 4 * k <= SORTED_SPAN => sorting(count),
            count => pass(true, count, 2 * last.keep),
        })
    };
    std::iter::successors(Some(sorting(n)), next).collect()
}

pub fn plan(op: &Search, scorer: Scorer, limits: &Limits) -> Result<Plan, Unsupported> {
    let (distances, k) = (&op.distances, op.kept());
    let Distances { q, n, .. } = *distances;
    if q == 0 || k == 0 {
        return Ok(Plan::default());
    }
    let bindable = (limits.buffer_bytes / 16 * 4).min(MAX_ELEMENTS);
    let batch = (HELD_SCORES / n / TILE * TILE).max(TILE);
    // Where even one query's scores are too many, allocating them is what is refused.
    let batch = batch.min(bindable / n).clamp(1, q);

    let passes = passes(n, k);
    let first_output = op.inputs().len();
    let (outputs, all_scores) = ([first_output, first_output + 1], first_output + 2);
    let mut scratch = vec![Array::new("a batch of scores", DType::F32, [batch, n])];
    // Lists only get shorter, so two take turns.
    for pass in passes[..passes.len() - 1].iter().take(2) {
        let shape = [batch, pass.kept_count()];
        scratch.push(Array::new("a list of scores", DType::F32, shape));
        scratch.push(Array::new("a list of indices", DType::U32, shape));
    }
    let reversal = if distances.metric.higher_is_better() {
        u32::MAX
    } else {
        0
    };

    let mut dispatches = Vec::new();
    for first in (0..q).step_by(batch) {
        let queries = first..q.min(first + batch);
        let bindings = kernels::bindings(distances, all_scores);
        dispatches.extend(scorer.dispatches(distances, queries.clone(), bindings, limits)?);
        let mut from = [all_scores; 2];
        for (number, pass) in passes.iter().enumerate() {
            let (to, first_kept) = if number + 1 == passes.len() {
                (outputs, first * k)
            } else {
                ([1, 2].map(|array| all_scores + 2 * (number % 2) + array), 0)
            };
            let per_group = if pass.merges { WIDTH } else { pass.span };
            let groups_per_query = pass.count.div_ceil(per_group);
            let work_per_group =
                per_group.max(WIDTH) as u64 * MOVES_PER_CANDIDATE * WORK_PER_ELEMENT_MOVED;
            let sizes = [
                groups_per_query,
                pass.count,
                pass.kept_count(),
                first_kept,
                pass.span,
                pass.keep,
            ];
            let sizes = sizes.map(|size| size as u32);
            let runs = group_runs(queries.len() * groups_per_query, work_per_group, limits);
            dispatches.extend(runs.map(|groups| {
                Dispatch {
                    shader: if pass.merges { merger() } else { selector() },
                    arrays: [from, to].concat(),
                    groups: [groups.len() as u32, 1, 1],
                    push_constants: [
                        &[groups.start],
                        &sizes[..],
                        &[reversal, (number > 0).into()],
                    ]
                    .concat(),
                    work: groups.len() as u64 * work_per_group,
                    step: None,
                }
            }));
            from = to;
        }
    }
    Ok(Plan {
        dispatches,
        scratch,
        ..Plan::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::builtin::Metric;

    #[test]
    fn every_list_ends_as_one_run_of_k() {
        let sizes = [
            1,
            2,
            10,
            256,
            257,
            1023,
            1024,
            1025,
            3000,
            100_000,
            MAX_ELEMENTS,
        ];
        for (n, k) in sizes.into_iter().flat_map(|n| sizes.map(|k| (n, k.min(n)))) {
            let passes = passes(n, k);
            assert!(passes.len() <= 21, "{n} {k}");
            assert_eq!(passes.last().unwrap().kept_count(), k, "{n}");
        }
        assert_eq!(passes(100_000, 10).len(), 2);
    }

    #[test]
    fn scores_too_many_to_hold_are_ranked_in_batches() {
        let op = Search::new(Distances::new(5000, 1_000_000, 8, Metric::Dot), 10);
        let limits = Limits::baseline(None);
        let plan = plan(&op, Scorer::Tiles, &limits).unwrap();
        let held: usize = plan.scratch.iter().map(Array::bytes).sum();
        assert!(held < limits.buffer_bytes * 11 / 10, "{held}");
        assert!(plan.dispatches.iter().all(|it| it.groups[0] <= 65_535));
    }
}
