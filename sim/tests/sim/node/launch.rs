//! A correct launch of a compiled kernel, in a form that a test can spoil.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use gpuderby_sim::Violation;
use object::{Object, ObjectSegment, ObjectSymbol};

use super::client::{Buffer, Client, GFX, halves};
use super::commands::{opening, set_register};

pub const PGM_LO: u32 = 0x20c;
pub const RSRC1: u32 = 0x212;
pub const RSRC2: u32 = 0x213;
pub const TMPRING_SIZE: u32 = 0x218;
const INTERLEAVE: u32 = 0x22f;
pub const USER_DATA: u32 = 0x240;
pub const WAVE32: u32 = 1 << 15;
/// The elements of each array: two work-groups.
pub const LEN: usize = 128;
/// What the kernels add.
pub const K: u32 = 1000;

/// `kernels.cl` as a code object for the generic target of `chip`.
pub fn code_object(chip: &str) -> Arc<[u8]> {
    static COMPILED: Mutex<BTreeMap<&str, Arc<[u8]>>> = Mutex::new(BTreeMap::new());
    let target = match &chip[..6] {
        "gfx900" | "gfx90c" => "gfx9",
        "gfx101" => "gfx10-1",
        "gfx103" => "gfx10-3",
        "gfx110" | "gfx115" => "gfx11",
        _ => "gfx12",
    };
    let compile = || {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let status = Command::new("clang-22")
            .args([
                "-target",
                "amdgcn-amd-amdhsa",
                "-nogpulib",
                "-O2",
                "-mcode-object-version=6",
                "-cl-no-stdinc",
                "-w",
            ])
            .arg(format!("-mcpu={target}-generic"))
            .args([
                concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sim/node/kernels.cl"),
                "-o",
            ])
            .arg(&file)
            .status();
        assert!(status.expect("clang-22 is installed").success());
        std::fs::read(&file).unwrap().into()
    };
    Arc::clone(
        COMPILED
            .lock()
            .unwrap()
            .entry(target)
            .or_insert_with(compile),
    )
}

/// A code object laid out by its virtual addresses, and one kernel in it.
pub struct Image {
    pub words: Vec<u32>,
    /// The kernel's code, as indices of `words`.
    pub code: std::ops::Range<usize>,
    /// Where that code lies in the file, in bytes.
    pub file_offset: u64,
    descriptor: [u32; 16],
}

impl Image {
    pub fn new(chip: &str, kernel: &str) -> Self {
        let bytes = code_object(chip);
        let file = object::File::parse(&*bytes).unwrap();
        let symbol = file.symbol_by_name(kernel).unwrap();
        let (mut words, mut file_offset) = (vec![0_u32; 0x2000], 0);
        for segment in file.segments() {
            let data = segment.data().unwrap();
            bytemuck::cast_slice_mut(&mut words)[segment.address() as usize..][..data.len()]
                .copy_from_slice(data);
            if let Some(within) = symbol
                .address()
                .checked_sub(segment.address())
                .filter(|&within| within < segment.size())
            {
                file_offset = segment.file_range().0 + within;
            }
        }
        let descriptor = file
            .symbol_by_name(&format!("{kernel}.kd"))
            .unwrap()
            .address() as usize
            / 4;
        let code = symbol.address() as usize / 4..(symbol.address() + symbol.size()) as usize / 4;
        Self {
            descriptor: words[descriptor..][..16].try_into().unwrap(),
            words,
            code,
            file_offset,
        }
    }
}

pub fn inputs() -> Vec<u32> {
    (0..LEN as u32).map(|index| index * 3).collect()
}

/// What `add` gives after running `times` times in a row.
pub fn sums(times: u32) -> Vec<u32> {
    inputs().iter().map(|x| x + times * K).collect()
}

pub struct Launch<'a> {
    pub client: &'a Client,
    pub image: Image,
    pub code: Buffer,
    pub x: Buffer,
    pub y: Buffer,
    pub kernargs: Buffer,
    /// The register of the first half of the kernarg pointer.
    pub kernarg_register: u32,
    pub registers: BTreeMap<u32, u32>,
    pub groups: u32,
    pub initiator: u32,
}

impl<'a> Launch<'a> {
    pub fn new(client: &'a Client, kernel: &str) -> Self {
        Self::of(client, Image::new(client.inspector.chip(), kernel))
    }

    pub fn of(client: &'a Client, image: Image) -> Self {
        let [lds_bytes, .., rsrc3, rsrc1, rsrc2, properties, _] = image.descriptor;
        let mut registers = BTreeMap::from([
            (0x207, 64),
            (0x208, 1),
            (0x209, 1),
            (RSRC1, rsrc1),
            (RSRC2, rsrc2 | lds_bytes.div_ceil(512) << 15),
            (0x215, 0),
        ]);
        registers.extend([0x216, 0x217, 0x219, 0x21a].map(|mask| (mask, !0)));
        if client.generation() >= 10 {
            registers.extend([
                (0x224, 0),
                (0x225, 0),
                (0x226, 0),
                (0x227, 0),
                (0x228, rsrc3),
                (0x27d, 0),
            ]);
        }
        if client.generation() >= 11 {
            registers.extend([
                (0x22b, !0),
                (0x22c, !0),
                (0x22d, !0),
                (0x22e, !0),
                (0x22f, 256),
            ]);
        }

        // Two pointers and `k`, then the hidden group counts and group sizes.
        let mut block = [0; 80];
        block[4..11].copy_from_slice(&[K, 0, 2, 1, 1, 64 | 1 << 16, 1]);
        let kernargs = client.buffer(&block);
        let packet = client.buffer(&[0, 64 | 1 << 16, 1, LEN as u32, 1, 1]);
        let mut user_data = vec![0; 4 * (properties & 1) as usize];
        user_data.extend(
            (properties & 2 != 0)
                .then_some(halves(packet.address))
                .into_iter()
                .flatten(),
        );
        user_data.extend(
            (properties & 4 != 0)
                .then_some([0, 0])
                .into_iter()
                .flatten(),
        );
        let kernarg_register = USER_DATA + user_data.len() as u32;
        user_data.extend(halves(kernargs.address));
        registers.extend((USER_DATA..).zip(user_data));

        let initiator = if properties & 1 << 10 == 0 {
            5
        } else {
            5 | WAVE32
        };
        let (code, x, y) = (
            client.buffer(&image.words),
            client.buffer(&inputs()),
            client.buffer(&[0; LEN]),
        );
        let mut launch = Self {
            client,
            image,
            code,
            x,
            y,
            kernargs,
            kernarg_register,
            registers,
            groups: 2,
            initiator,
        };
        launch.enter_at(launch.code.address + 4 * launch.image.code.start as u64);
        launch.bind(launch.x.address, launch.y.address);
        launch
    }

    /// Another launch of `kernel`, which reads what this one writes.
    pub fn then(&self, kernel: &str) -> Self {
        let next = Self::new(self.client, kernel);
        next.bind(self.y.address, next.y.address);
        next
    }

    /// Erases the ELF header, so that the simulator knows no more of the kernel than a GPU does.
    pub fn bare(self) -> Self {
        self.code.write(0, &[0; 16]);
        self
    }

    pub fn code_words(&self) -> Vec<u32> {
        self.image.words[self.image.code.clone()].to_vec()
    }

    pub fn enter_at(&mut self, address: u64) {
        self.registers.extend([
            (PGM_LO, (address >> 8) as u32),
            (PGM_LO + 1, (address >> 40) as u32),
        ]);
    }

    pub fn bind(&self, x: u64, y: u64) {
        self.kernargs
            .write(0, [halves(x), halves(y)].as_flattened());
    }

    pub fn register(&mut self, offset: u32) -> &mut u32 {
        self.registers.get_mut(&offset).unwrap()
    }

    pub fn dispatch_packet(&self) -> Vec<u32> {
        vec![0xc003_1502, self.groups, 1, 1, self.initiator]
    }

    pub fn register_packets(&self) -> Vec<u32> {
        let mut registers = self.registers.clone();
        let pointer = [0, 1].map(|half| registers.remove(&(self.kernarg_register + half)));
        let mut words: Vec<u32> = registers
            .into_iter()
            .flat_map(|(offset, value)| {
                match (offset, self.client.generation(), self.client.ring) {
                    (INTERLEAVE, 12, GFX) => vec![0xc001_9b00, 2 << 28 | offset, value],
                    _ => set_register(offset, value),
                }
            })
            .collect();
        if let [Some(low), Some(high)] = pointer {
            words.extend([0xc002_7600, self.kernarg_register, low, high]);
        }
        words
    }

    /// The registers and the dispatch.
    pub fn packets(&self) -> Vec<u32> {
        [self.register_packets(), self.dispatch_packet()].concat()
    }

    /// A whole submission.
    pub fn job(&self) -> Vec<u32> {
        [opening(self.client), self.packets()].concat()
    }

    pub fn run(&self) -> Result<(), Violation> {
        self.client.run(&self.job())
    }

    /// Asserts that the launch, as it stands, adds `K` to each input.
    #[track_caller]
    pub fn assert_adds(&self) {
        self.y.write(0, &[0; LEN]);
        self.run().unwrap();
        assert_eq!(self.y.read(LEN), sums(1));
    }
}
