//! Mesa's unmodified drivers on the simulator.
//!
//! Their own packets and shaders giving right answers shows that the simulator reads the hardware as
//! they do. RADV's registers then show that the direct path does too.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use gpuderby::work::{Request, test_cases};
use gpuderby_sim::isa::{Generation, WaveSize};

use crate::disassembler::{Target, assert_agreement};
use crate::support::{Finished, User, path};

/// The first test case of each built-in operation in each type, as the command line takes it.
fn works() -> Vec<String> {
    let (mut works, mut seen) = (Vec::new(), HashSet::new());
    for words in test_cases() {
        let Request {
            op,
            shape,
            settings,
            dtype,
            ..
        } = words.parse().unwrap();
        let dtype = dtype.unwrap_or_default();
        if seen.insert((op.clone(), dtype)) {
            let sizes = shape
                .iter()
                .map(|(letter, size)| format!(" --shape {letter}={size}"));
            let settings = settings
                .iter()
                .map(|(key, value)| format!(" --set {key}={value}"));
            works.push(format!(
                "{op} --dtype {dtype}{}",
                String::from_iter(sizes.chain(settings))
            ));
        }
    }
    works
}

/// Each path, and the start of its driver's name.
const DRIVERS: [(&str, &str); 4] = [
    ("direct", "amdgpu"),
    ("vulkan", "radv, Mesa"),
    ("opengl", "radeonsi, Mesa"),
    ("opengl-spirv", "radeonsi, Mesa"),
];

/// How a register may differ between our dispatch and RADV's.
#[derive(Clone, Copy)]
enum Allowed {
    /// In these bits.
    Bits(u32),
    /// By being this pair of values, ours first; `None` is never set.
    Values(Option<u32>, Option<u32>),
    /// In any way.
    Freely,
}

use Allowed::{Bits, Freely, Values};

/// Every difference, by the start of the register's name after `COMPUTE_`, with its reason.
#[rustfmt::skip]
const DIFFERENCES: &[(&str, Allowed, &str)] = &[
    ("PGM_LO", Bits(!0), "the code lies at another address"),
    ("PGM_HI", Bits(!0), "RADV uses the upper half of the address space"),
    ("USER_DATA", Freely, "we follow the HSA launch ABI, and RADV passes descriptors"),
    ("DISPATCH_INITIATOR", Bits(1 << 15), "clang compiles for wave32 on RDNA, and RADV for wave64"),
    ("DISPATCH_INITIATOR", Bits(1 << 13), "RADV 25 enables tunnelling, which only high-priority queues use"),
    ("DISPATCH_TUNNEL", Values(Some(0), None), "RADV 22 does not clear it; radeonsi and RADV 25 do"),
    ("DISPATCH_INTERLEAVE", Values(Some(256), Some(64)), "Mesa recommends 256, and RADV uses the value for ray tracing"),
    ("PGM_RSRC1", Bits(0x3ff), "the two compilers need different numbers of registers"),
    ("PGM_RSRC1", Bits(3 << 16), "clang keeps f32 denormals, which Vulkan lets RADV flush"),
    ("PGM_RSRC1", Bits(1 << 20), "PRIV keeps GFX11.0 from hanging when waves are saved; radeonsi sets it too"),
    ("PGM_RSRC1", Bits(1 << 23), "clang compiles for IEEE mode, which quiets signalling NaNs"),
    ("PGM_RSRC1", Bits(3 << 30), "each compiler chooses MEM_ORDERED and FWD_PROGRESS to suit the waits in its code"),
    ("PGM_RSRC2", Bits(0x1f << 1), "the launch ABIs have different numbers of user SGPRs"),
    ("PGM_RSRC2", Bits(0xf << 7), "each compiler asks for the work-group IDs and information that its code reads"),
    ("PGM_RSRC3", Bits(0xff << 4), "clang asks for its code to be prefetched"),
    ("PIPELINESTAT_ENABLE", Values(None, Some(1)), "RADV 25 counts invocations for Vulkan's statistics queries"),
    ("STATIC_THREAD_MGMT_SE", Values(Some(0), Some(!0)), "RADV 22 also enables engines that do not exist; the simulator refuses 0 for one that does"),
    ("TMPRING_SIZE", Values(Some(0), None), "RADV leaves it alone when there is no scratch"),
];

/// Holds the decoder against LLVM on every shader that the simulator saved in `folder`.
fn assert_decoded_as_llvm_does(folder: &Path) {
    let files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap())
        .collect();
    let mut checked = 0;
    for &generation in Generation::ALL {
        for wave_size in [WaveSize::Wave32, WaveSize::Wave64] {
            let prefix = format!("{}-w{}-", generation.processor(), wave_size.lanes());
            let own = files
                .iter()
                .filter(|file| file.file_name().to_string_lossy().starts_with(&prefix));
            let shaders: Vec<_> = own
                .map(|file| std::fs::read(file.path()).unwrap())
                .collect();
            if !shaders.is_empty() {
                assert_agreement(
                    Target {
                        generation,
                        wave_size,
                    },
                    &shaders.concat(),
                    &prefix,
                );
            }
            checked += shaders.len();
        }
    }
    // Ours, RADV's and radeonsi's for each work.
    assert!(
        checked == files.len() && checked >= 3 * works().len(),
        "{files:?}"
    );
}

pub struct Mesa {
    /// The folder of an unpacked Mesa 25, or `None` for the system's Mesa.
    pub folder: Option<std::ffi::OsString>,
}

impl Mesa {
    /// The one from `scripts/fetch-mesa25`.
    pub fn fetched() -> Self {
        let folder = Some(std::env::var_os("GPUDERBY_MESA25").expect("GPUDERBY_MESA25"));
        Self { folder }
    }

    pub fn user(&self) -> User {
        // A cached shader would make the result depend on earlier runs.
        let user = User::new().with("MESA_SHADER_CACHE_DISABLE", "true");
        let Some(folder) = self.folder.as_ref().map(Path::new) else {
            return user;
        };
        let libraries = format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        user.with("LD_LIBRARY_PATH", folder.join(libraries)).with(
            "VK_ICD_FILENAMES",
            folder.join("usr/share/vulkan/icd.d/radeon_icd.json"),
        )
    }

    fn judge(&self, chip: &str) {
        let code = tempfile::tempdir().unwrap();
        for work in &works() {
            self.assert_right_answers(chip, work, code.path());
        }
        assert_decoded_as_llvm_does(code.path());
        let [ours, theirs] = ["direct", "vulkan"].map(|path| self.dispatches(chip, path));
        let ours = ours.last().expect("the direct path dispatched");
        // RADV also copies buffers with shaders of its own.
        let same_work = |theirs: &&Dispatch| theirs.groups == ours.groups;
        let theirs = theirs
            .iter()
            .find(same_work)
            .expect("RADV dispatched the same work-groups");
        let unexplained = unexplained(&ours.registers, &theirs.registers);
        assert!(unexplained.is_empty(), "on {chip}: {unexplained:#?}");
    }

    fn assert_right_answers(&self, chip: &str, work: &str, code: &Path) {
        let paths = DRIVERS.map(|(name, _)| name).join(",");
        let finished = self.user().with("GPUDERBY_SIM_DUMP", code).run(&format!(
            "probe {work} --device sim:{chip} --path {paths} --samples 1 --warmup 0 --json"
        ));
        assert!(
            finished.status == Some(0) && !finished.stderr.contains("gpuderby-sim:"),
            "{work} on {chip}: {}",
            finished.stderr
        );
        let result = finished.json();
        for (name, driver) in DRIVERS {
            let entry = path(&result, name);
            assert!(
                entry["status"] == "ok" && entry["device_kind"] == "simulated",
                "{work} on {chip}: {entry}"
            );
            let version = if self.folder.is_some() && name != "direct" {
                " 25."
            } else {
                ""
            };
            assert!(
                entry["driver"]
                    .as_str()
                    .unwrap()
                    .starts_with(&format!("{driver}{version}")),
                "{entry}"
            );
        }
    }

    /// What `path` dispatches for a GEMM so narrow that every wave size gets the smallest tile.
    fn dispatches(&self, chip: &str, path: &str) -> Vec<Dispatch> {
        let user = self.user().with("GPUDERBY_SIM_TRACE", "trace");
        user.json(&format!(
            "run gemm --shape m=430,n=50,k=8 --device sim:{chip} --path {path} --out c=c.npy"
        ));
        std::fs::read_to_string(user.file("trace"))
            .unwrap()
            .lines()
            .map(Dispatch::parse)
            .collect()
    }
}

type Registers = BTreeMap<String, u32>;

/// A line of the simulator's trace.
struct Dispatch {
    groups: String,
    registers: Registers,
}

impl Dispatch {
    fn parse(line: &str) -> Self {
        let words: BTreeMap<_, _> = line
            .split(' ')
            .filter_map(|word| word.split_once('='))
            .collect();
        let register = |(name, value): (&&str, &&str)| {
            Some((
                name.strip_prefix("COMPUTE_")?.to_owned(),
                u32::from_str_radix(&value[2..], 16).unwrap(),
            ))
        };
        Self {
            groups: words["groups"].into(),
            registers: words.iter().filter_map(register).collect(),
        }
    }
}

/// The differences for which `DIFFERENCES` has no reason.
fn unexplained(ours: &Registers, theirs: &Registers) -> Vec<String> {
    let names: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    let describe = |name: &String| {
        let (ours, theirs) = (ours.get(name).copied(), theirs.get(name).copied());
        let mut differing = ours.zip(theirs).map(|(ours, theirs)| ours ^ theirs);
        for &(_, allowed, _) in DIFFERENCES
            .iter()
            .filter(|(start, ..)| name.starts_with(start))
        {
            match allowed {
                Bits(bits) => differing = differing.map(|differing| differing & !bits),
                Values(our, their) if (our, their) != (ours, theirs) => {}
                Values(..) | Freely => return None,
            }
        }
        (differing != Some(0)).then(|| format!("{name}: ours {ours:x?}, RADV's {theirs:x?}"))
    };
    names.into_iter().filter_map(describe).collect()
}

#[test]
fn a_difference_with_no_reason_is_found() {
    let registers = |line| Dispatch::parse(line).registers;
    let ours =
        registers("groups=1 COMPUTE_PGM_RSRC1=0x1 COMPUTE_PGM_RSRC2=0x0 COMPUTE_TMPRING_SIZE=0x0");
    let theirs =
        registers("groups=1 COMPUTE_PGM_RSRC1=0x2 COMPUTE_PGM_RSRC2=0x8000 COMPUTE_START_X=0x0");
    assert_eq!(
        unexplained(&ours, &theirs),
        [
            "PGM_RSRC2: ours Some(0), RADV's Some(8000)",
            "START_X: ours None, RADV's Some(0)"
        ]
    );
}

#[test]
fn a_reset_in_the_last_job_is_reported() {
    assert_last_reset_is_reported(&Mesa { folder: None });
}

#[test]
#[ignore = "needs scripts/fetch-mesa25"]
fn so_it_is_under_mesa_25_which_hides_it() {
    assert_last_reset_is_reported(&Mesa::fetched());
}

/// On an APU the result is read in place, so no later submission makes the driver notice.
fn assert_last_reset_is_reported(mesa: &Mesa) {
    for name in ["vulkan", "opengl"] {
        let user = mesa.user();
        let kernel = "#version 450
            layout(binding = 0) buffer Y { float y[]; };
            void main() { y[0] = 7.0; }";
        let job = "source = 'k.comp'\ngroups = [1]\n[[buffer]]\nname = 'y'\nshape = [1]";
        std::fs::write(user.file("k.comp"), kernel).unwrap();
        std::fs::write(user.file("k.toml"), job).unwrap();
        // Each job in turn, until the reset comes too late to strike any.
        let run = |job| {
            let device = format!("sim:gfx1036,fault=reset@{job}");
            user.run(&format!(
                "run k.toml --path {name} --device {device} --out y=y.npy"
            ))
        };
        let lost = (1..9).map(run).take_while(|it| it.status != Some(0));
        let is_reported = |it: &Finished| it.stderr.contains("reset") || it.stderr.contains("lost");
        let lost = Vec::from_iter(lost);
        assert!(!lost.is_empty() && lost.iter().all(is_reported), "{lost:?}");
        let written = std::fs::read(user.file("y.npy")).unwrap();
        assert!(written.ends_with(&7_f32.to_le_bytes()), "{name}");
    }
}

#[test]
fn every_built_in_operation_is_judged() {
    for name in gpuderby::work::NAMES {
        let is_of_it = |work: &String| work.split(' ').next() == Some(name);
        assert!(works().iter().any(is_of_it), "{name}");
    }
}

/// A module with one test a chip, so that they run side by side.
macro_rules! judged_by {
    ($module:ident, $judge:ident: $($(#[$mark:meta])? $chip:ident),+) => {
        mod $module {
            $(#[test]
            $(#[$mark])?
            fn $chip() {
                super::$judge(stringify!($chip));
            })+
        }
    };
    ($module:ident, $judge:ident, $needs:literal: $($chip:ident),+) => {
        judged_by!($module, $judge: $(#[ignore = $needs] $chip),+);
    };
}

fn system_mesa(chip: &str) {
    Mesa { folder: None }.judge(chip);
}

fn mesa_25(chip: &str) {
    Mesa::fetched().judge(chip);
}

// Debian 12's Mesa is older than gfx1151 and gfx1201.
judged_by!(the_systems_mesa_agrees_on, system_mesa: gfx900, gfx90c, gfx1010, gfx1030, gfx1036, gfx1100);
judged_by!(mesa_25_agrees_on, mesa_25, "needs scripts/fetch-mesa25": gfx900, gfx90c, gfx1010, gfx1030, gfx1036, gfx1100, gfx1151, gfx1201);
