//! One piece of work, and the candidate that is ready for it.

use std::sync::Arc;
use std::time::Instant;

use super::Ran;
use crate::engine::Selection;
use crate::exec::{Candidate, HostContext};
use crate::ops::{Array, Few};
use crate::select::Watch;
use crate::tensor::{Slice, SliceMut, Tensor};
use crate::work::{Chain, Operation};
use crate::{Error, trace};

/// Work of one kind and size.
pub(super) struct Call {
    pub chain: Chain,
    /// The values of the chain's resident inputs, kept in case the winner changes.
    pub resident: Vec<Tensor>,
    /// What a call passes: its inputs, then the outputs, each with its length.
    arrays: Vec<(Array, usize)>,
    /// How many of those are inputs.
    inputs: usize,
    in_sequence: bool,
    pub ready: Option<Ready>,
}

/// A candidate that has passed its checks at this size, and what would end its turn.
pub(super) struct Ready {
    pub selection: Selection,
    pub runner: Runner,
    /// What each later call gives back.
    pub ran: Ran,
    /// The runtime's count of races that were asked for, when this was last confirmed.
    pub epoch: u64,
    pub expires: Option<Instant>,
    pub watch: Option<Watch>,
    pub has_drifted: bool,
    pub is_stale: bool,
}

pub(super) enum Runner {
    /// One operation on the host, which needs no state and so no lock.
    Host(Arc<HostContext>),
    Prepared(Box<dyn Candidate>),
}

impl Call {
    /// For calls that update their output in place, if the operation does.
    pub fn for_operation(operation: Operation) -> Self {
        let mut inputs = operation.inputs();
        if let Some(updated) = operation.updated_input() {
            inputs.remove(updated);
        }
        Self::new(operation.into(), inputs, Vec::new(), false)
    }

    pub fn for_sequence(chain: Chain, resident: Vec<Tensor>) -> Self {
        let inputs = chain
            .arrays()
            .into_iter()
            .take(chain.inputs - chain.resident)
            .collect();
        Self::new(chain, inputs, resident, true)
    }

    fn new(chain: Chain, inputs: Vec<Array>, resident: Vec<Tensor>, in_sequence: bool) -> Self {
        let with_length = |array: Array| (array.clone(), array.shape.elements());
        let count = inputs.len();
        let arrays = inputs
            .into_iter()
            .chain(chain.last().outputs())
            .map(with_length)
            .collect();
        Self {
            chain,
            resident,
            arrays,
            inputs: count,
            in_sequence,
            ready: None,
        }
    }

    pub fn is_one_operation(&self) -> bool {
        !self.in_sequence
    }

    /// The device memory that it holds.
    pub fn held_bytes(&self) -> u64 {
        let is_prepared = self
            .ready
            .as_ref()
            .is_some_and(|ready| matches!(ready.runner, Runner::Prepared(_)));
        if is_prepared { self.chain.bytes() } else { 0 }
    }

    /// The candidate in use, once there has been a first call.
    pub fn in_use(&mut self) -> &mut Ready {
        self.ready.as_mut().expect("a first call has been made")
    }

    /// A sequence's candidate, and its work.
    pub fn candidate(&mut self) -> (&mut dyn Candidate, &Chain) {
        match self.ready.as_mut().map(|ready| &mut ready.runner) {
            Some(Runner::Prepared(candidate)) => (&mut **candidate, &self.chain),
            _ => unreachable!("a sequence that has run has state"),
        }
    }

    /// Whether the slices are all there, and one is longer than its array.
    pub fn is_overrun_by(&self, inputs: &[Slice], outputs: &[SliceMut]) -> bool {
        let given = inputs
            .iter()
            .copied()
            .chain(outputs.iter().map(SliceMut::as_slice));
        inputs.len() == self.inputs
            && given
                .zip(&self.arrays)
                .any(|(slice, array)| slice.len() > array.1)
    }

    /// Cuts slices that are longer than their arrays.
    pub fn trim<'a>(
        &self,
        inputs: &[Slice<'a>],
        outputs: &'a mut [SliceMut],
    ) -> (Few<Slice<'a>>, Few<SliceMut<'a>>) {
        let kept = |position: usize, slice: Slice| {
            let needed = self
                .arrays
                .get(position)
                .map_or(usize::MAX, |array| array.1);
            slice.len().min(needed)
        };
        let input =
            |(position, &slice): (usize, &Slice<'a>)| slice.split_at(kept(position, slice)).0;
        let outputs = (self.inputs..).zip(outputs).map(|(position, slice)| {
            let length = kept(position, slice.as_slice());
            slice.reborrow().truncated(length)
        });
        (
            inputs.iter().enumerate().map(input).collect(),
            outputs.collect(),
        )
    }

    /// Refuses slices of the wrong number, type or length.
    #[inline]
    pub fn check(&self, inputs: &[Slice], outputs: &[SliceMut]) -> Result<(), Error> {
        self.check_inputs(inputs)?;
        self.check_outputs(outputs)
    }

    #[inline]
    pub fn check_inputs(&self, inputs: &[Slice]) -> Result<(), Error> {
        let wanted = &self.arrays[..self.inputs];
        self.check_side("takes the inputs", wanted, inputs.iter().copied())
    }

    #[inline]
    pub fn check_outputs(&self, outputs: &[SliceMut]) -> Result<(), Error> {
        let (wanted, given) = (&self.arrays[self.inputs..], outputs.iter());
        self.check_side("gives the outputs", wanted, given.map(SliceMut::as_slice))
    }

    #[inline]
    fn check_side<'a>(
        &self,
        side: &str,
        wanted: &[(Array, usize)],
        given: impl Iterator<Item = Slice<'a>> + Clone,
    ) -> Result<(), Error> {
        let forms = wanted.iter().map(|(array, length)| (array.dtype, *length));
        if given.clone().map(|it| (it.dtype(), it.len())).eq(forms) {
            Ok(())
        } else {
            Err(Error::Invalid(self.mismatch(side, wanted, given.collect())))
        }
    }

    #[cold]
    fn mismatch(&self, side: &str, wanted: &[(Array, usize)], given: Vec<Slice>) -> String {
        let (op, count) = (self.chain.name(), given.len());
        if wanted.len() != count {
            let names = Vec::from_iter(wanted.iter().map(|it| &*it.0.name)).join(", ");
            return format!("{op} {side} [{names}], but was given {count}");
        }
        let complaint = |((array, needed), given): (&(Array, usize), Slice)| {
            let Array { name, dtype, shape } = array;
            if given.dtype() != *dtype {
                return Some(format!(
                    "{op}: {name} is {dtype}, but its slice holds {}",
                    given.dtype()
                ));
            }
            let length = given.len();
            (length != *needed).then(|| format!("{op}: {name} is {shape}, which is {needed} elements, but its slice has {length}"))
        };
        wanted
            .iter()
            .zip(given)
            .find_map(complaint)
            .unwrap_or_default()
    }
}

impl Ready {
    /// Takes in the time of a call that began at `start` and has just ended.
    #[inline]
    pub fn observe(&mut self, start: Instant) {
        let now = Instant::now();
        // What a profiler adds to a call is not the winner's doing.
        self.has_drifted |= self
            .watch
            .as_mut()
            .filter(|_| !trace::is_on())
            .is_some_and(|watch| watch.observe((now - start).as_secs_f64()));
        self.note_time(now);
    }

    /// For a call that says nothing of the winner's speed.
    #[inline]
    pub fn note_time(&mut self, now: Instant) {
        self.is_stale |= self.has_drifted || self.expires.is_some_and(|expires| now >= expires);
    }
}
