//! `y = alpha * x + beta * y`, which is all of `axpy` and `scal`, and the end of `gemv`.

use super::{GATHER_BLOCK, THREAD_BLOCK, Vector};
use crate::kernel::Shader;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized};
use crate::ops::cpu::threads;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Dispatch, FloatType};
use crate::path::Limits;
use crate::tensor::Float;

/// A term with no factor is not read.
#[derive(Clone, Copy)]
pub struct Update {
    pub alpha: Option<f32>,
    pub x: Vector,
    pub beta: Option<f32>,
    pub y: Vector,
}

/// Where a GPU finds the arrays of an update.
pub struct UpdateArrays {
    pub x: usize,
    /// If `x` holds partial sums in `f32`: how many for each element, and how far apart.
    pub parts: Option<[usize; 2]>,
    /// With none, the gaps of the result are zero.
    pub y: Option<usize>,
    pub result: usize,
}

pub fn shader(float: FloatType, of_sums: bool, width: u32) -> Shader {
    float
        .shader("axpy", include_str!("../../../../shaders/axpy.comp"))
        .define_if(of_sums, "SUMS")
        .specialized([width])
}

impl Update {
    /// The same, going forwards through `y`.
    fn forwards(mut self) -> Self {
        if self.y.inc < 0 {
            (self.x, self.y) = (self.x.reversed(), self.y.reversed());
        }
        self
    }

    pub fn dispatches(
        self,
        float: FloatType,
        places: UpdateArrays,
        width: u32,
        limits: &Limits,
    ) -> Vec<Dispatch> {
        let Self { alpha, x, beta, y } = self.forwards();
        let [parts, part_stride] = places.parts.unwrap_or([1, 0]);
        let parts = if alpha.is_some() && y.n > 0 { parts } else { 0 };
        let [x_first, x_step] = x.walk();
        let parameters = [
            y.n as u32,
            y.length() as u32,
            y.inc as u32,
            x_first,
            x_step,
            parts as u32,
            part_stride as u32,
            places.y.is_some().into(),
            beta.is_some().into(),
            alpha.unwrap_or(0.0).to_bits(),
            beta.unwrap_or(0.0).to_bits(),
        ];
        let elements_per_group = 4 * width as usize;
        let work_per_group = ((2 + parts) * elements_per_group) as u64 * WORK_PER_ELEMENT_MOVED;
        let runs = group_runs(
            y.length().div_ceil(elements_per_group),
            work_per_group,
            limits,
        );
        let dispatches = runs.map(|groups| Dispatch {
            shader: shader(float, places.parts.is_some(), width),
            arrays: vec![places.x, places.y.unwrap_or(places.x), places.result],
            groups: [groups.len() as u32, 1, 1],
            push_constants: [&[groups.start][..], &parameters].concat(),
            work: groups.len() as u64 * work_per_group,
            step: None,
        });
        dispatches.collect()
    }

    pub fn run<X: Float, Y: Float>(self, x: &[X], y: &mut [Y]) {
        let update = self.forwards();
        let (n, stride) = (update.y.n, THREAD_BLOCK * update.y.step());
        let y = &mut y[..update.y.length() - update.y.spare];
        if n <= THREAD_BLOCK {
            update.run_block(x, 0, y);
        } else {
            let blocks = y.chunks_mut(stride).enumerate();
            threads::share(blocks, |(block, y)| {
                update.run_block(x, block * THREAD_BLOCK, y)
            });
        }
    }

    /// Updates the elements from `first` on, with which `y` starts.
    fn run_block<X: Float, Y: Float>(self, x: &[X], first: usize, y: &mut [Y]) {
        let Self { alpha, beta, .. } = self;
        if self.y.inc == 1 && (self.x.inc == 1 || alpha.is_none()) {
            let x = alpha.map(|alpha| (alpha, &x[first..][..y.len()]));
            return simd::dispatch(Contiguous { x, beta, y });
        }
        let own = Vector::new(y.len().div_ceil(self.y.step()), self.y.inc, 0);
        let (mut x_room, mut y_room) = ([X::zeroed(); GATHER_BLOCK], [Y::zeroed(); GATHER_BLOCK]);
        Vector::each_run(0..own.n, false, |run| {
            let of_x = first + run.start..first + run.end;
            let x = alpha.map(|alpha| (alpha, self.x.gather(x, of_x, &mut x_room)));
            if own.inc == 1 {
                return simd::dispatch(Contiguous {
                    x,
                    beta,
                    y: &mut y[run],
                });
            }
            own.gather(y, run.clone(), &mut y_room);
            simd::dispatch(Contiguous {
                x,
                beta,
                y: &mut y_room[..run.len()],
            });
            run.zip(&y_room)
                .for_each(|(index, value)| y[own.position(index)] = *value);
        });
    }
}

struct Contiguous<'a, X, Y> {
    x: Option<(f32, &'a [X])>,
    beta: Option<f32>,
    y: &'a mut [Y],
}

impl<X: Float, Y: Float> Vectorized for Contiguous<'_, X, Y> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let (Self { x, beta, y }, lanes) = (self, Simd::<L>::LANES);
        let whole = y.len() / lanes * lanes;
        macro_rules! update {
            ($range:expr, $load:ident, $store:ident) => {{
                let (mut value, y) = (simd.splat_f32s(0.0), &mut y[$range]);
                if let Some(beta) = beta {
                    value = simd.mul_f32s(simd.splat_f32s(beta), simd.$load(y));
                }
                if let Some((alpha, x)) = x {
                    value =
                        simd.mul_add_e_f32s(simd.splat_f32s(alpha), simd.$load(&x[$range]), value);
                }
                simd.$store(y, value);
            }};
        }
        for vector in 0..whole / lanes {
            update!(vector * lanes..(vector + 1) * lanes, load, store);
        }
        // Padding a short vector's end would take longer than all the rest of its call.
        for at in whole..y.len() {
            update!(at..at + 1, load_one, store_one);
        }
    }
}
