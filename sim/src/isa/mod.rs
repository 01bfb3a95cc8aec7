//! The AMD GPU instruction sets, GFX9 to GFX12: machine code in, instructions out.
//!
//! The tables name every opcode of these chips. An instruction that the simulator lacks, such as an
//! image access, decodes to its name and its length. An encoding that the chip lacks is an error.

mod decode;
mod generation;
mod instruction;
mod op;
mod table;
mod text;
mod types;
mod wait;

pub use decode::{DecodeError, decode};
pub use generation::{Generation, WaveSize};
pub use instruction::Instruction;
pub(crate) use instruction::{
    Addressing, Aperture, Fill, Location, Operand, Operation, Pattern, Scope, Select, Shuffle,
    Space, register,
};
pub(crate) use op::{
    AtomicOp, Condition, ControlOp, Conversion, FloatOp, Form, IntOp, LaneOp, Logic, MatrixOp,
    MemoryOp, Op, Predicate, ScalarOp,
};
pub(crate) use types::{Element, Type};
pub(crate) use wait::{Counter, Wait};
