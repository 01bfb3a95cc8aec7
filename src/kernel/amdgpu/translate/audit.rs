//! Has a kernel note each access that its bounds checks stop, and where its instructions come from.

use rspirv::spirv::{Capability, Op};

use super::llvm::{Atomicity, Ordering, Rmw, Scalar, Scope, Ty};
use super::memory::{Pointer, Storage};
use super::{Instruction, Translator};
use crate::kernel::amdgpu::Origin;
use crate::kernel::amdgpu::strays::{RECORD_BYTES, Region, Site};

impl Translator<'_> {
    /// Gives what is written next the line of `instruction`, and the variable that it accesses.
    pub(super) fn note_origin(&mut self, instruction: &Instruction<'_>) {
        self.line = self.module.line_of(instruction);
        // Whatever accesses memory has its pointer first.
        let pointer = instruction
            .operands
            .first()
            .filter(|&&id| self.pointer(id).is_ok());
        let root = pointer.map(|id| *self.roots.get(id).unwrap_or(id));
        if let (Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject, Some(root)) =
            (instruction.op, root)
        {
            self.roots.insert(instruction.result, root);
        }
        let name = root.map(|id| self.module.string(id));
        self.ir.locate(self.origins.number(Origin {
            line: self.line.clone(),
            variable: name.filter(|it| !it.is_empty()).map(str::to_owned),
        }));
    }

    /// Notes an access through `pointer` in the report, if there is one, unless it is `allowed`.
    pub(super) fn audit(&self, pointer: &Pointer, allowed: Scalar, writes: bool) {
        // The sites must be the same on every chip, though the length of a cooperative matrix is not.
        let has_matrices = (self.module.capabilities).contains(&Capability::CooperativeMatrixKHR);
        let is_site =
            allowed != Scalar::TRUE || has_matrices && matches!(pointer.storage, Storage::Private);
        let Some(report) = self.interface.report.filter(|_| is_site) else {
            return;
        };
        let place = match &pointer.storage {
            Storage::Buffer(buffer) => Region::Binding(buffer.number),
            Storage::Shared { .. } => Region::SharedArray,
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
        if allowed == Scalar::TRUE {
            return;
        }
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
