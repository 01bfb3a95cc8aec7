//! How a run finds a source that is not simply a vector register.

use super::operand;
use crate::isa::{Location, Op, Operand, Operation, Select, Shuffle, Type, register};
use crate::shader::bank::{CONSTANT_ROWS, SMALL_CONSTANTS, SPARE_ROWS};
use crate::shader::simd::{ROW, Row, accelerated, row_of};
use crate::shader::wave::Wave;

/// What must be put in a source's spare rows first.
pub(super) enum Fill {
    Constant(u32),
    Scalar(u8),
    /// Some bits of a vector register.
    Field {
        index: u8,
        shift: u8,
        width: u8,
        signed: bool,
    },
    /// A vector register, of which each lane reads the lane listed for it.
    Shuffled(u8, Box<[u8; 2 * ROW]>),
    /// The operand of an operation, as the general path reads it.
    Converted(Box<(Operand, Op)>),
}

/// Each register of `operand`.
pub(super) fn registers(operand: &Operand) -> impl Iterator<Item = Location> {
    (0..operand.dwords).filter_map(|dword| match operand.location {
        Location::Vector(first) => Some(Location::Vector(first.wrapping_add(dword))),
        Location::Scalar(first) if first != register::NULL => {
            Some(Location::Scalar(first.wrapping_add(dword)))
        }
        _ => None,
    })
}

impl Fill {
    /// The row of each source of `operation` and what fills it, unless one needs the general path.
    pub(super) fn plan(operation: &Operation, lanes: usize) -> Option<[(u16, Option<Self>); 3]> {
        let mut sources = [0, 1, 2].map(|index| {
            let (source, spare) = (&operation.sources[index], (SPARE_ROWS + 2 * index) as u16);
            let is_dword = source.is_whole() && source.dwords <= 1;
            let fill = match source.location {
                Location::Absent => return (0, None),
                Location::Vector(first) if source.is_whole() => return (first.into(), None),
                Location::Constant { bits, .. } if is_dword && bits < SMALL_CONSTANTS as u64 => {
                    return (CONSTANT_ROWS as u16 + bits as u16, None);
                }
                Location::Constant { bits, .. } if is_dword => Self::Constant(bits as u32),
                Location::Scalar(index) if is_dword && index != register::NULL => {
                    Self::Scalar(index)
                }
                _ => Self::field(source)
                    .unwrap_or_else(|| Self::Converted(Box::new((*source, operation.op)))),
            };
            (spare, Some(fill))
        });
        if let Some(shuffle) = operation.shuffle {
            sources[0] = (
                SPARE_ROWS as u16,
                Some(Self::shuffled(shuffle, &operation.sources[0], lanes)?),
            );
        }
        Some(sources)
    }

    /// `source` as one field of a vector register, if it is an integer that needs no more.
    fn field(source: &Operand) -> Option<Self> {
        let (shift, selected) = source.select.field();
        let (width, signed) = match (source.ty, source.select) {
            (Type::U16 | Type::I16, Select::Word(_) | Select::Dword) => (16, source.ty.is_signed()),
            (Type::U32 | Type::I32, Select::Word(_) | Select::Byte(_)) => {
                (selected, source.sign_extend)
            }
            _ => return None,
        };
        Some(Self::Field {
            index: source
                .vector()
                .filter(|_| !(source.abs || source.neg || source.neg_high))?,
            shift: shift as u8,
            width: width as u8,
            signed,
        })
    }

    /// `source` under DPP, if every lane reads another and is written.
    fn shuffled(shuffle: Shuffle, source: &Operand, lanes: usize) -> Option<Self> {
        let is_plain =
            source.is_whole() && source.dwords == 1 && shuffle.row_mask & shuffle.bank_mask == 0xf;
        let mut table = Box::new([0; 2 * ROW]);
        for (lane, from) in table[..lanes].iter_mut().enumerate() {
            *from = shuffle.pattern.source(lane).filter(|&from| from < lanes)? as u8;
        }
        Some(Self::Shuffled(source.vector().filter(|_| is_plain)?, table))
    }

    #[inline(always)]
    pub(super) fn run(&self, row: usize, wave: &mut Wave) {
        let bits = match *self {
            Self::Constant(bits) => bits,
            Self::Scalar(index) => wave.bits(index),
            _ => return self.compute(row, wave),
        };
        wave.banks[0].rows[row] = [bits; ROW];
        if let Some(high) = wave.banks.get_mut(1) {
            high.rows[row] = [bits; ROW];
        }
    }

    #[inline(never)]
    fn compute(&self, row: usize, wave: &mut Wave) {
        accelerated(
            #[inline(always)]
            || match self {
                Self::Constant(_) | Self::Scalar(_) => {}
                &Self::Field {
                    index,
                    shift,
                    width,
                    signed,
                } => {
                    for bank in &mut wave.banks {
                        let mut bits = bank.rows[usize::from(index)];
                        operand::extract_field(&mut bits, shift.into(), width.into(), signed);
                        bank.rows[row] = bits;
                    }
                }
                Self::Shuffled(index, table) => {
                    let (index, last) = (usize::from(*index), wave.banks.len() - 1);
                    let column: [Row; 2] =
                        [wave.banks[0].rows[index], wave.banks[last].rows[index]];
                    for (bank, table) in wave.banks.iter_mut().zip(table.as_chunks::<ROW>().0) {
                        bank.rows[row] = row_of(|lane| {
                            column.as_flattened()[usize::from(table[lane]) % (2 * ROW)]
                        });
                    }
                }
                Self::Converted(converted) => {
                    for half in wave.active_halves() {
                        let ((source, op), mut rows) = (&**converted, [[0; ROW]; 2]);
                        operand::read(source, &mut rows, wave, half, 0);
                        operand::widen(source, &mut rows, *op, wave.mode);
                        wave.banks[half].rows[row..][..2].copy_from_slice(&rows);
                    }
                }
            },
        );
    }
}
