//! Variables, loads, stores, atomics and fences.

use std::fmt::{self, Display};

use super::{
    AddressSpace, Builder, EMPTY_NODE, Packed, SHARED_FENCE_NODE, Scalar, Shape, Ty, join, keyword,
};

/// A mutable scalar, which LLVM turns into registers and phis.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub ty: Ty,
    address: Scalar,
}

/// The invocations that an atomic operation or a fence synchronises with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Wavefront,
    Workgroup,
    Agent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
}

impl Display for Ordering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Relaxed => "monotonic",
            Self::Acquire => "acquire",
            Self::Release => "release",
            Self::AcquireRelease => "acq_rel",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Atomicity {
    pub scope: Scope,
    pub ordering: Ordering,
}

impl Atomicity {
    /// Keeps only the `half` of the ordering that a load or a store can have.
    fn only(self, half: Ordering) -> Self {
        let ordering = if self.ordering == Ordering::Relaxed {
            Ordering::Relaxed
        } else {
            half
        };
        Self { ordering, ..self }
    }
}

impl Display for Atomicity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            r#"syncscope("{}") {}"#,
            keyword(self.scope),
            self.ordering
        )
    }
}

/// Named after the operations of `atomicrmw`.
#[derive(Clone, Copy, Debug)]
pub enum Rmw {
    Xchg,
    Add,
    Sub,
    And,
    Or,
    Xor,
    Min,
    Max,
    UMin,
    UMax,
    FAdd,
    FMin,
    FMax,
}

/// Variables are aligned for the widest load, that of four words.
const VARIABLE_ALIGNMENT: u32 = 16;

impl Builder {
    fn alloca(&self, ty: impl Display) -> Scalar {
        let address = self.register(Ty::Pointer(AddressSpace::Private));
        let line = format!(
            "  {} = alloca {ty}, align {VARIABLE_ALIGNMENT}, addrspace(5)",
            address.name()
        );
        self.allocas.borrow_mut().push(line);
        address
    }

    pub fn slot(&self, ty: Ty) -> Slot {
        Slot {
            ty,
            address: self.alloca(ty),
        }
    }

    pub fn slot_with(&self, value: Scalar) -> Slot {
        let slot = self.slot(value.ty);
        self.set(slot, value);
        slot
    }

    pub fn get(&self, slot: Slot) -> Scalar {
        self.assign(slot.ty, format_args!("load {}, {}", slot.ty, slot.address))
    }

    pub fn set(&self, slot: Slot, value: Scalar) {
        self.expect(slot.ty == value.ty);
        self.emit(format_args!("store {value}, {}", slot.address));
    }

    /// An array for each invocation, zeroed here.
    pub fn private_array(&self, element: Ty, length: u64) -> Scalar {
        let address = self.alloca(format_args!("[{length} x {element}]"));
        let arguments = [
            address,
            Ty::Int(8).constant(0),
            Ty::I32.constant(length * element.size()),
            Scalar::FALSE,
        ];
        self.emit(self.call_text("void", "memset.p5.i32", &arguments));
        address
    }

    pub fn shared_bytes(&self, size: u64) -> Scalar {
        self.global(
            AddressSpace::Shared,
            format_args!("global [{size} x i8] poison"),
        )
    }

    /// Read-only data in the code object.
    pub fn table(&self, bytes: &[u8]) -> Scalar {
        let contents = join(bytes.iter().map(|byte| format!("i8 {byte}")));
        self.global(
            AddressSpace::Constant,
            format_args!("constant [{} x i8] [{contents}]", bytes.len()),
        )
    }

    fn global(&self, space: AddressSpace, contents: impl Display) -> Scalar {
        let address = Scalar::global(space, self.number());
        let (name, space) = (address.name(), space as u32);
        let definition =
            format!("{name} = internal addrspace({space}) {contents}, align {VARIABLE_ALIGNMENT}");
        self.definitions.borrow_mut().insert(definition);
        address
    }

    /// The address `index * stride` bytes after `base`.
    pub fn offset(&self, base: Scalar, index: Scalar, stride: u64) -> Scalar {
        if index.bits() == Some(0) {
            return base;
        }
        self.assign(
            base.ty,
            format_args!("getelementptr [{stride} x i8], {base}, {index}"),
        )
    }

    pub fn load(&self, address: Scalar, shape: Shape, align: u64) -> Packed {
        self.assign_packed(
            shape,
            format_args!("load {shape}, {address}, align {align}"),
        )
    }

    pub fn store(&self, address: Scalar, value: &Packed, align: u64) {
        self.emit(format_args!("store {value}, {address}, align {align}"));
    }

    /// Volatile, so that a loop which waits for another invocation keeps looking.
    pub fn atomic_load(&self, address: Scalar, ty: Ty, atomicity: Atomicity) -> Scalar {
        let atomicity = atomicity.only(Ordering::Acquire);
        self.assign(
            ty,
            format_args!(
                "load atomic volatile {ty}, {address} {atomicity}, align {}",
                ty.size()
            ),
        )
    }

    pub fn atomic_store(&self, address: Scalar, value: Scalar, atomicity: Atomicity) {
        let atomicity = atomicity.only(Ordering::Release);
        self.emit(format_args!(
            "store atomic {value}, {address} {atomicity}, align {}",
            value.ty.size()
        ));
    }

    /// Gives the value from before the update.
    pub fn atomic_update(
        &self,
        op: Rmw,
        address: Scalar,
        value: Scalar,
        atomicity: Atomicity,
    ) -> Scalar {
        self.expect(match op {
            Rmw::Xchg => true,
            Rmw::FAdd | Rmw::FMin | Rmw::FMax => value.ty.is_float(),
            _ => value.ty.is_int(),
        });
        // Only this GPU touches a buffer during a dispatch. Unless told so, LLVM uses a loop of
        // compare-and-swap for the operations that PCIe lacks.
        let local = format!(
            "!amdgpu.no.fine.grained.memory !{EMPTY_NODE}, !amdgpu.no.remote.memory !{EMPTY_NODE}"
        );
        self.assign(
            value.ty,
            format_args!(
                "atomicrmw {} {address}, {value} {atomicity}, {local}",
                keyword(op)
            ),
        )
    }

    /// Gives the value from before the exchange.
    pub fn compare_exchange(
        &self,
        address: Scalar,
        expected: Scalar,
        new: Scalar,
        atomicity: Atomicity,
    ) -> Scalar {
        self.expect(new.ty.is_int() && new.ty == expected.ty);
        let failure = atomicity.only(Ordering::Acquire).ordering;
        let pair = self.assign_aggregate(format_args!(
            "cmpxchg {address}, {expected}, {new} {atomicity} {failure}"
        ));
        self.assign(
            new.ty,
            format_args!("extractvalue {{ {}, i1 }} {pair}, 0", new.ty),
        )
    }

    /// A fence that is `shared_only` need not wait for loads from buffers that are in flight.
    pub fn fence(&self, atomicity: Atomicity, shared_only: bool) {
        match shared_only {
            true => self.emit(format_args!(
                "fence {atomicity}, !mmra !{SHARED_FENCE_NODE}"
            )),
            false => self.emit(format_args!("fence {atomicity}")),
        }
    }
}
