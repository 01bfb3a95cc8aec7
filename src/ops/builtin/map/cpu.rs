//! Expressions on the CPU. A pass of several loops works in blocks that stay in the first-level cache.

use std::cell::Cell;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;

use super::broadcast::{Grid, MAX_AXES, Mask, elements};
use super::loops::{self, Operand};
use super::schedule::{Location, Schedule, Step};
use crate::ops::FloatType;
use crate::ops::cpu::simd::convert;
use crate::ops::cpu::threads;
use crate::ops::float::with_float;
use crate::tensor::{DType, Float, Shape, Slice, SliceMut};

/// Short enough that the prefetcher keeps memory busy while the later steps run.
const BLOCK: usize = 512;
/// Elements times steps for one thread at a time: enough to repay waking it.
const TASK: usize = 1 << 16;

#[derive(Clone)]
#[repr(align(64))]
struct Block([f32; BLOCK]);

// Kept between calls, so that a steady loop allocates nothing.
thread_local! {
    static BLOCKS: Cell<Vec<Block>> = const { Cell::new(Vec::new()) };
    static INTERMEDIATES: Cell<Vec<Vec<f32>>> = const { Cell::new(Vec::new()) };
}

/// One run of an expression whose result is not empty.
pub struct Run<'a> {
    pub schedule: &'a Schedule,
    pub shape: &'a Shape,
    pub inputs: &'a [Slice<'a>],
}

impl Run<'_> {
    /// Takes each block through all steps.
    pub fn fused(&self, output: &mut SliceMut) {
        let Schedule { steps, scratch, .. } = self.schedule;
        let pass = Pass {
            steps: steps.len(),
            spare_blocks: scratch.len(),
            is_in_place: false,
            is_one_loop: match &steps[..] {
                [step] => self.schedule.is_plain(step),
                [sum, relu] => relu.rectifies_sum(sum) && self.schedule.is_plain(sum),
                _ => false,
            },
        };
        pass.run(output, &|start, result, room, spare| {
            let length = result.len();
            let mut steps = steps.iter().peekable();
            while let Some(step) = steps.next() {
                let is_rectified = steps.next_if(|next| next.rectifies_sum(step)).is_some();
                let (own, others) = Others::apart(spare, step.target);
                let (target, result) = match own {
                    Some(block) => (&mut block.0[..length], &*result),
                    None => (&mut *result, &[][..]),
                };
                let [a, b] = operands(step, length, room, |place, room| match place {
                    Location::Output => result,
                    Location::Scratch(index) => &others.get(index).0[..length],
                    _ => self.fetch(place, None, Location::Output, start..start + length, room),
                });
                if is_rectified {
                    loops::rectified_sum(a, b, target);
                } else {
                    loops::apply(step.function, a, b, target);
                }
            }
        });
    }

    /// Takes each step through all blocks. With `is_naive`, each allocates its result, as NumPy's do.
    pub fn in_steps(&self, output: &mut SliceMut, is_naive: bool) {
        let Schedule { steps, scratch, .. } = self.schedule;
        let mut arrays = if is_naive {
            Vec::new()
        } else {
            INTERMEDIATES.take()
        };
        arrays.resize_with(arrays.len().max(scratch.len()), Vec::new);
        for (index, step) in steps.iter().enumerate() {
            let (own, others) = Others::apart(&mut arrays, step.target);
            let stored = |place, output| match place {
                Location::Scratch(index) => Some(self.view(place, others.get(index))),
                Location::Output => output,
                _ => None,
            };
            match own {
                Some(array) => {
                    let sources = step.operands.map(|place| {
                        (place != step.target).then(|| stored(place, Some(output.as_slice())))?
                    });
                    self.pass(step, sources, &mut self.view_mut(step.target, array));
                }
                None => self.pass(step, step.operands.map(|place| stored(place, None)), output),
            }
            for place in step.reads().filter(|_| is_naive) {
                if let Location::Scratch(scratch) = place
                    && !steps[index + 1..]
                        .iter()
                        .any(|later| later.operands.contains(&place))
                {
                    arrays[scratch] = Vec::new();
                }
            }
        }
        if !is_naive {
            INTERMEDIATES.set(arrays);
        }
    }

    /// `sources` are the operands that earlier steps wrote elsewhere.
    fn pass(&self, step: &Step, sources: [Option<Slice>; 2], target: &mut SliceMut) {
        let pass = Pass {
            steps: 1,
            spare_blocks: 0,
            is_in_place: step.operands.contains(&step.target),
            is_one_loop: self.schedule.is_plain(step),
        };
        pass.run(target, &|start, result, room, _| {
            let length = result.len();
            let [a, b] = operands(step, length, room, |place, room| {
                let source = sources[usize::from(place != step.operands[0])];
                self.fetch(place, source, step.target, start..start + length, room)
            });
            loops::apply(step.function, a, b, result);
        });
    }

    fn size(&self, place: Location) -> (usize, FloatType) {
        let storage = self.schedule.storage(place);
        (elements(self.shape, storage.mask), storage.float)
    }

    fn view<'a>(&self, place: Location, array: &'a [f32]) -> Slice<'a> {
        let (length, float) = self.size(place);
        with_float!(float, T => cast_slice::<_, T>(array)[..length].into())
    }

    fn view_mut<'a>(&self, place: Location, array: &'a mut Vec<f32>) -> SliceMut<'a> {
        let (length, float) = self.size(place);
        let words = (length * float.dtype().size()).div_ceil(size_of::<f32>());
        if array.len() < words {
            *array = vec![0.0; words];
        }
        with_float!(float, T => (&mut cast_slice_mut::<_, T>(array)[..length]).into())
    }

    /// The values that meet a `span` of the elements of `target`: where they lie if they can be
    /// used there, and otherwise in `room`.
    fn fetch<'a>(
        &'a self,
        place: Location,
        source: Option<Slice<'a>>,
        target: Location,
        span: Range<usize>,
        room: &'a mut [f32],
    ) -> &'a [f32] {
        let source = match place {
            Location::Number(bits) => {
                room.fill(f32::from_bits(bits));
                return room;
            }
            Location::Input(input) => self.inputs[input],
            _ => source.expect("an earlier step's result"),
        };
        let [mask, written] = [place, target].map(|it| self.schedule.storage(it).mask);
        let (start, grid) = (span.start, || Grid::new(self.shape, written, &[mask]));
        match (FloatType::of(source.dtype()), mask == written) {
            (FloatType::F32, true) => return &source.of()[span],
            (FloatType::F32, false) => gather(source.of(), &grid(), mask, start, room),
            (FloatType::F16, true) => convert(&source.of::<f16>()[span], room),
            (FloatType::F16, false) => {
                let halves = &mut [f16::ZERO; BLOCK][..room.len()];
                gather(source.of(), &grid(), mask, start, halves);
                convert(halves, room);
            }
        }
        room
    }
}

/// All scratch but that which a step writes.
struct Others<'a, T> {
    before: &'a [T],
    after: &'a [T],
}

impl<'a, T> Others<'a, T> {
    fn apart(all: &'a mut [T], target: Location) -> (Option<&'a mut T>, Self) {
        let Location::Scratch(index) = target else {
            return (
                None,
                Self {
                    before: all,
                    after: &[],
                },
            );
        };
        let (before, rest) = all.split_at_mut(index);
        let (own, after) = rest.split_at_mut(1);
        (own.first_mut(), Self { before, after })
    }

    fn get(&self, index: usize) -> &'a T {
        (self.before.get(index)).unwrap_or_else(|| &self.after[index - self.before.len() - 1])
    }
}

/// Fills the block that starts at an index, given room for two operands and some spare blocks.
type BlockWork<'a> = dyn Fn(usize, &mut [f32], &mut [Block; 2], &mut [Block]) + Sync + 'a;

/// One sweep over an array, on all threads.
struct Pass {
    steps: usize,
    spare_blocks: usize,
    is_in_place: bool,
    /// It then needs no room, and is not cut into blocks: memory would idle between them.
    is_one_loop: bool,
}

impl Pass {
    fn run(&self, target: &mut SliceMut, work: &BlockWork) {
        let float = FloatType::of(target.as_slice().dtype());
        with_float!(float, T => self.in_tasks(target.of::<T>(), work));
    }

    fn in_tasks<T: Float>(&self, values: &mut [T], work: &BlockWork) {
        let length = (TASK / self.steps.div_ceil(4)).next_multiple_of(BLOCK);
        if values.len() <= length {
            self.task(0, values, work);
        } else {
            let parts = values.chunks_mut(length).enumerate();
            threads::share(parts, |(index, part)| self.task(index * length, part, work));
        }
    }

    fn task<T: Float>(&self, start: usize, values: &mut [T], work: &BlockWork) {
        let mut blocks = BLOCKS.take();
        blocks.resize_with(blocks.len().max(3 + self.spare_blocks), || {
            Block([0.0; BLOCK])
        });
        let ([wide, room @ ..], spare) = blocks.split_first_chunk_mut::<3>().expect("three blocks");
        let length = if self.is_one_loop { TASK } else { BLOCK };
        for (start, block) in (start..).step_by(length).zip(values.chunks_mut(length)) {
            if T::DTYPE == DType::F32 {
                work(start, cast_slice_mut(block), room, spare);
                continue;
            }
            let wide = &mut wide.0[..block.len()];
            if self.is_in_place {
                convert(block, wide);
            }
            work(start, wide, room, spare);
            convert(wide, block);
        }
        BLOCKS.set(blocks);
    }
}

/// Copies what a broadcast array gives the elements of a grid from `start` on.
fn gather<T: Copy>(values: &[T], grid: &Grid, mask: Mask, start: usize, mut room: &mut [T]) {
    let (mask, sizes) = (grid.merged(mask), &grid.sizes[..grid.rank]);
    let (mut at, mut strides) = ([0; MAX_AXES], [0; MAX_AXES]);
    let (mut rest, mut stride) = (start, 1);
    for (axis, &size) in sizes.iter().enumerate() {
        (at[axis], rest) = (rest % size, rest / size);
        if mask >> axis & 1 == 1 {
            (strides[axis], stride) = (stride, stride * size);
        }
    }
    while !room.is_empty() {
        let first: usize = (0..sizes.len()).map(|axis| at[axis] * strides[axis]).sum();
        let row;
        (row, room) = room.split_at_mut(room.len().min(sizes[0] - at[0]));
        if strides[0] == 0 {
            row.fill(values[first]);
        } else {
            row.copy_from_slice(&values[first..][..row.len()]);
        }
        at[0] = 0;
        for (at, &size) in at.iter_mut().zip(sizes).skip(1) {
            *at += 1;
            if *at < size {
                break;
            }
            *at = 0;
        }
    }
}

/// What one step reads in one block. `fetch` gives an operand that is not the target.
fn operands<'a>(
    step: &Step,
    length: usize,
    room: &'a mut [Block; 2],
    fetch: impl Fn(Location, &'a mut [f32]) -> &'a [f32],
) -> [Operand<'a>; 2] {
    let ([first, second], [first_room, second_room]) = (step.operands, room);
    let operand = |place, room: &'a mut Block| {
        (place != step.target).then(|| fetch(place, &mut room.0[..length.min(BLOCK)]))
    };
    let a = operand(first, first_room);
    let b = if second == first {
        a
    } else {
        operand(second, second_room)
    };
    [a, b]
}
