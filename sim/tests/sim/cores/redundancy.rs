//! A proof that one work-group's run needs no more barriers and waits than it has.
//!
//! It shares nothing with the checker. The cores tell it only which instructions ran, on which lanes
//! and addresses, and it takes their meaning from `llvm-objdump`'s text. A run is safe if
//!
//! - no instruction names a register that a load in flight writes, in a lane that both have; and
//! - whenever two waves touch one byte, other than by two reads or two atomics, the first access has
//!   completed at a barrier that the second follows.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;

use gpuderby_sim::isa::Generation;
use gpuderby_sim::shader::{self, Access, Memory, MemoryFault, Moment, Port, Span};

use super::Target;
use super::disassembler::disassemble;
use super::machine::Machine;

const LDS: usize = 0;
const LOADS: usize = 1;
const STORES: usize = 2;
const SCALAR: usize = 3;

/// Vector registers are numbered from here, after the scalar ones.
const V0: u32 = 256;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    Atomic,
}

/// What the text of an instruction says.
struct Text {
    text: String,
    /// Each operand that is a register.
    registers: Vec<Range<u32>>,
    /// For an access: its counter, what it does, and whether its first operand takes a result.
    access: Option<(usize, Use, bool)>,
    /// For a wait: how many accesses of each counter it leaves in flight.
    leaves: [Option<usize>; 4],
}

fn number(text: &str) -> Option<usize> {
    (text.strip_prefix("0x")).map_or(text.parse().ok(), |hex| usize::from_str_radix(hex, 16).ok())
}

fn register(word: &str) -> Option<Range<u32>> {
    let word = word
        .trim_start_matches("sext(")
        .trim_matches(['-', '|', ',', ')']);
    let word = word.split('.').next()?;
    let (first, digits) = match word {
        "vcc" => return Some(106..108),
        "vcc_lo" => return Some(106..107),
        "vcc_hi" => return Some(107..108),
        _ => (word.strip_prefix('v').map(|it| (V0, it)))
            .or(word.strip_prefix('s').map(|it| (0, it)))?,
    };
    let digits = digits.trim_matches(['[', ']']);
    let (low, high) = digits.split_once(':').unwrap_or((digits, digits));
    Some(first + low.parse::<u32>().ok()?..first + high.parse::<u32>().ok()? + 1)
}

impl Text {
    fn new(text: String, generation: Generation) -> Self {
        let (name, has) = (text.split(' ').next().unwrap(), |part| text.contains(part));
        let does = match () {
            () if has("_load") || has("_read") || has("permute") => Use::Read,
            () if has("_store") || has("_write") => Use::Write,
            () => Use::Atomic,
        };
        let returns = does == Use::Read
            || has("_rtn")
            || does == Use::Atomic && (has("glc") || has("RETURN"));
        let counter = match name.split('_').next().unwrap() {
            "ds" => Some(LDS),
            "s" if name.starts_with("s_load") => Some(SCALAR),
            "global" if name == "global_inv" => None,
            "global" if returns || generation == Generation::Gfx9 => Some(LOADS),
            "global" => Some(STORES),
            _ => None,
        };
        let field = |name| number(text.split_once(name)?.1.split(')').next()?);
        let last = text.rsplit(' ').next().and_then(number);
        let (low, high) = (last.map(|it| it & 63), last.map(|it| it >> 8));
        let leaves = match name {
            "s_waitcnt" => [field("lgkmcnt("), field("vmcnt("), None, field("lgkmcnt(")],
            "s_wait_dscnt" => [last, None, None, None],
            "s_wait_loadcnt" => [None, last, None, None],
            "s_wait_storecnt" | "s_waitcnt_vscnt" => [None, None, last, None],
            "s_wait_kmcnt" => [None, None, None, last],
            "s_wait_loadcnt_dscnt" => [low, high, None, None],
            "s_wait_storecnt_dscnt" => [low, None, high, None],
            _ => [None; 4],
        };
        Self {
            registers: text.split(' ').filter_map(register).collect(),
            access: counter.map(|counter| (counter, does, returns)),
            leaves,
            text,
        }
    }

    fn is_barrier(&self) -> bool {
        self.text == "s_barrier" || self.text.starts_with("s_barrier_signal")
    }

    /// The bytes of LDS that it touches.
    fn lds_bytes(&self, moment: &Moment) -> Vec<Range<u64>> {
        let (Some((LDS, _, returns)), name) = (self.access, self.text.split(' ').next().unwrap())
        else {
            return Vec::new();
        };
        let bits = (name.split('_').rfind(|word| !["d16", "hi"].contains(word)))
            .and_then(|word| number(&word[1..]));
        let size = bits.unwrap() as u64 / 8;
        let offset = |key| {
            (self.text.split_once(key)).map_or(0, |(_, rest)| {
                number(rest.split(' ').next().unwrap()).unwrap() as u64
            })
        };
        let stride = if name.contains("st64") || name.contains("stride64") {
            64 * size
        } else {
            size
        };
        let offsets = match ["read2", "write2", "2addr"]
            .iter()
            .any(|it| name.contains(it))
        {
            true => vec![offset("offset0:") * stride, offset("offset1:") * stride],
            false => vec![offset("offset:")],
        };
        let base = (self.registers[usize::from(returns)].start - V0) as u8;
        let lanes = (0..64).filter(|lane| moment.active >> lane & 1 != 0);
        let starts = lanes.flat_map(|lane| {
            offsets
                .iter()
                .map(move |&at| (moment.vector)(base, lane).wrapping_add(at as u32))
        });
        starts
            .map(|start| start.into()..u64::from(start) + size)
            .collect()
    }
}

/// An instruction as one wave ran it.
struct Event {
    wave: usize,
    address: u64,
    active: u64,
    bytes: Vec<Range<u64>>,
    /// How many barriers lie before the first later access of another wave that clashes with this.
    clash_after: usize,
}

/// Adds the bytes of each access to the latest event.
struct Recorder<'a>(Machine, &'a RefCell<Vec<Event>>);

impl Recorder<'_> {
    fn note(&self, access: Access, spans: &[Span]) {
        if let (Port::Scalar | Port::Vector, Some(event)) =
            (access.port, self.1.borrow_mut().last_mut())
        {
            (event.bytes).extend(
                spans
                    .iter()
                    .map(|it| it.address..it.address + it.len as u64),
            );
        }
    }
}

impl Memory for Recorder<'_> {
    fn load(&mut self, access: Access, spans: &[Span], data: &mut [u8]) -> Result<(), MemoryFault> {
        self.note(access, spans);
        self.0.load(access, spans, data)
    }

    fn store(&mut self, access: Access, spans: &[Span], data: &[u8]) -> Result<(), MemoryFault> {
        self.note(access, spans);
        self.0.store(access, spans, data)
    }
}

pub struct Trace {
    generation: Generation,
    texts: BTreeMap<u64, Text>,
    events: Vec<Event>,
}

impl Trace {
    pub fn of(target: Target, mut machine: Machine) -> Self {
        let dispatch = machine.dispatch.clone();
        let code = bytemuck::pod_collect_to_vec(&shader::code(&dispatch, &mut machine).unwrap());
        let (mut texts, mut address) = (BTreeMap::new(), dispatch.program);
        for line in disassemble(target, &[code]).remove(0) {
            texts.insert(address, Text::new(line.text, target.generation));
            address += 4 * line.words.len() as u64;
        }
        let events = RefCell::new(Vec::new());
        let mut observe = |moment: Moment| {
            events.borrow_mut().push(Event {
                wave: moment.wave.into(),
                address: moment.address,
                active: moment.active,
                bytes: texts[&moment.address].lds_bytes(&moment),
                clash_after: usize::MAX,
            });
        };
        let recorder = &mut Recorder(machine, &events);
        shader::check(&dispatch, recorder, u64::MAX, Some(&mut observe))
            .0
            .unwrap();
        let mut trace = Self {
            generation: target.generation,
            texts,
            events: events.into_inner(),
        };
        trace.find_clashes();
        trace
    }

    fn find_clashes(&mut self) {
        const WAVES: usize = 8;
        let mut barriers = [0; WAVES];
        for event in self
            .events
            .iter()
            .filter(|it| self.texts[&it.address].is_barrier())
        {
            barriers[event.wave] += 1;
        }
        // For each byte, use and wave, the barriers before its next access.
        let mut next = HashMap::<u64, [[u16; WAVES]; 3]>::new();
        for event in self.events.iter_mut().rev() {
            let text = &self.texts[&event.address];
            barriers[event.wave] -= u16::from(text.is_barrier());
            let Some((_, does, _)) = text.access else {
                continue;
            };
            for byte in std::mem::take(&mut event.bytes).into_iter().flatten() {
                let next = next.entry(byte).or_insert([[u16::MAX; WAVES]; 3]);
                for other in [Use::Read, Use::Write, Use::Atomic] {
                    let waves = (0..WAVES).filter(|&wave| {
                        wave != event.wave && (other != does || does == Use::Write)
                    });
                    let first = waves
                        .map(|wave| next[other as usize][wave])
                        .filter(|&it| it != u16::MAX)
                        .min();
                    event.clash_after =
                        event.clash_after.min(first.map_or(usize::MAX, usize::from));
                }
                next[does as usize][event.wave] = barriers[event.wave];
            }
        }
    }

    /// Each that ran: its kind, its text, and the address of each of its instructions.
    pub fn barriers_and_waits(&self) -> Vec<(&'static str, &str, Vec<u64>)> {
        let addresses = BTreeSet::from_iter(self.events.iter().map(|it| it.address));
        let candidates = addresses.into_iter().filter_map(|address| {
            let it = &self.texts[&address];
            let mut later = self.texts.range(address..);
            let second_half = (it.text.starts_with("s_barrier_signal")).then(|| {
                *later
                    .find(|(_, it)| it.text.starts_with("s_barrier_wait"))
                    .unwrap()
                    .0
            });
            let kind = (it.is_barrier().then_some("barrier"))
                .or((it.leaves != [None; 4]).then_some("wait"))?;
            Some((
                kind,
                &it.text[..],
                [address].into_iter().chain(second_half).collect(),
            ))
        });
        candidates.collect()
    }

    pub fn is_safe_without(&self, deleted: &[u64]) -> bool {
        let waves = self.events.iter().map(|it| it.wave + 1).max().unwrap();
        (0..waves).all(|wave| self.is_wave_safe(wave, deleted))
    }

    fn is_wave_safe(&self, wave: usize, deleted: &[u64]) -> bool {
        let mut in_flight: [VecDeque<(&Event, Range<u32>)>; 4] = Default::default();
        // The barriers so far, and the earliest clash of the accesses that none of them has ordered.
        let (mut barriers, mut unordered) = (0, usize::MAX);
        for event in self.events.iter().filter(|it| it.wave == wave) {
            let (text, is_there) = (
                &self.texts[&event.address],
                !deleted.contains(&event.address),
            );
            for (counter, accesses) in in_flight.iter_mut().enumerate() {
                // Scalar loads complete in any order.
                let leaves = text.leaves[counter]
                    .filter(|&left| is_there && (counter != SCALAR || left == 0));
                accesses.drain(..accesses.len().saturating_sub(leaves.unwrap_or(usize::MAX)));
                // A load may follow another of its kind into a register, but for GFX12's vector loads.
                let follows = text
                    .access
                    .is_some_and(|(own, _, returns)| returns && own == counter)
                    && (counter == LDS || counter == LOADS && self.generation < Generation::Gfx12);
                for (load, result) in &*accesses {
                    let names = |it: &Range<u32>| it.start < result.end && result.start < it.end;
                    let share_a_lane = counter == SCALAR
                        || load.active & event.active != 0
                        || text.text.contains("lane_b32");
                    if share_a_lane && text.registers[follows.into()..].iter().any(names) {
                        return false;
                    }
                }
            }
            if let Some((counter, _, returns)) = text.access {
                let result = if returns {
                    text.registers[0].clone()
                } else {
                    0..0
                };
                in_flight[counter].push_back((event, result));
                unordered = unordered.min(event.clash_after);
            }
            if text.is_barrier() {
                if unordered <= barriers {
                    return false;
                }
                barriers += 1;
                if is_there {
                    // On GFX9, a group's vector accesses go through one cache in order.
                    let counters = [LDS, LOADS, STORES, SCALAR].into_iter();
                    let counters =
                        counters.filter(|&it| it != LOADS || self.generation != Generation::Gfx9);
                    let accesses = counters.flat_map(|it| &in_flight[it]);
                    unordered = accesses
                        .map(|(it, _)| it.clash_after)
                        .min()
                        .unwrap_or(usize::MAX);
                }
            }
        }
        unordered == usize::MAX
    }
}
