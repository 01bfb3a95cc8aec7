//! Translates a SPIR-V module to LLVM IR, one instruction at a time.
//!
//! A value is a flat list of scalars. A pointer exists only here, as a variable and an offset, which
//! is possible because every call is inlined. An instruction that is not handled is refused by name.

mod access;
mod arithmetic;
mod audit;
mod combine;
mod composite;
mod cooperative;
mod declarations;
mod dot;
mod elementary;
mod flow;
mod glsl;
mod interface;
mod linear;
mod loops;
mod memory;
mod subgroup;
mod sync;
mod tables;
mod types;
mod variables;
mod wave;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use rspirv::spirv::{Decoration, FPRoundingMode, Op};

use self::interface::Interface;
use self::loops::Progress;
use self::memory::Pointer;
use self::types::Type;
use super::error::{Result, malformed, require, unsupported};
use super::llvm::{self, Builder, Scalar, Ty};
use super::spirv::{Block, Function, Id, Instruction, Module, is_subgroup_operation, successor};
use super::{LowerError, Options, Origins, Site, Sites, SourceLine, subgroup_sizes};

/// Inlining can grow a small module exponentially. This bounds the instructions read and written and
/// the scalars defined, together.
const MAX_WORK: usize = 1 << 21;

pub(super) fn translate(
    module: &Module<'_>,
    options: &Options,
    audited: bool,
) -> Result<(String, Sites)> {
    let ir = Builder::default();
    let mut translator = Translator::new(module, options, &ir, audited)?;
    translator.group_size = translator.declared_group_size()?;
    translator.define_built_ins()?;
    translator.zero_shared_memory();
    translator.call(module.entry_point, &[])?;
    translator.check_room_for_shuffles()?;
    ir.end_invocation();
    translator.interface.mark_constant_loads(&ir, options);
    let signature = translator
        .interface
        .signature(translator.group_size, options);
    let sites = Sites(translator.sites.into_inner(), translator.origins);
    Ok((ir.finish(&signature), sites))
}

/// The integer constants of a module by id, with `constants` applied.
pub fn integer_constants(
    module: &Module<'_>,
    constants: &BTreeMap<u32, u32>,
) -> Result<HashMap<Id, u32>> {
    let options = Options {
        constants: constants.clone(),
        ..Options::default()
    };
    let ir = Builder::default();
    let translator = Translator::new(module, &options, &ir, false)?;
    let ids = translator.definitions.keys();
    Ok(ids
        .filter_map(|&id| Some((id, translator.constant(id).ok()?)))
        .collect())
}

#[derive(Clone, Debug)]
enum Definition {
    Type(Rc<Type>),
    Value(Value),
    Pointer(Pointer),
    /// A global that is not supported. It is refused where it is used, which has a source line.
    Refused(LowerError),
}

impl Definition {
    /// The scalars in it that are computed at run time.
    fn registers(&mut self) -> Vec<&mut Scalar> {
        let mut scalars = match self {
            Self::Value(value) => Rc::make_mut(&mut value.scalars).iter_mut().collect(),
            Self::Pointer(pointer) => pointer.operands(),
            Self::Type(_) | Self::Refused(_) => Vec::new(),
        };
        scalars.retain(|scalar| scalar.bits().is_none());
        scalars
    }
}

#[derive(Clone, Debug)]
struct Value {
    ty: Rc<Type>,
    scalars: Rc<[Scalar]>,
}

struct Translator<'t> {
    module: &'t Module<'t>,
    options: &'t Options,
    ir: &'t Builder,
    interface: Interface,
    wave_size: u32,
    /// Known once the constants are.
    group_size: [u32; 3],
    /// The variables that only ever hold one constant, and that constant.
    tables: HashMap<Id, Id>,
    /// Each inlined call overwrites the definitions of the one before.
    definitions: HashMap<Id, Definition>,
    /// The functions being inlined, outermost first.
    callers: Vec<Id>,
    uses_subgroups: bool,
    progress: Progress,
    work: usize,
    /// The line of the instruction in hand, if the kernel is audited.
    line: Option<SourceLine>,
    sites: RefCell<Vec<Site>>,
    origins: Origins,
    /// The variable that each access chain of an audited kernel starts from.
    roots: HashMap<Id, Id>,
}

impl<'t> Translator<'t> {
    /// Starts with the module's types, constants and variables declared.
    fn new(
        module: &'t Module<'t>,
        options: &'t Options,
        ir: &'t Builder,
        audited: bool,
    ) -> Result<Self> {
        let sizes = subgroup_sizes(options.generation);
        let wave_size = options.subgroup_size.unwrap_or(sizes[0]);
        if !sizes.contains(&wave_size) {
            let generation = options.generation;
            return Err(unsupported(format!(
                "subgroups of {wave_size} on {generation}"
            )));
        }
        let mut translator = Self {
            wave_size,
            group_size: [1; 3],
            module,
            options,
            ir,
            interface: Interface::new(module, ir, options, audited)?,
            tables: tables::find(module),
            definitions: HashMap::new(),
            callers: Vec::new(),
            uses_subgroups: module
                .instructions()
                .any(|instruction| is_subgroup_operation(instruction.op)),
            progress: Progress::default(),
            work: 0,
            line: None,
            sites: RefCell::default(),
            origins: Origins::default(),
            roots: HashMap::new(),
        };
        translator.declare_globals()?;
        Ok(translator)
    }

    /// Runs `translate` for one instruction, and does the checks that all instructions need.
    fn step(
        &mut self,
        instruction: &Instruction<'_>,
        translate: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let decoration = |decoration| self.module.decoration(instruction.result, decoration);
        self.ir
            .set_exact(decoration(Decoration::NoContraction).is_some());
        if self.interface.report.is_some() {
            self.note_origin(instruction);
        }
        self.work += 1 + instruction.operands.len();
        let outcome = if self.work + self.ir.line_count() > MAX_WORK {
            Err(unsupported(
                "shaders this large once their calls are inlined",
            ))
        } else if decoration(Decoration::FPRoundingMode)
            .is_some_and(|mode| mode != FPRoundingMode::RTE as u32)
        {
            Err(unsupported("rounding other than to nearest"))
        } else {
            translate(self)
        };
        outcome.map_err(|error| self.module.locate(error, instruction))?;
        if self.ir.is_ill_typed() {
            return Err(malformed(format!(
                "Op{:?} has operands of the wrong types",
                instruction.op
            )));
        }
        Ok(())
    }

    /// Translates an instruction of a block, other than those of control flow.
    fn execute(&mut self, instruction: &Instruction<'_>) -> Result<()> {
        let scalars = match instruction.op {
            Op::Variable => return self.declare_variable(instruction),
            Op::AccessChain | Op::InBoundsAccessChain => return self.access_chain(instruction),
            Op::Store | Op::CopyMemory => return self.write(instruction),
            Op::ControlBarrier | Op::MemoryBarrier => return self.barrier(instruction),
            Op::AtomicStore => return self.atomic_store(instruction),
            Op::CooperativeMatrixStoreKHR => return self.matrix_store(instruction),
            Op::CopyObject => {
                let original = self.definition(instruction.word(0)?)?.clone();
                self.definitions.insert(instruction.result, original);
                return Ok(());
            }
            Op::FunctionCall => self.call(instruction.word(0)?, instruction.rest(1))?,
            Op::Load => self.read(instruction)?,
            Op::CooperativeMatrixLoadKHR => self.matrix_load(instruction)?,
            Op::CooperativeMatrixMulAddKHR => self.matrix_product(instruction)?,
            Op::ArrayLength => vec![self.array_length(instruction)?],
            Op::ExtInst => self.extended(instruction)?,
            op if sync::is_atomic(op) => self.atomic(instruction)?,
            op if is_subgroup_operation(op) => self.subgroup(instruction)?,
            _ => self.evaluate(instruction)?,
        };
        self.define(instruction, scalars)
    }

    /// Computes an instruction that depends only on its operands.
    fn evaluate(&self, instruction: &Instruction<'_>) -> Result<Vec<Scalar>> {
        for family in [Self::arithmetic, Self::composite, Self::dot, Self::linear] {
            if let Some(scalars) = family(self, instruction)? {
                return Ok(scalars);
            }
        }
        Err(refuse(instruction.op))
    }

    /// Records the result of an instruction, once it is seen to have the declared type.
    fn define(&mut self, instruction: &Instruction<'_>, scalars: Vec<Scalar>) -> Result<()> {
        let ty = self.ty(instruction.result_type)?;
        if !scalars.iter().map(|scalar| scalar.ty).eq(ty.scalars()?) {
            return Err(malformed(format!(
                "the result of Op{:?} does not have its declared type",
                instruction.op
            )));
        }
        self.work += scalars.len();
        self.definitions.insert(
            instruction.result,
            Definition::Value(Value {
                ty,
                scalars: scalars.into(),
            }),
        );
        Ok(())
    }

    fn definition(&self, id: Id) -> Result<&Definition> {
        match self.definitions.get(&id) {
            Some(Definition::Refused(error)) => Err(error.clone()),
            Some(definition) => Ok(definition),
            None => Err(malformed(format!("%{id} is used before it is defined"))),
        }
    }

    fn ty(&self, id: Id) -> Result<Rc<Type>> {
        match self.definition(id)? {
            Definition::Type(ty) => Ok(Rc::clone(ty)),
            _ => Err(malformed(format!("%{id} is not a type"))),
        }
    }

    fn pointer(&self, id: Id) -> Result<Pointer> {
        match self.definition(id)? {
            Definition::Pointer(pointer) => Ok(pointer.clone()),
            _ => Err(malformed(format!("%{id} is not a pointer"))),
        }
    }

    fn value(&self, id: Id) -> Result<&Value> {
        match self.definition(id)? {
            Definition::Value(value) => Ok(value),
            Definition::Pointer(_) => Err(unsupported("variable pointers")),
            _ => Err(malformed(format!("%{id} is not a value"))),
        }
    }

    fn scalar(&self, id: Id) -> Result<Scalar> {
        match *self.value(id)?.scalars {
            [only] => Ok(only),
            _ => Err(malformed(format!("%{id} is not a scalar"))),
        }
    }

    /// The value of an integer that must be known now, after specialization.
    fn constant(&self, id: Id) -> Result<u32> {
        let scalar = self.scalar(id)?;
        let bits = scalar
            .bits()
            .filter(|_| scalar.ty.is_int())
            .and_then(|bits| bits.try_into().ok());
        bits.ok_or_else(|| malformed(format!("%{id} is not a constant 32-bit integer")))
    }

    /// The scalars of an instruction's operand.
    fn operand(&self, instruction: &Instruction<'_>, index: usize) -> Result<&[Scalar]> {
        Ok(&self.value(instruction.word(index)?)?.scalars)
    }

    /// The type of the components of an instruction's result.
    fn result_component(&self, instruction: &Instruction<'_>) -> Result<Ty> {
        self.ty(instruction.result_type)?.component()
    }

    /// Applies `operation` to the first `N` operands, a component at a time. A scalar operand goes
    /// with every component.
    fn componentwise<const N: usize, T>(
        &self,
        instruction: &Instruction<'_>,
        operation: impl Fn([Scalar; N]) -> T,
    ) -> Result<Vec<T>> {
        let operands = (0..N)
            .map(|index| self.operand(instruction, index))
            .collect::<Result<Vec<_>>>()?;
        let count = operands
            .iter()
            .map(|operand| operand.len())
            .max()
            .unwrap_or(0);
        require(
            operands
                .iter()
                .all(|operand| [1, count].contains(&operand.len())),
            "operands differ in length",
        )?;
        Ok((0..count)
            .map(|i| operation(std::array::from_fn(|n| operands[n][i % operands[n].len()])))
            .collect())
    }
}

/// The error for an instruction that is not translated, in a shader author's words where possible.
fn refuse(op: Op) -> LowerError {
    const FEATURES: [(&str, &str); 10] = [
        ("Image", "images"),
        ("Sampler", "images"),
        ("RayQuery", "ray queries"),
        ("AccelerationStructure", "ray queries"),
        ("CooperativeMatrix", "NVIDIA's cooperative matrices"),
        ("ForwardPointer", "buffer device addresses"),
        ("UToPtr", "buffer device addresses"),
        ("Ptr", "variable pointers"),
        ("ReadClock", "shader clocks"),
        ("DecorationGroup", "decoration groups"),
    ];
    let name = format!("Op{op:?}");
    match FEATURES.iter().find(|(part, _)| name.contains(part)) {
        Some((_, feature)) => unsupported(*feature),
        None => unsupported(name),
    }
}
