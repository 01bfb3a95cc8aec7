//! Barriers and atomic operations.

use rspirv::spirv::{self, MemorySemantics, Op};

use super::llvm::{Atomicity, Ordering, Rmw, Scalar, Scope, Ty};
use super::types::Kind;
use super::{Id, Instruction, Result, Translator, malformed, unsupported};

pub fn is_atomic(op: Op) -> bool {
    matches!(op, Op::AtomicLoad | Op::AtomicCompareExchange) || update(op).is_some()
}

fn update(op: Op) -> Option<Rmw> {
    Some(match op {
        Op::AtomicExchange => Rmw::Xchg,
        Op::AtomicIAdd | Op::AtomicIIncrement => Rmw::Add,
        Op::AtomicISub | Op::AtomicIDecrement => Rmw::Sub,
        Op::AtomicAnd => Rmw::And,
        Op::AtomicOr => Rmw::Or,
        Op::AtomicXor => Rmw::Xor,
        Op::AtomicSMin => Rmw::Min,
        Op::AtomicSMax => Rmw::Max,
        Op::AtomicUMin => Rmw::UMin,
        Op::AtomicUMax => Rmw::UMax,
        Op::AtomicFAddEXT => Rmw::FAdd,
        Op::AtomicFMinEXT => Rmw::FMin,
        Op::AtomicFMaxEXT => Rmw::FMax,
        _ => return None,
    })
}

fn ordering(semantics: MemorySemantics) -> Ordering {
    let both = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::SEQUENTIALLY_CONSISTENT;
    match [MemorySemantics::ACQUIRE, MemorySemantics::RELEASE]
        .map(|half| semantics.intersects(half | both))
    {
        [false, false] => Ordering::Relaxed,
        [true, false] => Ordering::Acquire,
        [false, true] => Ordering::Release,
        [true, true] => Ordering::AcquireRelease,
    }
}

/// The target of an atomic operation.
struct Location {
    address: Scalar,
    allowed: Scalar,
    ty: Ty,
    atomicity: Atomicity,
}

impl Translator<'_> {
    pub(super) fn scope(&self, id: Id) -> Result<Scope> {
        match spirv::Scope::from_u32(self.constant(id)?) {
            Some(spirv::Scope::Invocation | spirv::Scope::Subgroup) => Ok(Scope::Wavefront),
            Some(spirv::Scope::Workgroup) => Ok(Scope::Workgroup),
            Some(spirv::Scope::Device | spirv::Scope::QueueFamily) => Ok(Scope::Agent),
            _ => Err(unsupported("scopes wider than a device")),
        }
    }

    fn semantics(&self, id: Id) -> Result<MemorySemantics> {
        self.constant(id).map(MemorySemantics::from_bits_truncate)
    }

    pub(super) fn barrier(&self, barrier: &Instruction<'_>) -> Result<()> {
        self.interface.communicates.set(true);
        let waits = barrier.op == Op::ControlBarrier;
        let semantics = self.semantics(barrier.word(usize::from(waits) + 1)?)?;
        let shared_only = !semantics.contains(MemorySemantics::UNIFORM_MEMORY);
        let mut scope = self.scope(barrier.word(waits.into())?)?;
        if shared_only {
            scope = scope.min(Scope::Workgroup);
        }
        // A wave sees its own accesses in order. LLVM leaves out the barrier itself, but not the waits.
        let is_alone = self.wave().count() == 1;
        let fence = |scope, ordering| {
            let scope = if is_alone && scope == Scope::Workgroup {
                Scope::Wavefront
            } else {
                scope
            };
            self.ir.fence(Atomicity { scope, ordering }, shared_only)
        };
        if !waits {
            fence(scope, Ordering::AcquireRelease);
            return Ok(());
        }
        let waiting = self.scope(barrier.word(0)?)?;
        let instruction = match waiting {
            Scope::Wavefront => "amdgcn.wave.barrier",
            Scope::Workgroup => "amdgcn.s.barrier",
            Scope::Agent => return Err(unsupported("barriers across work-groups")),
        };
        // Older compilers give `barrier()` no memory semantics and still expect them.
        fence(scope.max(waiting), Ordering::Release);
        self.ir.call_void(instruction);
        fence(scope.max(waiting), Ordering::Acquire);
        Ok(())
    }

    fn location(&self, atomic: &Instruction<'_>) -> Result<Location> {
        let pointer = self.pointer(atomic.word(0)?)?;
        let widest = pointer
            .scope()
            .ok_or_else(|| unsupported("atomics outside buffers and shared memory"))?;
        let ty = match pointer.layout.ty.kind {
            Kind::Scalar(Ty::BOOL) => return Err(malformed("an atomic operation is on a Boolean")),
            Kind::Scalar(ty) => ty,
            _ => return Err(unsupported("atomics on vectors")),
        };
        self.interface.communicates.set(true);
        pointer.note_read();
        pointer.note_write()?;
        let (address, allowed) = self.resolve(&pointer, ty.size());
        self.audit(&pointer, allowed, atomic.op != Op::AtomicLoad);
        let scope = self.scope(atomic.word(1)?)?;
        let atomicity = match ordering(self.semantics(atomic.word(2)?)?) {
            Ordering::Relaxed => Atomicity {
                scope: scope.min(widest),
                ordering: Ordering::Relaxed,
            },
            ordering => Atomicity { scope, ordering },
        };
        Ok(Location {
            address,
            allowed,
            ty,
            atomicity,
        })
    }

    fn atomic_operand(&self, atomic: &Instruction<'_>, index: usize, ty: Ty) -> Result<Scalar> {
        self.scalar(atomic.word(index)?)
            .inspect(|value| self.ir.expect(value.ty == ty))
    }

    pub(super) fn atomic_store(&self, store: &Instruction<'_>) -> Result<()> {
        let Location {
            address,
            allowed,
            ty,
            atomicity,
        } = self.location(store)?;
        let value = self.atomic_operand(store, 3, ty)?;
        self.ir.either(
            allowed,
            || self.ir.atomic_store(address, value, atomicity),
            || (),
        );
        Ok(())
    }

    pub(super) fn atomic(&self, atomic: &Instruction<'_>) -> Result<Vec<Scalar>> {
        let ir = self.ir;
        let Location {
            address,
            allowed,
            ty,
            atomicity,
        } = self.location(atomic)?;
        let operand = |index| self.atomic_operand(atomic, index, ty);
        Ok(match update(atomic.op) {
            Some(op) => {
                let by_one = matches!(atomic.op, Op::AtomicIIncrement | Op::AtomicIDecrement);
                let value = if by_one { ty.constant(1) } else { operand(3)? };
                ir.guarded(allowed, || {
                    vec![ir.atomic_update(op, address, value, atomicity)]
                })
            }
            None if atomic.op == Op::AtomicLoad => {
                ir.guarded(allowed, || vec![ir.atomic_load(address, ty, atomicity)])
            }
            None => {
                let (new, expected) = (operand(4)?, operand(5)?);
                ir.guarded(allowed, || {
                    vec![ir.compare_exchange(address, expected, new, atomicity)]
                })
            }
        })
    }
}
