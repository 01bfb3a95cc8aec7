//! Has a kernel note each access that its bounds checks stop.

use super::Translator;
use super::llvm::{Atomicity, Ordering, Rmw, Scalar, Scope, Ty};
use super::memory::{Pointer, Storage};
use crate::kernel::amdgpu::strays::{RECORD_BYTES, Region, Site};

impl Translator<'_> {
    /// Notes an access through `pointer` in the report, if there is one, unless it is `allowed`.
    pub(super) fn audit(&self, pointer: &Pointer, allowed: Scalar, writes: bool) {
        let Some(report) = self.interface.report.filter(|_| allowed != Scalar::TRUE) else {
            return;
        };
        let place = match &pointer.storage {
            Storage::Buffer(buffer) => Region::Binding(buffer.number),
            Storage::Shared => Region::SharedArray,
            Storage::PushConstants => Region::PushConstants,
            Storage::Table | Storage::Private => Region::LocalArray,
        };
        let site = Site {
            place,
            writes,
            line: self.line.clone(),
        };
        let mut sites = self.sites.borrow_mut();
        let index = sites
            .iter()
            .position(|known| *known == site)
            .unwrap_or_else(|| {
                sites.push(site);
                sites.len() - 1
            });
        let ir = self.ir;
        let update = |field: u64, op, value| {
            let offset = Ty::I64.constant((index * RECORD_BYTES) as u64 + 8 * field);
            let atomicity = Atomicity {
                scope: Scope::Agent,
                ordering: Ordering::Relaxed,
            };
            ir.atomic_update(op, ir.offset(report, offset, 1), value, atomicity);
        };
        ir.either(
            allowed,
            || (),
            || {
                update(0, Rmw::Add, Ty::I64.constant(1));
                // Inverted, so that a record of zeros needs no first value.
                update(1, Rmw::UMax, ir.not(self.signed_offset(pointer)));
            },
        );
    }
}
