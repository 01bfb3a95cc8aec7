//! The AMD GPU instruction sets, GFX9 to GFX12: machine code in, instructions out.
//!
//! The tables hold what compute shaders use. Any other opcode, and any set bit that the decoder
//! gives no meaning, is an error. Images, typed buffers, exports and matrix instructions are absent.

mod decode;
mod generation;
mod instruction;
mod op;
mod table;
mod text;

pub use decode::{DecodeError, decode};
pub use generation::{Generation, WaveSize};
pub use instruction::Instruction;
pub(crate) use instruction::{
    Addressing, Fill, Location, Operand, Operation, Select, Shuffle, Space, register,
};
pub(crate) use op::{
    AtomicOp, Condition, ControlOp, Conversion, FloatOp, Form, IntOp, LaneOp, Logic, MemoryOp, Op,
    Predicate, ScalarOp, Type,
};
