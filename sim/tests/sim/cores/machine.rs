//! A flat memory with a program in it, and waves that run snippets of assembly.

use std::collections::BTreeSet;

use gpuderby_sim::Finding;
use gpuderby_sim::shader::{
    self, Access, Counters, Dispatch, Memory, MemoryFault, Port, ShaderError, Span,
};

use super::{Target, llvm};

/// Above 4 GiB, so that both halves of an address matter.
pub const CODE: u64 = 0x1_0000_0000;
pub const DATA: u64 = CODE + 0x1_0000;
const SIZE: usize = 0x5_0000;

/// RSRC1's float mode that keeps denormals.
pub const DENORMALS: u32 = 0xf0 << 12;

#[derive(Clone)]
pub struct Machine {
    bytes: Vec<u8>,
    pub dispatch: Dispatch,
    /// Each access other than a fetch: whether it was a store, and what it touched.
    pub log: Vec<(bool, Access, Vec<Span>)>,
}

impl Machine {
    /// One wave with 32 VGPRs or more, `DATA` in s[0:1] and 512 bytes of LDS.
    pub fn new(target: Target, code: &[u8]) -> Self {
        let mut user_data = [None; 16];
        user_data[..2].copy_from_slice(&[Some(DATA as u32), Some((DATA >> 32) as u32)]);
        let dispatch = Dispatch {
            generation: target.generation,
            program: CODE,
            rsrc1: DENORMALS | 4 << 6 | 7,
            rsrc2: 1 << 15 | 2 << 1,
            rsrc3: 0,
            user_data,
            num_thread: [target.lanes() as u32, 1, 1],
            start: [0; 3],
            groups: [1; 3],
            partial_groups: false,
            wave_size: target.wave_size,
            tmpring_size: None,
            scratch_base: None,
        };
        let mut machine = Self {
            bytes: vec![0; SIZE],
            dispatch,
            log: Vec::new(),
        };
        machine.write(CODE, code);
        machine
    }

    /// As `new`, for a snippet that ends where it ends.
    pub fn running(target: Target, snippet: &str) -> Self {
        Self::new(
            target,
            &llvm::assemble(target, &format!("{snippet}; s_endpgm")),
        )
    }

    pub fn write<T: bytemuck::Pod>(&mut self, address: u64, values: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        self.bytes[(address - CODE) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn read<T: bytemuck::Pod>(&self, address: u64, count: usize) -> Vec<T> {
        bytemuck::pod_collect_to_vec(
            &self.bytes[(address - CODE) as usize..][..count * size_of::<T>()],
        )
    }

    pub fn run(&mut self) -> Result<Counters, ShaderError> {
        shader::run(&self.dispatch.clone(), self, 1_000_000)
    }

    pub fn check(&mut self) -> (Result<Counters, ShaderError>, Vec<Finding>) {
        shader::check(&self.dispatch.clone(), self, 1_000_000, None)
    }

    /// The hazards of a run that must not fail.
    #[track_caller]
    pub fn findings(&mut self) -> Vec<Finding> {
        let (outcome, findings) = self.check();
        outcome.unwrap();
        findings
    }

    fn place(&mut self, span: &Span) -> Result<&mut [u8], MemoryFault> {
        let start = span.address.wrapping_sub(CODE) as usize;
        let place = self
            .bytes
            .get_mut(start..)
            .and_then(|rest| rest.get_mut(..span.len));
        place.ok_or(MemoryFault {
            rule: "unmapped",
            address: span.address,
            detail: format!("{span:x?}"),
        })
    }
}

impl Memory for Machine {
    fn load(
        &mut self,
        access: Access,
        spans: &[Span],
        mut data: &mut [u8],
    ) -> Result<(), MemoryFault> {
        if access.port != Port::Instruction {
            self.log.push((false, access, spans.to_vec()));
        }
        for span in spans {
            data.split_off_mut(..span.len)
                .unwrap()
                .copy_from_slice(self.place(span)?);
        }
        assert!(data.is_empty());
        Ok(())
    }

    fn store(
        &mut self,
        access: Access,
        spans: &[Span],
        mut data: &[u8],
    ) -> Result<(), MemoryFault> {
        self.log.push((true, access, spans.to_vec()));
        for span in spans {
            self.place(span)?
                .copy_from_slice(data.split_off(..span.len).unwrap());
        }
        assert!(data.is_empty());
        Ok(())
    }
}

/// What a lane starts with in v[2:3], v[4:5] and v[6:7].
pub type Inputs = [u64; 3];

/// Loads each lane's inputs, clears v[8:9], and leaves the lane's number in v0.
const PROLOGUE: &str = "v_lshlrev_b32 v1, 5, v0; global_load_dwordx4 v[2:5], v1, s[0:1]; \
    global_load_dwordx2 v[6:7], v1, s[0:1] offset:16; v_mov_b32 v8, 0; v_mov_b32 v9, 0";

/// Stores v[8:9] of every lane.
const EPILOGUE: &str =
    "s_mov_bW EXEC, -1; global_store_dwordx2 v1, v[8:9], s[0:1] offset:24; s_endpgm";

/// A snippet, assembled between a prologue and an epilogue.
pub struct Snippet {
    pub target: Target,
    pub machine: Machine,
}

impl Snippet {
    pub fn new(target: Target, text: &str) -> Self {
        let code = llvm::assemble(target, &format!("{PROLOGUE}; {text}; {EPILOGUE}"));
        Self {
            target,
            machine: Machine::new(target, &code),
        }
    }

    /// Gives each lane its inputs, and returns its v[8:9].
    pub fn run(&mut self, inputs: &[Inputs]) -> Result<Vec<u64>, ShaderError> {
        let records: Vec<_> = inputs.iter().map(|&[a, b, c]| [a, b, c, 0]).collect();
        self.machine.write(DATA, &records);
        self.machine.run()?;
        Ok(self
            .machine
            .read::<[u64; 4]>(DATA, self.target.lanes())
            .iter()
            .map(|record| record[3])
            .collect())
    }
}

/// Calls `check` with each snippet's index, on every target that has its instructions.
///
/// Fails if some snippet ran nowhere.
pub fn on_every_target(snippets: &[&str], mut check: impl FnMut(usize, &mut Snippet)) {
    let mut unrun: BTreeSet<_> = snippets.iter().collect();
    for target in Target::all() {
        let mut code = llvm::assemble_each(target, &[snippets, &[PROLOGUE, EPILOGUE]].concat());
        let (epilogue, prologue) = (code.pop().flatten().unwrap(), code.pop().flatten().unwrap());
        for (index, body) in code.into_iter().enumerate() {
            let Some(body) = body else { continue };
            let machine = Machine::new(target, &[&prologue[..], &body, &epilogue].concat());
            check(index, &mut Snippet { target, machine });
            unrun.remove(&snippets[index]);
        }
    }
    assert!(unrun.is_empty(), "no target assembles {unrun:#?}");
}

/// Bit patterns that are edge cases as integers or as floats of some width, and random ones.
pub fn awkward_bits(random: &mut fastrand::Rng) -> u64 {
    const EDGES: [u32; 16] = [
        0,
        1,
        2,
        15,
        31,
        32,
        63,
        0x7fff_ffff,
        0x8000_0000,
        0xffff_ffff,
        0x7f80_0000,
        0xff80_0000,
        0x7fc0_7e00,
        0x3f80_3c00,
        0x7c00_8000,
        0x00ff_ffff,
    ];
    let mut dword = || match random.u8(..4) {
        0 => EDGES[random.usize(..EDGES.len())],
        1 => ((random.f32() - 0.5) * 200.0).to_bits(),
        _ => random.u32(..),
    };
    u64::from(dword()) << 32 | u64::from(dword())
}
