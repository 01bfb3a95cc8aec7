//! A wave's registers, and which of their bits are defined.

use std::cell::Cell;
use std::fmt;

use super::bank::{Bank, POISON};
use super::error::{Result, Rule};
use super::hazard::{Arrival, Flight, Node, Registers, Who};
use super::mode::FloatMode;
use super::simd::{ROW, Row};
use crate::isa::{Location, Operand, WaveSize, register};

/// How often undefined values may decide a wave's way. More is taken for a loop that they keep going.
const GUESSES: u32 = 1 << 22;

/// A scalar value, with the mask of its bits that are defined.
#[derive(Clone, Copy, Debug)]
pub(super) struct Value {
    pub(super) bits: u64,
    pub(super) known: u64,
}

impl Value {
    #[inline(always)]
    pub(super) fn defined(bits: u64) -> Self {
        Self { bits, known: !0 }
    }

    #[inline(always)]
    pub(super) fn defined_if(bits: u64, known: bool) -> Self {
        Self {
            bits,
            known: if known { !0 } else { 0 },
        }
    }

    #[inline(always)]
    pub(super) fn is_defined(self) -> bool {
        self.known == !0
    }
}

/// The never-written place that an undefined value came from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Scalar(u8),
    Vector(u8),
    Scc,
    Lds,
    /// A buffer to which work-groups that a sample left out would have written.
    LeftOut,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Scalar(register::M0) => f.write_str("m0"),
            Self::Scalar(register::VCC) => f.write_str("vcc_lo"),
            Self::Scalar(index) if index == register::VCC + 1 => f.write_str("vcc_hi"),
            Self::Scalar(index @ register::TTMP0..) => write!(f, "ttmp{}", index - register::TTMP0),
            Self::Scalar(index) => write!(f, "s{index}"),
            Self::Vector(index) => write!(f, "v{index}"),
            Self::Scc => f.write_str("scc"),
            Self::Lds => f.write_str("LDS"),
            Self::LeftOut => f.write_str("a buffer"),
        }
    }
}

/// Where a wave stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Ready,
    AtBarrier,
    Ended,
}

pub(super) struct Wave {
    /// One for a wave32, two for a wave64.
    pub(super) banks: Box<[Bank]>,
    /// The first of the registers that both halves of a wave64 share, if it has any.
    pub(super) first_shared: Option<u8>,
    scalars: [u32; 256],
    scalars_known: [u32; 256],
    scc: Value,
    scalar_origins: [Origin; 256],
    vector_origins: [Origin; 256],
    scc_origin: Origin,
    /// The origin of the undefined value that was read last.
    suspect: Cell<Origin>,
    /// The index of the next step of the program.
    pub(super) next: usize,
    pub(super) status: Status,
    /// How many barriers the wave has signalled, and how many it has waited for.
    pub(super) signalled: u64,
    pub(super) awaited: u64,
    pub(super) mode: FloatMode,
    /// Under `s_set_gpr_idx_on`, the operands that M0 displaces: three sources, then the result.
    pub(super) indexed: u8,
    /// The halves of the address of the wave's scratch memory.
    pub(super) flat_scratch: [Option<u32>; 2],
    pub(super) who: Who,
    /// The lanes that are invocations.
    pub(super) launched: u64,
    pub(super) flight: Flight,
    /// What it knows of other waves, and what it knew when it last invalidated a cache.
    pub(super) known: Node,
    pub(super) visible: Node,
    pub(super) arrival: Arrival,
    /// How many more branches and changes of EXEC may depend on undefined values.
    pub(super) guesses_left: u32,
    /// Whether it has used a value that a sample left undefined.
    pub(super) is_astray: bool,
    /// What the last undefined value from memory was used for, if that did not stop the wave.
    pub(super) complaint: Cell<Option<&'static str>>,
}

const SCALAR_ORIGINS: [Origin; 256] = own_origins(false);
const VECTOR_ORIGINS: [Origin; 256] = own_origins(true);

const fn own_origins(vector: bool) -> [Origin; 256] {
    let mut origins = [Origin::Scc; 256];
    let mut index = 0;
    while index < origins.len() {
        origins[index] = if vector {
            Origin::Vector(index as u8)
        } else {
            Origin::Scalar(index as u8)
        };
        index += 1;
    }
    origins
}

impl Wave {
    /// A wave that has ended, to be `reset` for each work-group.
    pub(super) fn new(size: WaveSize, mode: FloatMode) -> Self {
        let banks = vec![Bank::new(); size.lanes() / ROW].into();
        let mut wave = Self::with(banks, Flight::default(), mode);
        wave.status = Status::Ended;
        wave
    }

    /// Makes every register undefined, and the wave ready to run from the first step.
    pub(super) fn reset(&mut self, mode: FloatMode, vgprs: usize) {
        let (mut banks, mut flight) = (
            std::mem::take(&mut self.banks),
            std::mem::take(&mut self.flight),
        );
        banks.iter_mut().for_each(|bank| bank.reset(vgprs));
        flight.reset();
        *self = Self::with(banks, flight, mode);
    }

    fn with(banks: Box<[Bank]>, flight: Flight, mode: FloatMode) -> Self {
        Self {
            banks,
            first_shared: None,
            scalars: [POISON; 256],
            scalars_known: [0; 256],
            scc: Value::defined_if(0, false),
            scalar_origins: SCALAR_ORIGINS,
            vector_origins: VECTOR_ORIGINS,
            scc_origin: Origin::Scc,
            suspect: Cell::new(Origin::Scc),
            next: 0,
            status: Status::Ready,
            signalled: 0,
            awaited: 0,
            mode,
            indexed: 0,
            flat_scratch: [None; 2],
            who: Who::default(),
            launched: 0,
            flight,
            known: Node::NONE,
            visible: Node::NONE,
            arrival: Arrival::default(),
            guesses_left: GUESSES,
            is_astray: false,
            complaint: Cell::new(None),
        }
    }

    /// The active lanes of one row.
    #[inline(always)]
    pub(super) fn exec(&self, half: usize) -> u32 {
        self.scalars[usize::from(register::EXEC) + half % 2]
    }

    /// The active lanes of the whole wave.
    #[inline(always)]
    pub(super) fn active(&self) -> u64 {
        let high = if self.banks.len() > 1 {
            self.exec(1)
        } else {
            0
        };
        u64::from(high) << 32 | u64::from(self.exec(0))
    }

    /// The rows that have an active lane.
    #[inline(always)]
    pub(super) fn active_halves(&self) -> impl Iterator<Item = usize> + use<> {
        let active = self.active();
        usize::from(active as u32 == 0)..1 + usize::from(active >> ROW != 0)
    }

    /// Does `work` with only those of the active lanes that are in `lanes`.
    #[inline(always)]
    pub(super) fn with_lanes<R>(&mut self, lanes: u64, work: impl FnOnce(&mut Self) -> R) -> R {
        let exec = usize::from(register::EXEC);
        let saved = [self.exec(0), self.exec(1)];
        self.scalars[exec] &= lanes as u32;
        self.scalars[exec + 1] &= (lanes >> ROW) as u32;
        let outcome = work(self);
        self.scalars[exec..][..2].copy_from_slice(&saved);
        outcome
    }

    /// A lane mask, such as VCC, at the wave's width.
    #[inline(always)]
    pub(super) fn mask_register(&self, first: u8) -> Operand {
        Operand::scalar(first, self.banks.len() as u8)
    }

    /// An operand that is the same in all lanes. An absent one is 0.
    #[inline(always)]
    pub(super) fn scalar(&self, operand: &Operand) -> Value {
        match operand.location {
            Location::Constant { bits, .. } => Value::defined(bits),
            Location::Scalar(register::NULL) | Location::Absent | Location::Vector(_) => {
                Value::defined(0)
            }
            Location::Scc => self.scc(),
            Location::Scalar(first) => {
                let second = first.wrapping_add(1);
                let (high, high_known) = if operand.dwords > 1 {
                    self.dword(second)
                } else {
                    (0, !0)
                };
                let (low, low_known) = self.dword(first);
                Value {
                    bits: u64::from(high) << 32 | u64::from(low),
                    known: u64::from(high_known) << 32 | u64::from(low_known),
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn is_defined(&self, index: u8) -> bool {
        self.scalars_known[usize::from(index)] == !0
    }

    /// A scalar register that is known to be defined.
    #[inline(always)]
    pub(super) fn bits(&self, index: u8) -> u32 {
        self.scalars[usize::from(index)]
    }

    #[inline(always)]
    fn dword(&self, index: u8) -> (u32, u32) {
        let known = self.scalars_known[usize::from(index)];
        if known != !0 {
            self.suspect.set(self.scalar_origins[usize::from(index)]);
        }
        (self.scalars[usize::from(index)], known)
    }

    #[inline(always)]
    pub(super) fn set_scalar(&mut self, operand: &Operand, value: Value) -> Result<()> {
        let first = match operand.location {
            Location::Scalar(first) if first != register::NULL => first,
            _ => return Ok(()),
        };
        self.set_dword(first, value.bits as u32, value.known as u32)?;
        if operand.dwords > 1 {
            self.set_dword(
                first.wrapping_add(1),
                (value.bits >> 32) as u32,
                (value.known >> 32) as u32,
            )?;
        }
        Ok(())
    }

    #[inline(always)]
    fn set_dword(&mut self, index: u8, bits: u32, mut known: u32) -> Result<()> {
        if known != !0 {
            if index
                .checked_sub(register::EXEC)
                .is_some_and(|half| usize::from(half) < self.banks.len())
            {
                self.guess("EXEC")?;
                known = !0;
            }
            self.scalar_origins[usize::from(index)] = self.suspect.get();
        }
        self.scalars[usize::from(index)] = bits;
        self.scalars_known[usize::from(index)] = known;
        Ok(())
    }

    /// Gives scalar register `index` a defined value.
    #[inline]
    pub(super) fn define(&mut self, index: u8, bits: u32) {
        self.scalars[usize::from(index)] = bits;
        self.scalars_known[usize::from(index)] = !0;
    }

    #[inline(always)]
    pub(super) fn scc(&self) -> Value {
        if !self.scc.is_defined() {
            self.suspect.set(self.scc_origin);
        }
        self.scc
    }

    #[inline(always)]
    pub(super) fn set_scc(&mut self, set: bool, known: bool) {
        self.scc = Value::defined_if(set.into(), known);
        self.scc_origin = self.suspect.get();
    }

    #[inline(always)]
    fn bank_of(&self, half: usize, index: u8) -> usize {
        if self.first_shared.is_some_and(|first| index >= first) {
            0
        } else {
            half
        }
    }

    /// One row of a vector register and its defined lanes. `active` are the lanes that matter.
    #[inline(always)]
    pub(super) fn vector(&self, half: usize, index: u8, active: u32) -> (&Row, u32) {
        let (bank, index) = (&self.banks[self.bank_of(half, index)], usize::from(index));
        if active & !bank.known[index] != 0 {
            self.suspect.set(self.vector_origins[index]);
        }
        (&bank.rows[index], bank.known[index])
    }

    /// Writes the `active` lanes of one row of a vector register.
    #[inline(always)]
    pub(super) fn set_vector(
        &mut self,
        half: usize,
        index: u8,
        row: &Row,
        known: u32,
        active: u32,
    ) {
        if active & !known != 0 {
            self.vector_origins[usize::from(index)] = self.suspect.get();
        }
        self.banks[self.bank_of(half, index)].write(index, row, known, active);
    }

    /// A scalar operand that must be defined, as it decides `what`.
    #[inline(always)]
    pub(super) fn required(&self, operand: &Operand, what: &str) -> Result<u64> {
        let value = self.scalar(operand);
        if value.is_defined() {
            Ok(value.bits)
        } else {
            self.undefined(what)
        }
    }

    /// A vector register that must be defined in the `active` lanes, as it decides `what`.
    #[inline(always)]
    pub(super) fn required_row(
        &self,
        half: usize,
        index: u8,
        active: u32,
        what: &str,
    ) -> Result<&Row> {
        let (row, known) = self.vector(half, index, active);
        if active & !known == 0 {
            Ok(row)
        } else {
            self.undefined(what)
        }
    }

    /// Notes that an undefined value is being read from outside the registers.
    pub(super) fn suspect(&self, origin: Origin) {
        self.suspect.set(origin);
    }

    /// Lets the bits that an undefined value happens to have decide `what`. That does no harm as long
    /// as the value reaches no memory and no address.
    #[cold]
    pub(super) fn guess(&mut self, what: &str) -> Result<()> {
        match self.guesses_left.checked_sub(1) {
            Some(left) => self.guesses_left = left,
            None => return self.undefined(&format!("{what} of a loop that does not end")),
        }
        Ok(())
    }

    /// Complains that `what` is undefined. A value from a register stops the wave, as the launch is
    /// then at fault. One from memory does not, as a race may yet explain it.
    #[cold]
    pub(super) fn doubt(&self, what: &'static str) -> Result<()> {
        if !matches!(self.suspect.get(), Origin::Lds | Origin::LeftOut) {
            return self.undefined(what);
        }
        self.complaint.set(Some(what));
        Ok(())
    }

    /// Declares the active lanes of `registers` defined or undefined, whatever they hold.
    #[cold]
    pub(super) fn declare(&mut self, registers: &Registers, is_defined: bool) {
        let known = if is_defined { !0 } else { 0 };
        for location in registers.iter() {
            match location {
                Location::Vector(index) => {
                    for half in 0..self.banks.len() {
                        let row = *self.vector(half, index, 0).0;
                        self.set_vector(half, index, &row, known, self.exec(half));
                    }
                }
                Location::Scalar(index @ ..register::EXEC) => {
                    self.scalars_known[usize::from(index)] = known;
                    self.scalar_origins[usize::from(index)] = self.suspect.get();
                }
                _ => {}
            }
        }
    }

    #[cold]
    pub(super) fn undefined<T>(&self, what: &str) -> Result<T> {
        let origin = self.suspect.get();
        Rule::UndefinedValue.broken(format!(
            "{what} depends on {origin}, read before it was written"
        ))
    }
}
