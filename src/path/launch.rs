//! Launches, validated once for every path.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use super::{Limits, Path, PathError};
use crate::kernel::{Binding, Interface, Kernel};
use crate::select::{Footprint, Machine};
use crate::trace::Dispatched;

const AXES: [char; 3] = ['x', 'y', 'z'];

/// A kernel loaded on a path.
pub struct Program<P: Path> {
    pub(super) kernel: P::Kernel,
    pub(super) interface: Interface,
    name: String,
}

impl<P: Path> Program<P> {
    /// Loads a kernel, if the device can run it.
    pub fn load(path: &mut P, kernel: &Kernel) -> Result<Arc<Self>, PathError> {
        Self::load_as("kernel", path, kernel)
    }

    /// As [`Self::load`], under the name that a profile shows.
    pub fn load_as(name: &str, path: &mut P, kernel: &Kernel) -> Result<Arc<Self>, PathError> {
        let interface = kernel.interface().clone();
        check_interface(&interface, path.limits())?;
        Ok(Arc::new(Self {
            kernel: path.load(kernel)?,
            interface,
            name: name.into(),
        }))
    }

    /// What a launch has to provide.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }
}

/// Drivers need not check any of this, and some crash or compute wrongly past a limit.
fn check_interface(interface: &Interface, limits: &Limits) -> Result<(), PathError> {
    let size = interface.workgroup_size.map(u128::from);
    let limit = limits.workgroup_invocations.into();
    within("invocations in a work-group", size.iter().product(), limit)?;
    for ((axis, size), limit) in AXES.into_iter().zip(size).zip(limits.workgroup_size) {
        within(
            format_args!("invocations along a work-group's {axis} axis"),
            size,
            limit.into(),
        )?;
    }
    let uniform = interface.bindings.iter().filter(|it| it.uniform).count();
    let storage = interface.bindings.len() - uniform;
    let pushed = interface.push_constant_bytes;
    [
        ("storage buffers", storage, limits.bindings),
        ("uniform blocks", uniform, limits.uniform_blocks),
        (
            "bytes of push constants",
            pushed,
            limits.push_constant_bytes,
        ),
    ]
    .into_iter()
    .try_for_each(|(what, needed, limit)| within(what, needed as u128, limit as u128))
}

fn check_grid(groups: [u32; 3], size: [u32; 3], limits: &Limits) -> Result<(), PathError> {
    let counts = groups.map(u128::from);
    for (index, (axis, count)) in AXES.into_iter().zip(counts).enumerate() {
        within(
            format_args!("work-groups on the {axis} axis"),
            count,
            limits.groups[index].into(),
        )?;
        // An invocation's global ID has 32 bits.
        let invocations = count * u128::from(size[index]);
        within(
            format_args!("invocations on the {axis} axis"),
            invocations,
            u32::MAX.into(),
        )?;
    }
    within(
        "work-groups in one dispatch",
        counts.iter().product(),
        limits.total_groups.into(),
    )
}

fn check_binding(
    binding: &Binding,
    range: &Range<usize>,
    limits: &Limits,
) -> Result<(), PathError> {
    let alignment = match binding.uniform {
        true => limits.uniform_alignment,
        false => limits.storage_alignment,
    };
    if !range.start.is_multiple_of(alignment) {
        return Err(PathError::Unavailable(format!(
            "it binds a buffer at offset {}, and the device needs a multiple of {alignment}",
            range.start
        )));
    }
    let (bytes, limit) = (range.len() as u128, limits.buffer_bytes as u128);
    within("bytes in one binding", bytes, limit)
}

/// One dispatch that fits its kernel and its device. It keeps what it uses alive.
pub struct Launch<P: Path> {
    pub(super) program: Arc<Program<P>>,
    buffers: Vec<Arc<P::Buffer>>,
    /// The bytes that it binds of each. With none, it binds them whole.
    ranges: Vec<Range<usize>>,
    pub(super) groups: [u32; 3],
    pub(super) push_constants: Vec<u8>,
    /// Whether it waits for the launches before it in its batch, and sees what they wrote. At first it does.
    pub after_barrier: bool,
}

impl<P: Path> Launch<P> {
    /// Checks a dispatch. `buffers` has one for each of the kernel's bindings, in their order.
    pub fn new(
        limits: &Limits,
        program: Arc<Program<P>>,
        buffers: Vec<Arc<P::Buffer>>,
        groups: [u32; 3],
        push_constants: Vec<u8>,
    ) -> Result<Self, PathError> {
        Self::of_ranges(
            limits,
            program,
            (buffers, Vec::new()),
            groups,
            push_constants,
        )
    }

    /// As [`Self::new`], with a range of bytes for each buffer. The caller answers for ranges that overlap.
    pub fn of_ranges(
        limits: &Limits,
        program: Arc<Program<P>>,
        (buffers, ranges): (Vec<Arc<P::Buffer>>, Vec<Range<usize>>),
        groups: [u32; 3],
        push_constants: Vec<u8>,
    ) -> Result<Self, PathError> {
        let interface = &program.interface;
        exactly("buffers", buffers.len(), interface.bindings.len())?;
        exactly(
            "bytes of push constants",
            push_constants.len(),
            interface.push_constant_bytes,
        )?;
        check_grid(groups, interface.workgroup_size, limits)?;
        if groups.contains(&0) {
            return Err(PathError::Failed(format!(
                "a launch of {groups:?} work-groups is empty"
            )));
        }
        for (binding, range) in interface.bindings.iter().zip(&ranges) {
            check_binding(binding, range, limits)?;
        }
        let launch = Self {
            program,
            buffers,
            ranges,
            groups,
            push_constants,
            after_barrier: true,
        };
        if !launch.ranges.is_empty() {
            return exactly("ranges", launch.ranges.len(), launch.buffers.len()).map(|()| launch);
        }
        // Kernels are compiled on the promise that nothing else points at what they write.
        for (binding, buffer) in launch.bindings().filter(|(binding, _)| binding.written) {
            if launch
                .buffers
                .iter()
                .filter(|other| Arc::ptr_eq(other, buffer))
                .count()
                > 1
            {
                let number = binding.number;
                let clash = format!("the buffer written at binding {number} is bound twice");
                return Err(PathError::Failed(clash));
            }
        }
        Ok(launch)
    }

    /// Replaces the push constants with others of the same length.
    #[inline]
    pub fn set_push_constants(&mut self, bytes: &[u8]) -> Result<(), PathError> {
        exactly(
            "bytes of push constants",
            bytes.len(),
            self.push_constants.len(),
        )?;
        self.push_constants.copy_from_slice(bytes);
        Ok(())
    }

    pub(super) fn bindings(
        &self,
    ) -> impl ExactSizeIterator<Item = (&Binding, &Arc<P::Buffer>)> + Clone {
        self.program.interface.bindings.iter().zip(&self.buffers)
    }

    /// Each binding with the offset and the size to bind, which lie within a buffer of `length` bytes.
    /// Drivers take no empty binding, and every allocation has a byte.
    #[inline]
    pub(super) fn ranges(
        &self,
        length: impl Fn(&P::Buffer) -> usize + Clone,
    ) -> impl ExactSizeIterator<Item = (&Binding, &Arc<P::Buffer>, usize, usize)> + Clone {
        self.bindings()
            .enumerate()
            .map(move |(index, (binding, buffer))| {
                let length = length(buffer);
                let range = self.ranges.get(index).filter(|it| it.end <= length);
                let range = range.cloned().unwrap_or(0..length);
                (binding, buffer, range.start, range.len().max(1))
            })
    }

    pub(super) fn describe(&self, machine: &Machine) -> Dispatched {
        let invocations: u32 = self.program.interface.workgroup_size.iter().product();
        let groups =
            (self.groups.iter()).fold(1, |all: u64, &axis| all.saturating_mul(axis.into()));
        let footprint =
            P::footprint(&self.program.kernel).map(|it| Footprint { invocations, ..it });
        Dispatched {
            kernel: self.program.name.clone(),
            groups: self.groups,
            invocations: groups.saturating_mul(invocations.into()),
            thread_utilisation: machine.utilisation(invocations, groups),
            occupancy: footprint.and_then(|it| Some(machine.occupancy(it)?.share)),
        }
    }

    /// Whether two launches differ only in push constants, group counts and barriers.
    #[inline]
    pub(super) fn binds_the_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.program, &other.program)
            && self
                .buffers
                .iter()
                .zip(&other.buffers)
                .all(|(a, b)| Arc::ptr_eq(a, b))
            && self.ranges == other.ranges
    }
}

impl<P: Path> Clone for Launch<P> {
    fn clone(&self) -> Self {
        Self {
            program: self.program.clone(),
            buffers: self.buffers.clone(),
            ranges: self.ranges.clone(),
            after_barrier: self.after_barrier,
            groups: self.groups,
            push_constants: self.push_constants.clone(),
        }
    }
}

/// Launches cut into runs that bind the same.
pub(super) fn runs<P: Path>(launches: &[Launch<P>]) -> impl Iterator<Item = &[Launch<P>]> {
    launches.chunk_by(Launch::binds_the_same_as)
}

/// The first launch of each of a batch's [`runs`], which keeps all that the batch names alive.
pub(super) struct Bound<P: Path>(pub Vec<Launch<P>>);

impl<P: Path> Bound<P> {
    /// Takes on the bindings of `launches`, and says whether they are others than before.
    pub fn update(&mut self, launches: &[Launch<P>]) -> bool {
        let mut known = self.0.iter();
        let is_known = |run: &[_]| {
            known
                .next()
                .is_some_and(|own| own.binds_the_same_as(&run[0]))
        };
        let is_same = runs(launches).all(is_known) && known.next().is_none();
        if !is_same {
            self.0 = runs(launches).map(|run| run[0].clone()).collect();
        }
        !is_same
    }
}

pub(super) fn within(what: impl Display, needed: u128, limit: u128) -> Result<(), PathError> {
    if needed <= limit {
        return Ok(());
    }
    Err(PathError::Unavailable(format!(
        "needs {needed} {what}, and the device allows {limit}"
    )))
}

#[inline]
fn exactly(what: &str, given: usize, declared: usize) -> Result<(), PathError> {
    if given == declared {
        return Ok(());
    }
    Err(PathError::Failed(format!(
        "the kernel takes {declared} {what}, and was given {given}"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_work_group_must_fit_on_each_axis() {
        let source =
            "#version 450\nlayout(local_size_y_id = 1, local_size_z_id = 2) in; void main() {}";
        let check = |axis| {
            let kernel = Kernel::from_glsl("axes", source, [(axis, 65)].into()).unwrap();
            check_interface(kernel.interface(), &Limits::baseline(None))
        };
        check(1).unwrap();
        assert_eq!(
            check(2).unwrap_err().to_string(),
            "needs 65 invocations along a work-group's z axis, and the device allows 64"
        );
    }
}
