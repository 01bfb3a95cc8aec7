//! BLAS's strided vectors, and the two kinds of work that are done on them.

pub mod reduction;
pub mod update;

use std::ops::Range;

use super::arguments::Arguments;
use crate::ops::{Array, RequestError};
use crate::tensor::{DType, Float, MAX_ELEMENTS};

/// The length of random vectors, unless `--shape` gives one.
pub const DEFAULT_LENGTH: usize = 1 << 20;
/// Elements for one CPU thread at a time: enough traffic to repay waking it.
const THREAD_BLOCK: usize = 1 << 16;
/// Elements of a strided vector that the CPU gathers at a time.
const GATHER_BLOCK: usize = 512;

/// `n` elements of an array, `inc` apart. With a negative `inc` the first is the furthest in.
#[derive(Clone, Copy, Debug)]
pub struct Vector {
    pub n: usize,
    pub inc: isize,
    /// Elements of the array beyond the furthest.
    pub spare: usize,
}

impl Vector {
    pub fn new(n: usize, inc: isize, spare: usize) -> Self {
        Self { n, inc, spare }
    }

    pub fn step(self) -> usize {
        self.inc.unsigned_abs()
    }

    /// The length of its array.
    pub fn length(self) -> usize {
        let reach = |last: usize| last.saturating_mul(self.step()).saturating_add(1);
        (self.n.checked_sub(1).map_or(0, reach)).saturating_add(self.spare)
    }

    pub fn array(self, name: &'static str, dtype: DType) -> Array {
        Array::new(name, dtype, [self.length()])
    }

    /// The same elements, last first.
    pub fn reversed(self) -> Self {
        Self {
            inc: -self.inc,
            ..self
        }
    }

    fn position(self, index: usize) -> usize {
        self.step()
            * if self.inc < 0 {
                self.n - 1 - index
            } else {
                index
            }
    }

    /// Where it starts and how it steps, as `shaders/vectors.glsl` takes them.
    pub fn walk(self) -> [u32; 2] {
        let first = if self.n == 0 { 0 } else { self.position(0) };
        [first as u32, self.inc as u32]
    }

    /// Some of its elements side by side: in place, or else gathered into `room`.
    pub fn gather<'a, T: Float>(
        self,
        array: &'a [T],
        range: Range<usize>,
        room: &'a mut [T],
    ) -> &'a [T] {
        if self.inc == 1 {
            return &array[range];
        }
        let room = &mut room[..range.len()];
        for (element, index) in room.iter_mut().zip(range) {
            *element = array[self.position(index)];
        }
        room
    }

    /// Calls `visit` on all of a range, in runs that are side by side or short enough to gather.
    fn each_run(range: Range<usize>, is_contiguous: bool, mut visit: impl FnMut(Range<usize>)) {
        let most = if is_contiguous {
            THREAD_BLOCK
        } else {
            GATHER_BLOCK
        };
        (range.clone().step_by(most)).for_each(|first| visit(first..range.end.min(first + most)));
    }

    /// For references, which share no indexing with the paths: its elements in order.
    pub fn elements(self, array: &[f32]) -> impl Iterator<Item = f32> {
        (0..self.n).map(move |index| self.element(array, index))
    }

    /// For references: one element, by the formula of the BLAS standard.
    pub fn element(self, array: &[f32], index: usize) -> f32 {
        let start = (1 - self.n as isize) * self.inc.min(0);
        array[(start + index as isize * self.inc) as usize]
    }

    /// For references: which of its elements lies at a place in its array, if one does.
    pub fn index_at(self, place: usize) -> Option<usize> {
        let from_start = place as isize - (1 - self.n as isize) * self.inc.min(0);
        let index = usize::try_from(from_start / self.inc).ok();
        index.filter(|&index| from_start % self.inc == 0 && index < self.n)
    }
}

pub fn check_increment(name: &str, inc: isize) -> Result<(), RequestError> {
    if (1..=MAX_ELEMENTS).contains(&inc.unsigned_abs()) {
        Ok(())
    } else {
        Err(RequestError(format!(
            "{name} must be from 1 to {MAX_ELEMENTS}, or the negative of that, not {inc}"
        )))
    }
}

/// A parameter as `--set` takes it, unless it has its default.
pub fn setting<T: PartialEq + ToString>(
    name: &'static str,
    value: T,
    default: T,
) -> Option<(&'static str, String)> {
    (value != default).then(|| (name, value.to_string()))
}

impl Arguments {
    pub(super) fn increment(&self, name: &str) -> Result<isize, RequestError> {
        let inc = self.setting(name, 1, "a whole number", |text| text.parse().ok())?;
        check_increment(name, inc).map_err(|why| self.refusal(why.0))?;
        Ok(inc)
    }

    /// Learns a vector's length from an input that is required, and gives the spare elements of its
    /// array. A strided array may be longer than it need be: by less than a step if it gives the size,
    /// and by any amount if the size is fixed.
    pub(super) fn vector(
        &mut self,
        input: &str,
        letter: &str,
        inc: isize,
        size_is_fixed: bool,
    ) -> Result<usize, RequestError> {
        let length = match self.arrays.get(input).map(|array| &array.1.0[..]) {
            Some(&[length]) if size_is_fixed || inc.unsigned_abs() != 1 => length,
            _ => return self.require(input, &[letter]).map(|()| 0),
        };
        let here = format!("{input} [{length}] with a step of {inc}");
        let held = length.div_ceil(inc.unsigned_abs());
        let known = self.sizes.entry(letter.into());
        let (n, origin) = known.or_insert((held, here.clone())).clone();
        if held < n || (held > n && !size_is_fixed) {
            return Err(self.refusal(format!(
                "the shapes do not fit: {here} has {letter}={held}, but {origin} has {letter}={n}"
            )));
        }
        Ok(length - Vector::new(n, inc, 0).length())
    }

    /// The vectors of an operation, by the names of their inputs and steps. They have the one size `n`.
    pub(super) fn vectors<const N: usize>(
        &mut self,
        names: [(&str, &str); N],
    ) -> Result<[Vector; N], RequestError> {
        let mut vectors = [Vector::new(0, 1, 0); N];
        for (vector, (_, inc)) in vectors.iter_mut().zip(names) {
            vector.inc = self.increment(inc)?;
        }
        let size_is_fixed = self.sizes.contains_key("n") && vectors.iter().any(|it| it.inc != 1);
        for (vector, (input, _)) in vectors.iter_mut().zip(names) {
            vector.spare = self.vector(input, "n", vector.inc, size_is_fixed)?;
            vector.n = self.size("n", DEFAULT_LENGTH);
        }
        Ok(vectors)
    }
}

/// The methods of [`Op`](super::Op) for an operation of one step whose kernels have work-groups of
/// one dimension. `$invocations` is how many it could keep busy.
macro_rules! streamed {
    ($op:ident => $invocations:expr) => {
        fn element_type(&self) -> DType {
            self.dtype
        }

        fn default_config(&self, limits: &Limits) -> $crate::ops::Config {
            let $op = self;
            $crate::ops::gpu::streams::default_config(self.name(), $invocations, limits)
        }

        fn tuning_space(&self, limits: &Limits) -> Vec<$crate::ops::Config> {
            $crate::ops::gpu::streams::tuning_space(self.name(), limits)
        }

        fn single_config(&self) -> Option<$crate::ops::Config> {
            Some($crate::ops::gpu::streams::config(self.name(), 1))
        }

        fn geometry(
            &self,
            config: &$crate::ops::Config,
            _: &Limits,
        ) -> Option<$crate::ops::Geometry> {
            // Sums within a work-group halve it again and again.
            $crate::ops::gpu::streams::geometry(self.name(), config)
                .filter(|it| it.workgroup[0].is_power_of_two())
        }
    };
}
pub(super) use streamed;
