//! Launches as one PM4 command buffer.

use gpuderby_pm4::{self as pm4, Access, Dispatch};
use smallvec::SmallVec;

use super::Direct;
use super::faults::{Extent, Extents};
use crate::kernel::amdgpu::{BufferArgument, push_constant_offset};
use crate::path::{Launch, PathError};

pub struct Batch {
    pub(super) raw: pm4::Batch,
    /// The arguments of the dispatch in hand. It is kept for its capacity.
    arguments: Vec<u8>,
    pub(super) extents: Extents,
}

impl Batch {
    pub(super) fn new(raw: pm4::Batch) -> Self {
        Self {
            raw,
            arguments: Vec::new(),
            extents: Extents::default(),
        }
    }

    pub(super) fn record(&mut self, launches: &[Launch<Direct>]) -> Result<(), PathError> {
        self.raw.clear();
        self.extents.all.clear();
        self.extents.names.clear();
        let alike = |a: &Launch<Direct>, b: &Launch<Direct>| {
            (a.groups, a.after_barrier) == (b.groups, b.after_barrier)
                && a.binds_the_same_as(b)
                && a.program.kernel.convention.0.is_none()
        };
        (launches.chunk_by(alike))
            .try_for_each(|series| self.append(series))
            .inspect_err(|_| self.raw.clear())
    }

    /// Appends launches that differ only in their push constants.
    fn append(&mut self, series: &[Launch<Direct>]) -> Result<(), PathError> {
        let launch = &series[0];
        let first = self.extents.all.len();
        let mut accesses = SmallVec::<[_; 16]>::new();
        for (binding, buffer, offset, bytes) in launch.ranges(|buffer| buffer.bytes) {
            let access = if binding.written {
                Access::Write
            } else {
                Access::Read
            };
            accesses.push((&buffer.raw, access));
            self.extents.all.push(Extent {
                binding: binding.number,
                address: buffer.raw.address() + offset as u64,
                bytes: bytes as u64,
            });
        }
        let buffers = self.extents.all[first..]
            .iter()
            .map(|extent| BufferArgument {
                address: extent.address,
                length: extent.bytes,
            });
        let push_constants = &launch.push_constants;
        let (kernel, interface) = (&launch.program.kernel, &launch.program.interface);
        if let Some(native) = &kernel.convention.0 {
            let named = buffers.clone().zip(&native.pointers);
            (self.extents.names)
                .extend(named.map(|(buffer, pointer)| (buffer.address, pointer.name.clone())));
        }
        (kernel.convention).pack(&mut self.arguments, buffers, launch.groups, push_constants)?;
        let dispatch = Dispatch::new(&kernel.raw, launch.groups, interface.workgroup_size)
            .dynamic_lds_bytes(kernel.convention.dynamic_shared_bytes());
        let dispatch = dispatch
            .bounded(kernel.is_bounded)
            .after_barrier(launch.after_barrier);
        let dispatch = dispatch.arguments(&self.arguments).buffers(&accesses);
        if series.len() == 1 {
            self.raw.dispatch(&dispatch)?;
        } else {
            let (offset, length) = pushed(launch);
            let patches = series.iter().map(|launch| &launch.push_constants[..length]);
            self.raw.dispatch_series(&dispatch, offset, patches)?;
        }
        Ok(())
    }

    pub(super) fn patch(&mut self, launches: &[Launch<Direct>]) -> Result<(), PathError> {
        if launches
            .iter()
            .any(|it| it.program.kernel.convention.0.is_some())
        {
            return self.record(launches);
        }
        for (id, launch) in self.raw.dispatches().zip(launches) {
            let (offset, length) = pushed(launch);
            self.raw
                .set_arguments(id, offset, &launch.push_constants[..length])?;
        }
        Ok(())
    }
}

/// Where a launch's push constants lie among its arguments, which may leave out their padding.
fn pushed(launch: &Launch<Direct>) -> (usize, usize) {
    let offset = push_constant_offset(launch.bindings().len());
    let room = (launch.program.kernel.raw.info().argument_bytes as usize).saturating_sub(offset);
    (offset, launch.push_constants.len().min(room))
}
