//! Access chains, loads and stores, and their bounds checks.

use std::rc::Rc;

use rspirv::spirv::{MemoryAccess, Op};

use super::interface::Buffer;
use super::llvm::{Atomicity, IntOp, Ordering, Predicate, Scalar, Scope, Sign, Ty};
use super::types::{Kind, Layout};
use super::{Definition, Instruction, Result, Translator, malformed, require};

#[derive(Clone, Debug)]
pub enum Storage {
    Buffer(Rc<Buffer>),
    PushConstants,
    /// A variable in the code object, which already holds the one value that is ever stored in it.
    Table,
    Shared,
    Private,
}

#[derive(Clone, Debug)]
pub struct Pointer {
    /// The address of the variable.
    base: Scalar,
    pub storage: Storage,
    pub layout: Layout,
    /// The bytes from `base` are `offset` plus each 32-bit index times its stride.
    offset: u64,
    indices: Vec<(Scalar, u64)>,
    /// Whether every index so far was within its array. Always true without bounds checks.
    in_range: Scalar,
    /// Whether accesses must see, and be seen by, other invocations.
    pub coherent: bool,
}

impl Pointer {
    pub fn new(base: Scalar, storage: Storage, layout: Layout) -> Self {
        Self {
            base,
            storage,
            layout,
            offset: 0,
            indices: Vec::new(),
            in_range: Scalar::TRUE,
            coherent: false,
        }
    }

    /// The scalars that say where in its variable this points.
    pub fn operands(&mut self) -> Vec<&mut Scalar> {
        self.indices
            .iter_mut()
            .map(|(index, _)| index)
            .chain([&mut self.in_range])
            .collect()
    }

    fn part(&self, index: u32) -> Result<Self> {
        let (layout, offset) = self.layout.part(index)?;
        Ok(Self {
            layout,
            offset: self.offset.saturating_add(offset),
            ..self.clone()
        })
    }

    /// The widest group of invocations that can see this memory.
    pub fn scope(&self) -> Option<Scope> {
        match self.storage {
            Storage::Buffer(_) => Some(Scope::Agent),
            Storage::Shared => Some(Scope::Workgroup),
            Storage::PushConstants | Storage::Table | Storage::Private => None,
        }
    }

    fn coherence(&self) -> Option<Atomicity> {
        let scope = self
            .scope()
            .filter(|_| self.coherent || self.layout.is_coherent())?;
        Some(Atomicity {
            scope,
            ordering: Ordering::Relaxed,
        })
    }

    pub fn note_read(&self) {
        if let Storage::Buffer(buffer) = &self.storage {
            buffer.is_read.set(true);
        }
    }

    pub fn note_write(&self) -> Result<()> {
        if let Storage::Buffer(buffer) = &self.storage {
            buffer.is_written.set(true);
        }
        require(
            !matches!(self.storage, Storage::PushConstants),
            "a push constant is written",
        )
    }

    /// Cuts what is pointed to into the runs of scalars that are each moved in one access.
    fn runs(&self, runs: &mut Vec<Run>) -> Result<()> {
        let ty = &self.layout.ty;
        ty.check_fits_a_value()?;
        let is_one_run = match &ty.kind {
            Kind::Scalar(_) => true,
            // Private variables stay scalar, which is how LLVM best keeps them in registers.
            Kind::Vector { component, .. } => {
                self.layout.element()?.1 == component.size
                    && self.coherence().is_none()
                    && !matches!(self.storage, Storage::Private)
            }
            _ => false,
        };
        if is_one_run {
            runs.push(Run {
                start: self.clone(),
                ty: ty.component()?,
                count: ty.part_count().max(1),
            });
            return Ok(());
        }
        ty.filled_parts()
            .try_for_each(|index| self.part(index)?.runs(runs))
    }
}

struct Run {
    start: Pointer,
    ty: Ty,
    count: u32,
}

impl Run {
    fn all_of(pointer: &Pointer) -> Result<Vec<Self>> {
        let mut runs = Vec::new();
        pointer.runs(&mut runs)?;
        Ok(runs)
    }

    fn size(&self) -> u64 {
        self.ty.size() * u64::from(self.count)
    }
}

impl Translator<'_> {
    pub(super) fn access_chain(&mut self, chain: &Instruction<'_>) -> Result<()> {
        self.ty(chain.result_type)?;
        let mut pointer = self.pointer(chain.word(0)?)?;
        for &index in chain.rest(1) {
            pointer = match pointer.layout.ty.kind {
                Kind::Struct { .. } => pointer.part(self.constant(index)?)?,
                _ => self.element(pointer, self.scalar(index)?)?,
            };
        }
        self.definitions
            .insert(chain.result, Definition::Pointer(pointer));
        Ok(())
    }

    fn element(&self, mut pointer: Pointer, index: Scalar) -> Result<Pointer> {
        let (ir, checked) = (self.ir, self.options.bounds_checks);
        let (layout, stride) = pointer.layout.element()?;
        // Saturated, so that a 64-bit index cannot wrap into range.
        let narrow = if index.ty == Ty::I64 {
            ir.int(IntOp::UMin, index, Ty::I64.constant(u32::MAX.into()))
        } else {
            index
        };
        let mut index = ir.resize(narrow, Ty::I32, Sign::Unsigned);
        if pointer.layout.ty.is_runtime_array() {
            require(
                matches!(pointer.storage, Storage::Buffer(_)),
                "a run-time array is outside a buffer",
            )?;
        } else if !matches!(pointer.storage, Storage::Buffer(_)) {
            let last = Scalar::u32(pointer.layout.ty.part_count() - 1);
            if checked {
                pointer.in_range =
                    ir.and(pointer.in_range, ir.compare(Predicate::Ule, index, last));
            }
            // A private array lives in registers, where a stray index would change other variables.
            if checked || matches!(pointer.storage, Storage::Private) {
                index = ir.int(IntOp::UMin, index, last);
            }
        }
        match index.bits() {
            Some(index) => pointer.offset = pointer.offset.saturating_add(index * stride),
            None => pointer.indices.push((index, stride)),
        }
        Ok(Pointer { layout, ..pointer })
    }

    /// The address that `pointer` stands for, and whether `size` bytes may be accessed there.
    pub(super) fn resolve(&self, pointer: &Pointer, size: u64) -> (Scalar, Scalar) {
        let ir = self.ir;
        // The sum of the indices times their strides, counted in `unit`s of bytes.
        let indexed = |ty: Ty, unit| {
            pointer
                .indices
                .iter()
                .fold(ty.constant(0), |sum, &(index, stride)| {
                    ir.add(
                        sum,
                        ir.mul(
                            ir.resize(index, ty, Sign::Unsigned),
                            ty.constant(stride / unit),
                        ),
                    )
                })
        };
        // The constant part is added last, where it can go into the instruction.
        let address = |indexed: Scalar| {
            ir.offset(
                ir.offset(pointer.base, indexed, 1),
                indexed.ty.constant(pointer.offset),
                1,
            )
        };
        match &pointer.storage {
            // The hardware adds a 32-bit offset to a base for free, but a check must see it overflow.
            Storage::Buffer(_) if !self.options.bounds_checks => (
                address(ir.resize(indexed(Ty::I32, 1), Ty::I64, Sign::Unsigned)),
                Scalar::TRUE,
            ),
            Storage::Buffer(buffer) => {
                let (indexed, last_byte) =
                    (indexed(Ty::I64, 1), pointer.offset.saturating_add(size - 1));
                let limit = ir.saturating_sub(buffer.length, Ty::I64.constant(last_byte));
                (address(indexed), ir.compare(Predicate::Ult, indexed, limit))
            }
            // LLVM keeps an array in registers only if each access has one index, of elements.
            Storage::Private => {
                let index = ir.add(
                    indexed(Ty::I32, size),
                    Ty::I32.constant(pointer.offset / size),
                );
                // Unless frozen, a sum is split back into two indices.
                let index = if pointer.indices.len() > 1 {
                    ir.freeze(index)
                } else {
                    index
                };
                (ir.offset(pointer.base, index, size), pointer.in_range)
            }
            _ => (address(indexed(Ty::I32, 1)), pointer.in_range),
        }
    }

    /// The bytes from the start of a buffer, taking an index of 2³¹ or more for a negative one.
    pub(super) fn signed_offset(&self, pointer: &Pointer) -> Scalar {
        let ir = self.ir;
        let term = |&(index, stride)| {
            ir.mul(
                ir.resize(index, Ty::I64, Sign::Signed),
                Ty::I64.constant(stride),
            )
        };
        let terms = pointer.indices.iter().map(term);
        terms.fold(Ty::I64.constant(pointer.offset), |sum, term| {
            ir.add(sum, term)
        })
    }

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
    fn accessed(
        &self,
        instruction: &Instruction<'_>,
        operand: usize,
        flags_at: usize,
    ) -> Result<Pointer> {
        let mut pointer = self.pointer(instruction.word(operand)?)?;
        let flags = MemoryAccess::from_bits_truncate(instruction.word(flags_at).unwrap_or(0));
        pointer.coherent |= flags.intersects(
            MemoryAccess::VOLATILE
                | MemoryAccess::MAKE_POINTER_AVAILABLE
                | MemoryAccess::MAKE_POINTER_VISIBLE,
        );
        Ok(pointer)
    }

    fn load(&self, pointer: &Pointer) -> Result<Vec<Scalar>> {
        pointer.note_read();
        Ok(Run::all_of(pointer)?
            .iter()
            .flat_map(|run| self.load_run(run))
            .collect())
    }

    fn load_run(&self, run: &Run) -> Vec<Scalar> {
        let (ir, stored) = (self.ir, run.ty.stored());
        let (address, allowed) = self.resolve(&run.start, run.size());
        self.audit(&run.start, allowed, false);
        let load = || match self.coherence(&run.start) {
            Some(atomicity) => vec![ir.atomic_load(address, stored, atomicity)],
            None => ir.load(address, stored, run.count),
        };
        let values = match run.start.storage {
            Storage::Buffer(_) => ir.guarded(allowed, load),
            // The index was clamped, so the load is safe and needs no branch.
            _ => load()
                .into_iter()
                .map(|value| ir.select(allowed, value, stored.constant(0)))
                .collect(),
        };
        let settle = |mut value| {
            if let Storage::Shared = run.start.storage {
                // Shared memory that was never written is poison to LLVM.
                value = ir.freeze(value);
            }
            if run.ty == Ty::BOOL {
                ir.is_nonzero(value)
            } else {
                value
            }
        };
        values.into_iter().map(settle).collect()
    }

    pub(super) fn store(&self, pointer: &Pointer, mut scalars: &[Scalar]) -> Result<()> {
        let ir = self.ir;
        pointer.note_write()?;
        let fits = scalars
            .iter()
            .map(|scalar| scalar.ty)
            .eq(pointer.layout.ty.scalars()?);
        require(fits, "a value is stored through a pointer to another type")?;
        if let Storage::Table = pointer.storage {
            return Ok(());
        }
        for run in Run::all_of(pointer)? {
            let (values, rest) = scalars.split_at(run.count as usize);
            scalars = rest;
            let values: Vec<_> = values.iter().map(|&value| self.as_stored(value)).collect();
            let (address, allowed) = self.resolve(&run.start, run.size());
            self.audit(&run.start, allowed, true);
            ir.guarded(allowed, || {
                match self.coherence(&run.start) {
                    Some(atomicity) => ir.atomic_store(address, values[0], atomicity),
                    None => ir.store(address, run.ty.stored(), &values),
                }
                Vec::new()
            });
        }
        Ok(())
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

    /// `OpArrayLength`: how many whole elements the rest of the buffer holds.
    pub(super) fn array_length(&self, instruction: &Instruction<'_>) -> Result<Scalar> {
        let array = self
            .pointer(instruction.word(0)?)?
            .part(instruction.word(1)?)?;
        let Storage::Buffer(buffer) = &array.storage else {
            return Err(malformed("OpArrayLength is applied outside a buffer"));
        };
        let (ir, (_, stride)) = (self.ir, array.layout.element()?);
        let bytes = ir.resize(
            ir.saturating_sub(buffer.length, Ty::I64.constant(array.offset)),
            Ty::I32,
            Sign::Unsigned,
        );
        let length = ir.int(IntOp::UDiv, bytes, Ty::I32.constant(stride));
        Ok(ir.resize(length, self.result_component(instruction)?, Sign::Unsigned))
    }
}
