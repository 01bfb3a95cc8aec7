//! Writes one kernel as textual LLVM IR.
//!
//! Everything is a scalar: the GPU has no vector arithmetic within a lane, and LLVM packs 16-bit
//! pairs by itself. No operation here yields poison or undefined behaviour, whatever its operands.
//! Integer operations on constants are folded, which is how specialization constants are evaluated.

mod buffer;
mod float;
mod integer;
mod memory;
mod scalar;
mod vector;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::{self, Display};

pub use buffer::{Descriptor, carrier};
pub use float::{Float, FloatPredicate};
pub use integer::{IntOp, Predicate, Sign};
pub use memory::{Atomicity, Ordering, Rmw, Scope, Slot};
pub use scalar::{AddressSpace, Scalar, Ty};
pub use vector::{Packed, Shape};

use super::ENTRY;

#[derive(Clone, Copy, Debug)]
pub struct Label(u32);

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "label %b{}", self.0)
    }
}

/// What a shader asks of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unroll {
    Fully,
    /// As far as a limit on the size of the code allows.
    IfSmall,
    Never,
}

/// What is known about a kernel only once all of it has been written.
pub struct Signature {
    pub parameters: Vec<String>,
    pub group_size: [u32; 3],
    /// Whether waves have 64 lanes on a chip whose default is 32.
    pub wide_waves: bool,
    /// Whether the fences that are asked to order shared memory may leave buffers unordered.
    pub narrow_fences: bool,
}

/// Metadata nodes of every module. Those of loops are numbered after them.
const EMPTY_NODE: u32 = 0;
const GROUP_SIZE_NODE: u32 = 1;
const SHARED_FENCE_NODE: u32 = 2;
const FIRST_FREE_NUMBER: u32 = 3;
/// Only a kernel with a line table has these.
const SUBPROGRAM_NODE: u32 = i32::MAX as u32;
const UNIT_NODE: u32 = SUBPROGRAM_NODE - 1;
const VERSION_NODE: u32 = SUBPROGRAM_NODE - 2;

/// Methods take `&self` so that calls nest as expressions do.
#[derive(Default)]
pub struct Builder {
    /// Globals, declarations of intrinsics and loop metadata.
    definitions: RefCell<BTreeSet<String>>,
    allocas: RefCell<Vec<String>>,
    body: RefCell<Vec<String>>,
    numbers_used: Cell<u32>,
    exact: Cell<bool>,
    ill_typed: Cell<bool>,
    /// A line and a column for the line table, if the kernel is to have one.
    location: Cell<Option<(usize, usize)>>,
}

impl Builder {
    /// Whether an operation has been given operands of the wrong types. The text is then useless.
    pub fn is_ill_typed(&self) -> bool {
        self.ill_typed.get()
    }

    pub fn line_count(&self) -> usize {
        self.body.borrow().len() + self.allocas.borrow().len()
    }

    pub fn expect(&self, well_typed: bool) {
        self.ill_typed.set(self.ill_typed.get() || !well_typed);
    }

    fn number(&self) -> u32 {
        FIRST_FREE_NUMBER + self.numbers_used.replace(self.numbers_used.get() + 1)
    }

    /// A register that nothing defines yet, such as a parameter.
    pub fn register(&self, ty: Ty) -> Scalar {
        Scalar::register(ty, self.number())
    }

    fn emit(&self, instruction: impl Display) {
        let mut text = format!("  {instruction}");
        if let Some((line, column)) = self.location.get().filter(|_| may_touch_memory(&text)) {
            text += &format!(
                ", !dbg !DILocation(line: {line}, column: {column}, scope: !{SUBPROGRAM_NODE})"
            );
        }
        self.body.borrow_mut().push(text);
    }

    /// Sets the line and the column of the accesses and the barriers that follow.
    pub fn locate(&self, location: (usize, usize)) {
        self.location.set(Some(location));
    }

    fn assign(&self, ty: Ty, instruction: impl Display) -> Scalar {
        let result = self.register(ty);
        self.emit(format_args!("{} = {instruction}", result.name()));
        result
    }

    /// Names a vector or a struct, which a [`Scalar`] cannot stand for.
    fn assign_aggregate(&self, instruction: impl Display) -> String {
        let name = format!("%v{}", self.number());
        self.emit(format_args!("{name} = {instruction}"));
        name
    }

    fn call_text(&self, returns: impl Display, name: &str, arguments: &[Scalar]) -> String {
        let arguments = Vec::from_iter(arguments.iter().copied().map(Packed::from));
        self.packed_call_text(returns, name, &arguments)
    }

    pub fn call(&self, returns: Ty, intrinsic: &str, arguments: &[Scalar]) -> Scalar {
        self.assign(returns, self.call_text(returns, intrinsic, arguments))
    }

    /// Calls an intrinsic that gives a word below `end`.
    pub fn call_below(&self, intrinsic: &str, end: u32) -> Scalar {
        if end == 1 {
            return Scalar::u32(0);
        }
        let call = self.call_text(Ty::I32, intrinsic, &[]);
        self.assign(
            Ty::I32,
            format_args!("{call}, !range !{{i32 0, i32 {end}}}"),
        )
    }

    pub fn call_void(&self, intrinsic: &str) {
        self.emit(self.call_text("void", intrinsic, &[]));
    }

    /// Calls the overload of an intrinsic that takes and returns the type of `first`.
    fn overloaded(&self, intrinsic: &str, first: Scalar, others: &[Scalar]) -> Scalar {
        let name = format!("{intrinsic}.{}", first.ty.suffix());
        self.call(first.ty, &name, &[&[first], others].concat())
    }

    pub fn select(&self, condition: Scalar, yes: Scalar, no: Scalar) -> Scalar {
        self.expect(condition.ty == Ty::BOOL && yes.ty == no.ty);
        match condition.bits() {
            Some(0) => no,
            Some(_) => yes,
            None => self.assign(yes.ty, format_args!("select {condition}, {yes}, {no}")),
        }
    }

    pub fn bitcast(&self, value: Scalar, to: Ty) -> Scalar {
        self.expect(value.ty.width() == to.width());
        match value.bits() {
            _ if value.ty == to => value,
            Some(bits) => to.constant(bits),
            None => self.assign(to, format_args!("bitcast {value} to {to}")),
        }
    }

    /// Whether LLVM knows the value once it has unrolled the loops.
    pub fn is_constant(&self, value: Scalar) -> Scalar {
        self.call(
            Ty::BOOL,
            &format!("is.constant.{}", value.ty.suffix()),
            &[value],
        )
    }

    /// Turns what may be poison into some fixed value.
    pub fn freeze(&self, value: Scalar) -> Scalar {
        self.assign(value.ty, format_args!("freeze {value}"))
    }

    /// The same 32 bits, but LLVM can neither see through this instruction nor duplicate it.
    pub fn hide(&self, value: Scalar) -> Scalar {
        self.assign(
            value.ty,
            format_args!(r#"call i32 asm sideeffect "", "=v,0"({value}) convergent"#),
        )
    }

    pub fn label(&self) -> Label {
        Label(self.number())
    }

    /// Starts a block. The one before must have ended in a jump or a return.
    pub fn begin(&self, label: Label) {
        self.body.borrow_mut().push(format!("b{}:", label.0));
    }

    pub fn jump(&self, target: Label) {
        self.emit(format_args!("br {target}"));
    }

    /// The back edge of a loop that carries a hint.
    pub fn repeat(&self, header: Label, unroll: Unroll) {
        let hints: &[_] = match unroll {
            Unroll::Fully => &["full"],
            Unroll::IfSmall => &["enable", "runtime.disable"],
            Unroll::Never => &["disable"],
        };
        let hints = join(
            hints
                .iter()
                .map(|hint| format!(r#"!{{!"llvm.loop.unroll.{hint}"}}"#)),
        );
        let node = header.0;
        let definition = format!("!{node} = distinct !{{!{node}, {hints}}}");
        self.definitions.borrow_mut().insert(definition);
        self.emit(format_args!("br {header}, !llvm.loop !{node}"));
    }

    pub fn branch(&self, condition: Scalar, yes: Label, no: Label) {
        self.expect(condition.ty == Ty::BOOL);
        self.emit(format_args!("br {condition}, {yes}, {no}"));
    }

    pub fn switch(&self, selector: Scalar, default: Label, cases: &[(Scalar, Label)]) {
        self.expect(selector.ty.is_int());
        let cases: Vec<_> = cases
            .iter()
            .map(|(value, target)| format!("{value}, {target}"))
            .collect();
        self.emit(format_args!(
            "switch {selector}, {default} [{}]",
            cases.join(" ")
        ));
    }

    pub fn end_invocation(&self) {
        self.emit("ret void");
    }

    /// Runs one of two pieces of code.
    pub fn either(&self, condition: Scalar, yes: impl FnOnce(), no: impl FnOnce()) {
        let (first, second, after) = (self.label(), self.label(), self.label());
        self.branch(condition, first, second);
        self.begin(first);
        yes();
        self.jump(after);
        self.begin(second);
        no();
        self.jump(after);
        self.begin(after);
    }

    /// The value that `code` computes for the one of `cases` that equals `selector`, or for `None`.
    pub fn choose(
        &self,
        selector: Scalar,
        cases: &[u32],
        code: impl Fn(Option<u32>) -> Scalar,
    ) -> Scalar {
        let ways = Vec::from_iter(cases.iter().map(|&case| (Scalar::u32(case), self.label())));
        let (otherwise, after) = (self.label(), self.label());
        self.switch(selector, otherwise, &ways);
        self.begin(otherwise);
        let result = self.slot_with(code(None));
        self.jump(after);
        for (&case, (_, way)) in cases.iter().zip(ways) {
            self.begin(way);
            self.set(result, code(Some(case)));
            self.jump(after);
        }
        self.begin(after);
        self.get(result)
    }

    /// Runs `code` only if `condition` holds. Otherwise its results are zeros.
    pub fn guarded(&self, condition: Scalar, code: impl FnOnce() -> Vec<Scalar>) -> Vec<Scalar> {
        if condition == Scalar::TRUE {
            return code();
        }
        let slots = RefCell::new(Vec::new());
        self.either(
            condition,
            || {
                *slots.borrow_mut() = code()
                    .into_iter()
                    .map(|value| self.slot_with(value))
                    .collect()
            },
            || {
                slots
                    .borrow()
                    .iter()
                    .for_each(|&slot| self.set(slot, slot.ty.constant(0)))
            },
        );
        slots
            .into_inner()
            .into_iter()
            .map(|slot| self.get(slot))
            .collect()
    }

    pub fn finish(self, signature: &Signature) -> String {
        let [x, y, z] = signature.group_size;
        let threads = x * y * z;
        // LLVM 21 renamed the tag, and each release ignores the other's.
        let fence_tags = match signature.narrow_fences {
            true => r#"!{!"amdgpu-as", !"local"}, !{!"amdgpu-synchronize-as", !"local"}"#,
            false => "",
        };
        let mut subprogram = String::new();
        if self.location.get().is_some() {
            subprogram = format!(" !dbg !{SUBPROGRAM_NODE}");
            self.definitions.borrow_mut().insert(line_table_nodes());
        }
        let features = match signature.wide_waves {
            true => r#" "target-features"="-wavefrontsize32,+wavefrontsize64""#,
            false => "",
        };
        format!(
            r#"target triple = "amdgcn-amd-amdhsa"

define protected amdgpu_kernel void @{ENTRY}({parameters}) #0{subprogram} !reqd_work_group_size !{GROUP_SIZE_NODE} {{
{allocas}
{body}
}}

attributes #0 = {{ convergent nounwind "amdgpu-flat-work-group-size"="{threads},{threads}" "amdgpu-implicitarg-num-bytes"="0" "uniform-work-group-size"="true"{features} }}

!{EMPTY_NODE} = !{{}}
!{GROUP_SIZE_NODE} = !{{i32 {x}, i32 {y}, i32 {z}}}
!{SHARED_FENCE_NODE} = !{{{fence_tags}}}
{definitions}
"#,
            parameters = signature.parameters.join(", "),
            allocas = self.allocas.into_inner().join("\n"),
            body = self.body.into_inner().join("\n"),
            definitions = Vec::from_iter(self.definitions.into_inner()).join("\n"),
        )
    }
}

/// Other instructions stay bare, as the edits that mend LLVM's faults read them as text.
fn may_touch_memory(instruction: &str) -> bool {
    let computation = instruction.split_once(" = ").map_or(instruction, |it| it.1);
    let op = computation.split_whitespace().next();
    matches!(
        op,
        Some("load" | "store" | "atomicrmw" | "cmpxchg" | "call")
    )
}

fn line_table_nodes() -> String {
    let file = r#"!DIFile(filename: "origins", directory: "")"#;
    format!(
        r#"!llvm.dbg.cu = !{{!{UNIT_NODE}}}
!llvm.module.flags = !{{!{VERSION_NODE}}}
!{VERSION_NODE} = !{{i32 2, !"Debug Info Version", i32 3}}
!{UNIT_NODE} = distinct !DICompileUnit(language: DW_LANG_C, file: {file}, emissionKind: LineTablesOnly)
!{SUBPROGRAM_NODE} = distinct !DISubprogram(name: "{ENTRY}", file: {file}, type: !DISubroutineType(types: !{EMPTY_NODE}), spFlags: DISPFlagDefinition, unit: !{UNIT_NODE})"#
    )
}

fn join(items: impl IntoIterator<Item: Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// The keyword for a variant that is named after one.
fn keyword(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

/// Computes a zero of 32 or 64 bits that LLVM knows nothing about, except that all lanes have the same.
/// It takes two such zeros for equal only if their comments are.
pub fn hidden_zero(width: u32, comment: &str) -> String {
    format!(r#"call i{width} asm "{comment}", "=s,0"(i{width} 0) nounwind willreturn memory(none)"#)
}
