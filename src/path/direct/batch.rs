//! Launches as one PM4 command buffer.

use gpuderby_pm4::{self as pm4, Access, Dispatch};
use smallvec::SmallVec;

use super::Direct;
use super::faults::Extent;
use crate::kernel::amdgpu::{BufferArgument, pack_arguments_into, push_constant_offset};
use crate::path::{Launch, PathError};

pub struct Batch {
    pub(super) raw: pm4::Batch,
    /// The arguments of the dispatch in hand. It is kept for its capacity.
    arguments: Vec<u8>,
    pub(super) extents: Vec<Extent>,
}

impl Batch {
    pub(super) fn new(raw: pm4::Batch) -> Self {
        Self {
            raw,
            arguments: Vec::new(),
            extents: Vec::new(),
        }
    }

    pub(super) fn record(&mut self, launches: &[Launch<Direct>]) -> Result<(), PathError> {
        self.raw.clear();
        self.extents.clear();
        let alike = |a: &Launch<Direct>, b: &Launch<Direct>| {
            (a.groups, a.after_barrier) == (b.groups, b.after_barrier)
                && a.binds_the_same_as(b)
                && a.program.kernel.native.is_none()
        };
        (launches.chunk_by(alike))
            .try_for_each(|series| self.append(series))
            .inspect_err(|_| self.raw.clear())
    }

    /// Appends launches that differ only in their push constants.
    fn append(&mut self, series: &[Launch<Direct>]) -> Result<(), PathError> {
        let launch = &series[0];
        let ranges = launch.ranges(|buffer| buffer.bytes);
        let buffers = ranges.map(|(_, buffer, offset, bytes)| BufferArgument {
            address: buffer.raw.address() + offset as u64,
            length: bytes as u64,
        });
        let native = launch.program.kernel.native.as_ref();
        let extents = launch.bindings().zip(buffers.clone());
        self.extents
            .extend(extents.map(|((binding, _), bound)| Extent {
                binding: binding.number,
                name: native.map(|it| it.pointers[binding.number as usize].name.clone()),
                address: bound.address,
                bytes: bound.length,
            }));
        let push_constants = &launch.push_constants;
        let (kernel, interface) = (&launch.program.kernel, &launch.program.interface);
        if let Some(native) = &kernel.native {
            self.arguments.clone_from(push_constants);
            for (pointer, buffer) in native.pointers.iter().zip(buffers) {
                let address = buffer.address.to_le_bytes();
                self.arguments[pointer.offset..][..address.len()].copy_from_slice(&address);
            }
        } else {
            pack_arguments_into(&mut self.arguments, buffers, launch.groups, push_constants)
                .map_err(|error| PathError::Unavailable(error.to_string()))?;
        }
        let access = |written| if written { Access::Write } else { Access::Read };
        let accesses: SmallVec<[_; 16]> = (launch.bindings())
            .map(|(binding, buffer)| (&buffer.raw, access(binding.written)))
            .collect();
        let dispatch = Dispatch::new(&kernel.raw, launch.groups, interface.workgroup_size)
            .dynamic_lds_bytes(
                kernel
                    .native
                    .as_ref()
                    .map_or(0, |it| it.dynamic_shared_bytes),
            );
        // Users' shaders have bounds checks, and an operation sizes the buffers of its own kernels.
        let dispatch = dispatch
            .bounded(kernel.native.is_none())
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
        if launches.iter().any(|it| it.program.kernel.native.is_some()) {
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
