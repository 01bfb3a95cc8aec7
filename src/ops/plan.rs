//! Dispatches, and how work is cut into pieces that fit a device.

use std::ops::Range;

use crate::kernel::builtin::{Builtin, Tiling};
use crate::path::{DeviceKind, Limits};

/// One launch of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Dispatch {
    /// The kernel.
    pub kernel: Builtin,
    /// For each binding, an index into the operation's inputs followed by its output.
    pub arrays: Vec<usize>,
    /// Work-groups along the first axis.
    pub groups: u32,
    /// The push-constant block.
    pub push_constants: Vec<u32>,
    /// Its cost in arithmetic operations, to be held against [`Limits::work_per_submission`].
    pub work: u64,
}

/// What moving one element to or from memory counts as. A small GPU does about this much
/// arithmetic in the same time.
pub(crate) const WORK_PER_ELEMENT_MOVED: u64 = 64;
/// How much longer a GPU may take over a product that reads every operand from its buffer.
const UNSTAGED_SLOWDOWN: u64 = 8;

/// Cuts `0..groups` into runs that each fit one launch and one submission.
pub(super) fn group_runs(
    groups: usize,
    work_per_group: u64,
    limits: &Limits,
) -> impl Iterator<Item = Range<u32>> {
    let most =
        (limits.work_per_submission / work_per_group).clamp(1, limits.groups[0].into()) as usize;
    (0..groups)
        .step_by(most)
        .map(move |first| first as u32..groups.min(first + most) as u32)
}

/// An operation in the form of `shaders/tiled_product.glsl`.
pub(super) struct Product {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub arrays: Vec<usize>,
    /// The push constants that follow the five which all products share.
    pub parameters: Vec<u32>,
}

impl Product {
    /// A long sum is cut into passes, each adding to the output of the one before.
    pub fn dispatches(&self, kernel: Builtin, limits: &Limits) -> Vec<Dispatch> {
        let (Builtin::Gemm(tiling) | Builtin::Conv2d(tiling)) = kernel else {
            unreachable!("{kernel} is no product");
        };
        let is_starved = tiling.stage_depth == 0 && limits.kind != DeviceKind::Software;
        let slowdown = if is_starved { UNSTAGED_SLOWDOWN } else { 1 };
        let mut dispatches = Vec::new();
        // A sum of no terms still needs its one pass, to write the output.
        for begin in (0..self.depth.max(1)).step_by(limits.sum_length) {
            let end = self.depth.min(begin + limits.sum_length);
            let work_per_tile =
                area(tiling) * slowdown * (2 * (end - begin) as u64 + 2 * WORK_PER_ELEMENT_MOVED);
            dispatches.extend(
                group_runs(
                    tiling.tiles([self.rows, self.columns]),
                    work_per_tile,
                    limits,
                )
                .map(|tiles| {
                    let shared = [
                        self.rows as u32,
                        self.columns as u32,
                        tiles.start,
                        begin as u32,
                        end as u32,
                    ];
                    Dispatch {
                        kernel,
                        arrays: self.arrays.clone(),
                        groups: tiles.len() as u32,
                        push_constants: [&shared[..], &self.parameters].concat(),
                        work: tiles.len() as u64 * work_per_tile,
                    }
                }),
            );
        }
        dispatches
    }

    /// The optimiser's configuration of `shader` for this product.
    pub fn default_kernel(&self, shader: fn(Tiling) -> Builtin, limits: &Limits) -> Builtin {
        // Every Vulkan device can run this one.
        let (machine, safe) = (limits.machine(), Tiling::WIDE);
        let candidates = shader(safe).default_candidates(&machine);
        let among: Vec<_> = candidates.into_iter().filter_map(Builtin::tiling).collect();
        shader(
            machine
                .advise_tiling([self.rows, self.columns], &among)
                .unwrap_or(safe),
        )
    }
}

fn area(tiling: Tiling) -> u64 {
    tiling.tile().into_iter().map(u64::from).product()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::builtin::PREBUILT;
    use crate::path::gpu::Gpu;
    use crate::select::Vendor;

    fn limits(compute_units: u32) -> Limits {
        let gpu = Gpu {
            vendor: Vendor::Amd,
            chip: Some("gfx1100".into()),
            compute_units: Some(compute_units),
            ..Gpu::named("GPU".into())
        };
        Limits {
            workgroup_invocations: 1024,
            ..Limits::baseline(Some(&gpu))
        }
    }

    fn product(rows: usize, columns: usize, depth: usize) -> Product {
        Product {
            rows,
            columns,
            depth,
            arrays: vec![],
            parameters: vec![],
        }
    }

    #[test]
    fn a_long_product_on_two_compute_units_is_covered_once_by_short_dispatches() {
        let limits = limits(2);
        let dispatches =
            product(8192, 8192, 40_000).dispatches(Builtin::Gemm(Tiling::LARGE), &limits);
        let (mut next_tile, mut next_depth) = (0, 0);
        for dispatch in &dispatches {
            assert!(dispatch.work <= limits.work_per_submission);
            let [_, _, first_tile, begin, end] = dispatch.push_constants[..] else {
                panic!()
            };
            assert_eq!((first_tile, begin), (next_tile, next_depth));
            next_tile += dispatch.groups;
            if next_tile == 64 * 64 {
                (next_tile, next_depth) = (0, end);
            }
        }
        assert_eq!((next_tile, next_depth), (0, 40_000));
    }

    #[test]
    fn the_tiling_suits_the_shape_and_is_prebuilt() {
        let cases = [
            (4096, 4096, Tiling::LARGE),
            (64, 50_176, Tiling::WIDE),
            (256, 256, Tiling::SMALL),
        ];
        for (rows, columns, tiling) in cases {
            let kernel = product(rows, columns, 64).default_kernel(Builtin::Gemm, &limits(96));
            assert_eq!(kernel, Builtin::Gemm(tiling));
            assert!(PREBUILT.contains(&kernel));
        }
    }

    #[test]
    fn more_groups_than_one_axis_takes_become_several_runs() {
        let runs = |groups| {
            group_runs(groups, 1, &limits(96))
                .map(|run| (run.start, run.end))
                .collect::<Vec<_>>()
        };
        assert_eq!(runs(65_535), [(0, 65_535)]);
        assert_eq!(runs(65_537), [(0, 65_535), (65_535, 65_537)]);
        assert_eq!(runs(0), []);
    }
}
