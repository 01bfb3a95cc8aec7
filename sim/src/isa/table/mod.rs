//! The opcode tables.
//!
//! A row gives a mnemonic, its opcode on GFX9, GFX10, GFX11 and GFX12 (`X` where there is none), its
//! operation, and the types of its result and sources. Names and numbers are those of LLVM 22's
//! disassembler, and a test holds every row against it.

mod absent;
mod compare;
mod memory;
mod paired;
mod products;
mod scalar;
mod vector;

use std::collections::HashMap;
use std::sync::OnceLock;

use super::{
    ControlOp, Conversion, FloatOp, Form, Generation, IntOp, LaneOp, MatrixOp, MemoryOp, Op,
    ScalarOp, Type,
};

/// A space of opcode numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    Sop1,
    Sop2,
    Sopk,
    Sopc,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Global,
    Scratch,
    Buffer,
    /// From here on, all opcodes are absent.
    TypedBuffer,
    Image,
    Export,
    Interpolation,
    LdsDirect,
}

/// What one opcode number means on one generation.
#[derive(Debug)]
pub(crate) struct Opcode {
    pub(crate) mnemonic: String,
    pub(crate) encoding: Encoding,
    pub(crate) op: Op,
    pub(crate) form: Form,
    pub(crate) result: Type,
    pub(crate) sources: &'static [Type],
}

/// Finds opcode `number` of `encoding`.
pub(super) fn lookup(
    generation: Generation,
    encoding: Encoding,
    number: u32,
) -> Option<&'static Opcode> {
    static TABLES: [OnceLock<Table>; Generation::ALL.len()] = [const { OnceLock::new() }; _];
    let table = TABLES[generation as usize].get_or_init(|| Table::build(generation));
    table.opcodes.get(&(encoding, number))
}

struct Table {
    generation: Generation,
    opcodes: HashMap<(Encoding, u32), Opcode>,
}

impl Table {
    fn build(generation: Generation) -> Self {
        let mut table = Self {
            generation,
            opcodes: HashMap::new(),
        };
        for (encoding, prefix, rows) in [
            (Encoding::Sop1, "", scalar::SOP1),
            (Encoding::Sop2, "", scalar::SOP2),
            (Encoding::Sopk, "", scalar::SOPK),
            (Encoding::Sopc, "", scalar::SOPC),
            (Encoding::Sopp, "", scalar::SOPP),
            (Encoding::Vop1, "", vector::VOP1),
            (Encoding::Vop2, "", vector::VOP2),
            (Encoding::Vopc, "", vector::VOPC),
            (Encoding::Vop3, "", vector::VOP3),
            (Encoding::Vop3p, "", paired::VOP3P),
            (Encoding::Vopd, "", paired::VOPD),
            (Encoding::Vop2, "", products::VOP2),
            (Encoding::Vop3, "", products::VOP3),
            (Encoding::Vop3p, "", products::VOP3P),
            (Encoding::Vopd, "", products::VOPD),
            (Encoding::Smem, "", memory::SMEM),
            (Encoding::Ds, "", memory::DS),
            (Encoding::Flat, "flat_", memory::TRANSFERS),
            (Encoding::Flat, "flat_", memory::ATOMICS),
            (Encoding::Global, "global_", memory::TRANSFERS),
            (Encoding::Global, "global_", memory::ATOMICS),
            (Encoding::Global, "", memory::GLOBAL),
            (Encoding::Scratch, "scratch_", memory::TRANSFERS),
            (Encoding::Buffer, "buffer_", memory::TRANSFERS),
            (Encoding::Buffer, "buffer_", memory::ATOMICS),
            (Encoding::Buffer, "", memory::BUFFER),
        ] {
            for row in rows {
                table.add(encoding, [prefix, row.name_on(generation)].concat(), row);
            }
        }
        compare::add_families(&mut table);
        absent::add_runs(&mut table);
        table
    }

    fn add(&mut self, encoding: Encoding, mnemonic: String, row: &Row) {
        let Some(number) = row.number_on(self.generation) else {
            return;
        };
        let opcode = Opcode {
            mnemonic,
            encoding,
            op: row.op,
            form: row.form,
            result: row.types.first().copied().unwrap_or_default(),
            sources: row.types.get(1..).unwrap_or_default(),
        };
        let clash = self.opcodes.insert((encoding, number), opcode);
        assert!(clash.is_none(), "{clash:?} shares its number");
    }
}

/// An opcode on GFX9, GFX10, GFX11 and GFX12.
type Numbers = [u32; 4];

/// No such opcode.
const X: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Row {
    name: &'static str,
    renamed: Option<(Generation, &'static str)>,
    numbers: Numbers,
    first: Generation,
    last: Generation,
    op: Op,
    form: Form,
    types: &'static [Type],
}

impl Row {
    const fn new(name: &'static str, numbers: Numbers, op: Op, types: &'static [Type]) -> Self {
        let (first, last) = (Generation::Gfx9, Generation::Gfx12);
        Self {
            name,
            renamed: None,
            numbers,
            first,
            last,
            op,
            form: Form::Plain,
            types,
        }
    }

    const fn with(self, form: Form) -> Self {
        Self { form, ..self }
    }

    const fn renamed(self, from: Generation, name: &'static str) -> Self {
        Self {
            renamed: Some((from, name)),
            ..self
        }
    }

    const fn since(self, first: Generation) -> Self {
        Self { first, ..self }
    }

    const fn until(self, last: Generation) -> Self {
        Self { last, ..self }
    }

    fn name_on(&self, generation: Generation) -> &'static str {
        match self.renamed {
            Some((from, name)) if generation >= from => name,
            _ => self.name,
        }
    }

    fn number_on(&self, generation: Generation) -> Option<u32> {
        let number = self.numbers[match generation {
            Generation::Gfx9 => 0,
            Generation::Gfx10_1 | Generation::Gfx10_3 => 1,
            Generation::Gfx11 | Generation::Gfx11_5 => 2,
            Generation::Gfx12 => 3,
        }];
        (number != X && (self.first..=self.last).contains(&generation)).then_some(number)
    }
}

/// Defines one short constructor of rows for each kind of operation.
macro_rules! constructors {
    ($($name:ident: $variant:ident($kind:ty),)*) => {$(
        const fn $name(name: &'static str, numbers: Numbers, op: $kind, types: &'static [Type]) -> Row {
            Row::new(name, numbers, Op::$variant(op), types)
        }
    )*};
}

constructors! {
    control: Control(ControlOp),
    scalar: Scalar(ScalarOp),
    int: Int(IntOp),
    float: Float(FloatOp),
    convert: Convert(Conversion),
    lane: Lane(LaneOp),
    memory: Memory(MemoryOp),
    matrix: Matrix(MatrixOp),
}

const fn nothing(name: &'static str, numbers: Numbers) -> Row {
    control(name, numbers, ControlOp::Nothing, &[])
}
