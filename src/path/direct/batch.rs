//! Launches as one PM4 command buffer, between two timestamps.

use gpuderby_pm4::{Access, Barrier, Batch, BatchOptions, Device, Dispatch};

use super::Direct;
use crate::kernel::amdgpu::{BufferArgument, pack_arguments};
use crate::path::{Launch, PathError};

pub fn record(
    device: &Device,
    barrier: Barrier,
    launches: &[Launch<Direct>],
) -> Result<Batch, PathError> {
    let mut batch = device.create_batch(BatchOptions::default().barrier(barrier).timestamps(true));
    for launch in launches {
        let (accesses, buffers): (Vec<_>, Vec<_>) = launch
            .bindings()
            .map(|(binding, buffer)| {
                let access = if binding.written {
                    Access::Write
                } else {
                    Access::Read
                };
                (
                    (&**buffer, access),
                    BufferArgument {
                        address: buffer.address(),
                        length: buffer.size(),
                    },
                )
            })
            .unzip();
        let arguments = pack_arguments(&buffers, launch.groups, &launch.push_constants)
            .map_err(|error| PathError::Unavailable(error.to_string()))?;
        let program = &launch.program;
        let dispatch = Dispatch::new(
            &program.kernel,
            launch.groups,
            program.interface.workgroup_size,
        );
        batch.dispatch(&dispatch.arguments(&arguments).buffers(&accesses))?;
    }
    Ok(batch)
}
