//! Runs clang on LLVM IR.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, io};

use gpuderby_pm4::{Chip, Generation};
use sha2::{Digest, Sha256};

use super::{folding, hiding, hoisting, undefined};
use crate::file::RemoveOnExit;
use crate::kernel::cache::{Cache, Key};

/// The generic targets. Each runs on every chip of its generation.
pub const TARGETS: [&str; 5] = [
    "gfx9-generic",
    "gfx10-1-generic",
    "gfx10-3-generic",
    "gfx11-generic",
    "gfx12-generic",
];

/// Generic targets arrived in LLVM 19.
const OLDEST_VERSION: u32 = 19;

/// The release that the tests use comes first.
const CANDIDATES: [&str; 5] = ["clang-22", "clang", "clang-21", "clang-20", "clang-19"];

const OVERRIDE: &str = "GPUDERBY_CLANG";

/// In a cache key, in place of a banner.
const ANY_CLANG: &str = "any";

const FLAGS: &[&str] = &[
    "--target=amdgcn-amd-amdhsa",
    "-mcode-object-version=6",
    "-nogpulib",
    "-O3",
    // A module whose definitions do not dominate their uses must be an error, not a crash.
    "-fverify-intermediate-code",
    // Private arrays moved to shared memory would need the dispatch packet, a hidden argument.
    "-mllvm",
    "-disable-promote-alloca-to-lds",
    // Limits for the hints `Fully` and `IfSmall`. A longer array would not fit in registers.
    "-mllvm",
    "-pragma-unroll-full-max-iterations=128",
    "-mllvm",
    "-pragma-unroll-threshold=1024",
    "-w",
    "-x",
    "ir",
];

/// An edit of the IR, part-way through compilation, that keeps some releases from a known fault.
pub(super) struct Repair {
    pub versions: RangeInclusive<u32>,
    /// Has LLVM print the module at that point.
    pub dump: &'static str,
    /// A pass that comes later, and that clang can stop at.
    pub stop: &'static str,
    pub edit: fn(&str) -> String,
    /// Has clang take the edited module up again.
    pub resume: &'static [&'static str],
}

const REPAIRS: [Repair; 2] = [undefined::REPAIR, hoisting::REPAIR];

/// Why no code object was made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClangError {
    /// The target is no chip, and not one of [`TARGETS`].
    #[error("unknown target `{0}`: use a chip from gfx900 to gfx1201 other than CDNA, or one of {targets}", targets = TARGETS.join(", "))]
    UnknownTarget(String),
    /// No recent enough clang is on the search path.
    #[error(
        "compiling a shader for the direct path needs clang {OLDEST_VERSION} or later: \
         install clang-22 and lld-22, or set {OVERRIDE}"
    )]
    ClangMissing,
    /// `GPUDERBY_CLANG` names something that cannot be used.
    #[error("{OVERRIDE} names `{}`, which is not a working clang {OLDEST_VERSION} or later", .0.display())]
    BadOverride(PathBuf),
    /// clang is there, but its linker is not.
    #[error("clang {version} cannot find its linker: install lld-{version}")]
    LinkerMissing {
        /// clang's major version.
        version: u32,
    },
    /// This release of clang has a known fault, and could not be kept from it.
    #[error("clang {version} may compile this shader wrongly: set {OVERRIDE} to another release")]
    Unsound {
        /// clang's major version.
        version: u32,
    },
    /// clang refused the module, with this message.
    #[error("clang failed: {0}")]
    Failed(String),
    /// clang could not be run, or its files could not be written or read.
    #[error("cannot run clang: {0}")]
    Io(#[from] io::Error),
}

/// Makes a version 6 code object for `target` from the IR that [`lower`](super::lower) gives.
///
/// Uses the program that `GPUDERBY_CLANG` names, or else `clang-22`, or else any clang from 19 on.
/// Objects are cached, and with no clang the one that was made last serves.
///
/// # Errors
///
/// If clang or lld is missing, the target is unknown, or clang refuses the module.
pub fn compile(ir: &str, target: &str) -> Result<Vec<u8>, ClangError> {
    generation_of(target)?;
    let (cache, inputs) = (Cache::shared(), fingerprint(ir, target));
    let made_by = |banner: &str| Key::new("clang", [&inputs, banner].map(str::as_bytes));
    let object = match Clang::find() {
        Ok(clang) => cache.get_or_make(made_by(&clang.banner), || {
            let object = clang.compile(ir, target);
            object.inspect(|object| cache.put(made_by(ANY_CLANG), object))
        }),
        Err(missing) => cache.get_or_make(made_by(ANY_CLANG), || Err(missing)),
    };
    Ok(object?.to_vec())
}

/// The generation of a target that [`compile`] accepts.
///
/// # Errors
///
/// If it is neither one of [`TARGETS`] nor a chip that the direct path drives.
pub fn generation_of(target: &str) -> Result<Generation, ClangError> {
    let mut all = Generation::ALL.iter().copied();
    (all.find(|it| it.generic_target() == target))
        .or(Chip::named(target).map(|chip| chip.generation()))
        .ok_or_else(|| ClangError::UnknownTarget(target.to_owned()))
}

/// Whether [`compile`] would find a clang to use.
pub fn has_clang() -> bool {
    Clang::find().is_ok()
}

/// A hash, in hexadecimal, of all that [`compile`] passes to clang.
///
/// Code objects embed the revision of the clang that made them, so their bytes cannot tell whether
/// they are up to date. This can.
pub fn fingerprint(ir: &str, target: &str) -> String {
    let mut hash = Sha256::new();
    for input in [FLAGS, hoisting::REPAIR.resume, &[target, ir]].concat() {
        hash.update(input);
        hash.update([0]);
    }
    format!("{:x}", hash.finalize())
}

#[derive(Debug)]
struct Clang {
    program: OsString,
    version: u32,
    /// What `--version` prints.
    banner: String,
}

impl Clang {
    /// Searches until one is found, and then keeps it: each look starts a process.
    fn find() -> Result<&'static Self, ClangError> {
        static FOUND: OnceLock<Clang> = OnceLock::new();
        if let Some(clang) = FOUND.get() {
            return Ok(clang);
        }
        let clang = Self::choose(
            env::var_os(OVERRIDE).filter(|name| !name.is_empty()),
            &CANDIDATES,
        )?;
        Ok(FOUND.get_or_init(|| clang))
    }

    fn choose(named: Option<OsString>, candidates: &[&str]) -> Result<Self, ClangError> {
        match named {
            Some(program) => {
                Self::probe(&program).ok_or_else(|| ClangError::BadOverride(program.into()))
            }
            None => candidates
                .iter()
                .find_map(|name| Self::probe(name.as_ref()))
                .ok_or(ClangError::ClangMissing),
        }
    }

    fn probe(program: &OsStr) -> Option<Self> {
        let output = Command::new(program).arg("--version").output().ok()?;
        let banner = String::from_utf8_lossy(&output.stdout).into_owned();
        Some(Self {
            program: program.to_owned(),
            version: usable_version(&banner)?,
            banner,
        })
    }

    fn compile(&self, ir: &str, target: &str) -> Result<Vec<u8>, ClangError> {
        let attempt = |ir: &str| {
            let (object, stderr) = self.compile_repaired(ir, target)?;
            let is_sound = self.version > folding::LAST_VERSION
                || stderr.contains(folding::HEADING) && !folding::is_at_risk(&stderr);
            Ok::<_, ClangError>(is_sound.then_some(object))
        };
        let ir = match self.version {
            // This release takes an unsigned number for short if it knows of leading ones.
            19 => &hiding::hide(ir, &["udiv", "urem"], 32, 1),
            _ => ir,
        };
        match attempt(ir)? {
            Some(object) => Ok(object),
            None => attempt(&folding::hide_operands(ir))?.ok_or(self.unsound()),
        }
    }

    fn unsound(&self) -> ClangError {
        ClangError::Unsound {
            version: self.version,
        }
    }

    /// Gives what the last [`run`](Self::run) does.
    fn compile_repaired(&self, ir: &str, target: &str) -> Result<(Vec<u8>, String), ClangError> {
        let applies = |repair: &Repair| repair.versions.contains(&self.version);
        let Some(repair) = REPAIRS.into_iter().find(applies) else {
            return self.run(ir, target, &[]);
        };
        let flags = [
            "-fno-discard-value-names",
            "-mllvm",
            repair.dump,
            "-mllvm",
            "-print-module-scope",
            "-S",
            "-mllvm",
            repair.stop,
        ];
        let (_, stderr) = self.run(ir, target, &flags)?;
        let module = dumped(&stderr).ok_or(self.unsound())?;
        self.run(&(repair.edit)(module), target, repair.resume)
    }

    /// Gives the object, and what clang printed.
    fn run(&self, ir: &str, target: &str, flags: &[&str]) -> Result<(Vec<u8>, String), ClangError> {
        let folder = tempfile::tempdir()?;
        let (source, object) = (
            folder.path().join("kernel.ll"),
            folder.path().join("kernel.hsaco"),
        );
        let _removal = [&source, &object, folder.path()].map(RemoveOnExit::new);
        fs::write(&source, ir)?;
        let output = Command::new(&self.program)
            .arg(format!("-mcpu={target}"))
            .args(FLAGS)
            .args(flags)
            .args(["-mllvm", folding::DUMP])
            .args([&source, Path::new("-o"), &object])
            .output()?;
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        if !output.status.success() {
            return Err(self.diagnose(&stderr));
        }
        Ok((fs::read(object)?, stderr))
    }

    fn diagnose(&self, stderr: &str) -> ClangError {
        if stderr.contains("unable to execute command") && stderr.contains("doesn't exist")
            || stderr.contains("posix_spawn failed")
        {
            return ClangError::LinkerMissing {
                version: self.version,
            };
        }
        let cause = stderr
            .lines()
            .find(|line| line.contains("error"))
            .unwrap_or(stderr);
        ClangError::Failed(cause.trim().to_owned())
    }
}

/// The module in what clang printed.
fn dumped(stderr: &str) -> Option<&str> {
    let before_machine_code = stderr.split(folding::HEADING).next()?;
    let (_, dump) = before_machine_code.split_once("*** IR Dump ")?;
    Some(dump.split_once('\n')?.1)
}

/// The major version in the output of `clang --version`, if it is recent enough.
fn usable_version(banner: &str) -> Option<u32> {
    let (_, rest) = banner.split_once("clang version ")?;
    rest.split('.')
        .next()?
        .parse()
        .ok()
        .filter(|&major| major >= OLDEST_VERSION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clang_19_or_later_is_usable() {
        assert_eq!(
            usable_version("Debian clang version 22.1.0 (1~deb12u1)"),
            Some(22)
        );
        assert_eq!(usable_version("AMD clang version 19.0.0git"), Some(19));
        assert_eq!(usable_version("Debian clang version 14.0.6"), None);
        assert_eq!(usable_version("gcc (Debian 12.2.0-14) 12.2.0"), None);
    }

    #[test]
    fn a_missing_clang_says_what_to_install() {
        let error = Clang::choose(None, &["no-such-clang"]).unwrap_err();
        assert!(
            error.to_string().contains("install clang-22 and lld-22"),
            "{error}"
        );
    }

    #[test]
    fn a_bad_override_is_reported_and_not_passed_over() {
        let error = Clang::choose(Some("no-such-clang".into()), &CANDIDATES).unwrap_err();
        assert!(matches!(error, ClangError::BadOverride(_)), "{error}");
    }

    #[test]
    fn a_missing_linker_says_what_to_install() {
        let clang = Clang {
            program: "clang".into(),
            version: 21,
            banner: String::new(),
        };
        let error = clang.diagnose("clang: error: unable to execute command: posix_spawn failed: No such file or directory");
        assert!(error.to_string().contains("install lld-21"), "{error}");
    }

    #[test]
    fn a_refused_module_gives_clangs_reason() {
        let error = compile("not IR", TARGETS[0]).unwrap_err();
        assert!(
            error.to_string().contains("expected top-level entity"),
            "{error}"
        );
    }

    #[test]
    fn an_unknown_target_is_refused_by_name() {
        assert!(
            matches!(compile("", "gfx803"), Err(ClangError::UnknownTarget(name)) if name == "gfx803")
        );
    }
}
