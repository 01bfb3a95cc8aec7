//! Loads and stores.
//!
//! With bounds checks, a plain access to a buffer goes through a descriptor, and the hardware checks
//! it. Every other access is guarded by a comparison, as is each one of an audited kernel.

use rspirv::spirv::{MemoryAccess, Op};

use super::llvm::{Atomicity, Packed, Scalar, Shape, Sign, Ty, carrier};
use super::memory::{Pointer, Run, Storage};
use super::{Instruction, Result, Translator, require};

impl Translator<'_> {
    /// `OpLoad`.
    pub(super) fn read(&self, load: &Instruction<'_>) -> Result<Vec<Scalar>> {
        self.load(&self.accessed(load, 0, 1)?)
    }

    /// `OpStore` and `OpCopyMemory`.
    pub(super) fn write(&self, instruction: &Instruction<'_>) -> Result<()> {
        let target = self.accessed(instruction, 0, 2)?;
        match instruction.op {
            Op::CopyMemory => self.store(&target, &self.load(&self.accessed(instruction, 1, 2)?)?),
            _ => self.store(&target, self.operand(instruction, 1)?),
        }
    }

    /// A pointer operand, made coherent if the instruction's memory operands ask for that.
    pub(super) fn accessed(
        &self,
        instruction: &Instruction<'_>,
        operand: usize,
        flags_at: usize,
    ) -> Result<Pointer> {
        let mut pointer = self.pointer(instruction.word(operand)?)?;
        let flags = MemoryAccess::from_bits_truncate(instruction.word(flags_at).unwrap_or(0));
        let publishes = MemoryAccess::MAKE_POINTER_AVAILABLE | MemoryAccess::MAKE_POINTER_VISIBLE;
        // No cache stands before shared memory, whose every access glslang may mark so.
        pointer.coherent |= flags.contains(MemoryAccess::VOLATILE)
            || flags.intersects(publishes) && matches!(pointer.storage, Storage::Buffer(_));
        Ok(pointer)
    }

    fn load(&self, pointer: &Pointer) -> Result<Vec<Scalar>> {
        Ok(self.load_runs(&Run::all_of(pointer)?))
    }

    pub(super) fn load_runs(&self, runs: &[Run]) -> Vec<Scalar> {
        let load = |run: &Run| {
            run.start.note_read();
            let values = match self.load_by_descriptor(run) {
                Some(packed) => self.ir.unpack(run.stored(), &packed, run.count),
                None => self.load_by_address(run),
            };
            let is_boolean = run.shape.ty == Ty::BOOL;
            (values.into_iter()).map(move |value| {
                if is_boolean {
                    self.ir.is_nonzero(value)
                } else {
                    value
                }
            })
        };
        runs.iter().flat_map(load).collect()
    }

    fn load_by_descriptor(&self, run: &Run) -> Option<Packed> {
        let (ir, descriptor) = (self.ir, run.start.descriptor()?);
        let (carrier, offset) = (carrier(run.shape.size())?, self.byte_offset(&run.start));
        let is_aligned = run.start.is_aligned_to_words();
        Some(ir.recast(
            &ir.buffer_load(descriptor, offset, carrier, is_aligned),
            run.stored(),
        ))
    }

    fn load_by_address(&self, run: &Run) -> Vec<Scalar> {
        let (ir, shape) = (self.ir, run.stored());
        let (address, allowed) = self.resolve(&run.start, shape.size());
        self.audit(&run.start, allowed, false);
        let load = || match self.coherence(&run.start) {
            Some(atomicity) => ir.atomic_load(address, shape.ty, atomicity).into(),
            None => ir.load(address, shape, run.align),
        };
        let packed = match run.start.storage {
            Storage::Buffer(_) => {
                return ir.guarded(allowed, || ir.unpack(shape, &load(), run.count));
            }
            // Shared memory that was never written is poison to LLVM.
            Storage::Shared { .. } => ir.freeze_packed(&load()),
            _ => load(),
        };
        // The index was clamped, so the load was safe and needed no branch.
        ir.unpack(shape, &ir.zero_unless(allowed, packed), run.count)
    }

    pub(super) fn store(&self, pointer: &Pointer, scalars: &[Scalar]) -> Result<()> {
        pointer.note_write()?;
        let fits = (scalars.iter().map(|scalar| scalar.ty)).eq(pointer.layout.ty.scalars()?);
        require(fits, "a value is stored through a pointer to another type")?;
        if !matches!(pointer.storage, Storage::Table) {
            self.store_runs(&Run::all_of(pointer)?, scalars);
        }
        Ok(())
    }

    pub(super) fn store_runs(&self, runs: &[Run], mut scalars: &[Scalar]) {
        for run in runs {
            let (values, rest) = scalars.split_at(run.count as usize);
            scalars = rest;
            let values = Vec::from_iter(values.iter().map(|&value| self.as_stored(value)));
            self.store_run(&run.start, run.stored(), &values, run.align);
        }
    }

    fn store_run(&self, start: &Pointer, shape: Shape, values: &[Scalar], align: u64) {
        let ir = self.ir;
        if let Some((descriptor, carrier)) = start.descriptor().zip(carrier(shape.size())) {
            let data = ir.recast(&ir.pack(shape, values), carrier);
            return ir.buffer_store(descriptor, self.byte_offset(start), carrier, data);
        }
        let (address, allowed) = self.resolve(start, shape.size());
        self.audit(start, allowed, true);
        ir.guarded(allowed, || {
            match self.coherence(start) {
                Some(atomicity) => ir.atomic_store(address, values[0], atomicity),
                None => ir.store(address, &ir.pack(shape, values), align),
            }
            Vec::new()
        });
    }

    pub(super) fn as_stored(&self, value: Scalar) -> Scalar {
        if value.ty == Ty::BOOL {
            self.ir.resize(value, value.ty.stored(), Sign::Unsigned)
        } else {
            value
        }
    }

    fn coherence(&self, pointer: &Pointer) -> Option<Atomicity> {
        pointer
            .coherence()
            .inspect(|_| self.interface.communicates.set(true))
    }
}
