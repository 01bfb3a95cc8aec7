//! Pointers and access chains, and the bounds that they must stay within.

use std::rc::Rc;

use super::interface::Buffer;
use super::llvm::{
    Atomicity, Descriptor, IntOp, Ordering, Predicate, Scalar, Scope, Shape, Sign, Ty, carrier,
};
use super::types::{Kind, Layout};
use super::{Definition, Instruction, Result, Translator, malformed, require};

#[derive(Clone, Debug)]
pub enum Storage {
    Buffer(Rc<Buffer>),
    PushConstants,
    /// A variable in the code object, which already holds the one value that is ever stored in it.
    Table,
    Shared {
        size: u64,
    },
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
    /// Whether it has moved on from the element that was checked, as for a cooperative matrix.
    pub leaves_its_array: bool,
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
            leaves_its_array: false,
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

    /// Moves on by a 32-bit `index` times `stride` bytes.
    pub fn advance(&mut self, index: Scalar, stride: u64) {
        match index.bits() {
            Some(index) => self.offset = self.offset.saturating_add(index * stride),
            None => self.indices.push((index, stride)),
        }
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
            Storage::Shared { .. } => Some(Scope::Workgroup),
            Storage::PushConstants | Storage::Table | Storage::Private => None,
        }
    }

    pub fn coherence(&self) -> Option<Atomicity> {
        let scope = self
            .scope()
            .filter(|_| self.coherent || self.layout.is_coherent())?;
        Some(Atomicity {
            scope,
            ordering: Ordering::Relaxed,
        })
    }

    /// What the hardware checks a plain access by.
    pub fn descriptor(&self) -> Option<&Descriptor> {
        match &self.storage {
            Storage::Buffer(buffer) if self.coherence().is_none() => buffer.descriptor.as_ref(),
            _ => None,
        }
    }

    pub fn is_aligned_to_words(&self) -> bool {
        let strides = self.indices.iter().map(|&(_, stride)| stride);
        strides.chain([self.offset]).all(|bytes| bytes % 4 == 0)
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
            Kind::Scalar(_) | Kind::Cooperative { .. } => true,
            // Private variables stay scalar, which is how LLVM best keeps them in registers.
            Kind::Vector { component, .. } => {
                self.layout.element()?.1 == component.size
                    && (self.descriptor().is_none() || carrier(ty.size).is_some())
                    && self.coherence().is_none()
                    && !matches!(self.storage, Storage::Private)
            }
            _ => false,
        };
        if is_one_run {
            let (component, count) = (ty.component()?, ty.part_count().max(1));
            let shape = match ty.kind {
                // As one vector, LLVM keeps it in the registers that the matrix cores take.
                Kind::Cooperative { fragment, .. } => fragment.registers,
                _ => Shape {
                    ty: component,
                    count,
                },
            };
            runs.push(Run {
                start: self.clone(),
                shape,
                count,
                align: component.size(),
            });
            return Ok(());
        }
        ty.filled_parts()
            .try_for_each(|index| self.part(index)?.runs(runs))
    }
}

/// Scalars that are moved in one access.
pub struct Run {
    pub start: Pointer,
    pub shape: Shape,
    /// How many are spread over `shape`.
    pub count: u32,
    pub align: u64,
}

impl Run {
    pub fn all_of(pointer: &Pointer) -> Result<Vec<Self>> {
        let mut runs = Vec::new();
        pointer.runs(&mut runs)?;
        Ok(runs)
    }

    pub fn stored(&self) -> Shape {
        Shape {
            ty: self.shape.ty.stored(),
            ..self.shape
        }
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
        if matches!(pointer.storage, Storage::Private) && !pointer.indices.is_empty() {
            self.progress.local_indexings += 1;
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
        pointer.advance(index, stride);
        Ok(Pointer { layout, ..pointer })
    }

    /// The sum of the indices times their strides, counted in `unit`s of bytes.
    fn indexed(&self, pointer: &Pointer, ty: Ty, unit: u64) -> Scalar {
        let ir = self.ir;
        (pointer.indices.iter()).fold(ty.constant(0), |sum, &(index, stride)| {
            let index = ir.resize(index, ty, Sign::Unsigned);
            ir.add(sum, ir.mul(index, ty.constant(stride / unit)))
        })
    }

    /// The offset for a descriptor. It wraps at 32 bits, and so stays checked.
    pub(super) fn byte_offset(&self, pointer: &Pointer) -> Scalar {
        (self.ir).add(
            self.indexed(pointer, Ty::I32, 1),
            Ty::I32.constant(pointer.offset),
        )
    }

    /// The address that `pointer` stands for, and whether `size` bytes may be accessed there.
    pub(super) fn resolve(&self, pointer: &Pointer, size: u64) -> (Scalar, Scalar) {
        let ir = self.ir;
        let indexed = |ty, unit| self.indexed(pointer, ty, unit);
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
            &Storage::Shared { size: all }
                if pointer.leaves_its_array && self.options.bounds_checks =>
            {
                let limit = all.saturating_sub(pointer.offset.saturating_add(size - 1));
                let is_inside =
                    ir.compare(Predicate::Ult, indexed(Ty::I64, 1), Ty::I64.constant(limit));
                let safe = ir.select(is_inside, address(indexed(Ty::I32, 1)), pointer.base);
                (safe, ir.and(pointer.in_range, is_inside))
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
