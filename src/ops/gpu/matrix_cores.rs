//! Configurations of kernels that are built on `shaders/matrix_product.glsl`.

use std::fmt;

use crate::kernel::Shader;
use crate::kernel::needs::MatrixShape;
use crate::ops::Geometry;
use crate::path::Limits;
use crate::select::Footprint;

/// The side of a fragment, which one matrix instruction multiplies.
const SIDE: u32 = 16;
/// The terms that go through shared memory at a time.
pub(crate) const STAGE_DEPTH: usize = 32;
/// More sums than this in an invocation leave no registers for the factors.
const MOST_SUMS: u32 = 128;

/// How a product on matrix cores is divided among work-groups and waves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragments {
    /// Waves of a work-group, down the rows and across the columns.
    pub waves: [u32; 2],
    /// The fragments that one wave sums, likewise.
    pub fragments: [u32; 2],
    /// The lanes of a wave.
    pub wave_size: u32,
}

impl Fragments {
    /// 128x128 in each size of wave. Waves of 64 hold twice the sums, so they read fewer factors for each.
    pub const LARGE: [Self; 2] = [Self::new([1, 2], [8, 4], 64), Self::new([2, 2], [4, 4], 32)];
    /// 64x128, for few rows or few tiles.
    pub const WIDE: [Self; 2] = [Self::new([1, 2], [4, 4], 64), Self::new([2, 2], [2, 4], 32)];

    const fn new(waves: [u32; 2], fragments: [u32; 2], wave_size: u32) -> Self {
        Self {
            waves,
            fragments,
            wave_size,
        }
    }

    /// Its place in the tuner's space.
    pub(crate) fn values(self) -> [u32; 5] {
        let ([down, across], [rows, columns]) = (self.waves, self.fragments);
        [self.wave_size, down, across, rows, columns]
    }

    /// None unless the shader can be built with these values, and the device can run it.
    pub(crate) fn of(values: [u32; 5], limits: &Limits) -> Option<Self> {
        let [wave_size, down, across, rows, columns] = values;
        let own = Self::new([down, across], [rows, columns], wave_size);
        let is_sound = values[1..].iter().all(|it| [1, 2, 4, 8].contains(it));
        (is_sound && own.runs_on(limits)).then_some(own)
    }

    /// Whether the device has the matrix cores and the waves that it needs, and room for a work-group.
    pub(crate) fn runs_on(self, limits: &Limits) -> bool {
        limits.matrix_shapes.contains(&MatrixShape::HALF)
            && [32, 64].contains(&self.wave_size)
            && limits.subgroup_sizes.contains(&self.wave_size)
            && limits.machine().fits(self.geometry().footprint)
    }

    /// Those that a tuner may try: nothing spills, and each invocation brings one block of each operand.
    pub(crate) fn all(limits: &Limits) -> Vec<Self> {
        let pairs = |sides: &'static [u32]| {
            (sides.iter()).flat_map(move |&a| sides.iter().map(move |&b| [a, b]))
        };
        let mut all = Vec::new();
        for waves in pairs(&[1, 2, 4]) {
            for fragments in pairs(&[2, 4, 8]) {
                all.extend([64, 32].map(|size| Self::new(waves, fragments, size)));
            }
        }
        all.retain(|it| {
            let is_fed = it.tile().iter().all(|&side| side <= it.invocations());
            is_fed && it.sums() <= MOST_SUMS && it.invocations() <= 256 && it.runs_on(limits)
        });
        all
    }

    /// The rows and columns that one work-group computes.
    pub fn tile(self) -> [u32; 2] {
        [0, 1].map(|axis| SIDE * self.waves[axis] * self.fragments[axis])
    }

    fn invocations(self) -> u32 {
        self.waves[0] * self.waves[1] * self.wave_size
    }

    fn sums(self) -> u32 {
        SIDE * SIDE * self.fragments[0] * self.fragments[1] / self.wave_size
    }

    pub(crate) fn geometry(self) -> Geometry {
        let ([rows, columns], [_, across]) = (self.tile(), self.fragments);
        let staged = (rows + columns) * (2 * STAGE_DEPTH as u32 + 16);
        let strips = self.waves[0] * self.waves[1] * SIDE * (4 * SIDE * across + 16);
        Geometry {
            workgroup: [self.invocations(), 1, 1],
            tile: Some(self.tile()),
            footprint: Footprint {
                invocations: self.invocations(),
                // The factors of a step, two blocks on their way, and addresses.
                registers: self.sums() + 8 * (across + 1) + 56,
                shared_bytes: staged.max(strips),
            },
        }
    }

    /// Sets up a shader that includes `matrix_cores.glsl`.
    pub(crate) fn specialize(self, shader: Shader) -> Shader {
        let [_, others @ ..] = self.values();
        (shader.define_if(true, "MATRIX"))
            .specialized([self.invocations()].into_iter().chain(others))
            .with_subgroup_size(Some(self.wave_size))
    }
}

impl fmt::Display for Fragments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([rows, columns], [down, across]) = (self.tile(), self.fragments);
        let wave = self.wave_size;
        write!(f, "matrix-t{rows}x{columns}-f{down}x{across}-wave{wave}")
    }
}
