//! Runs the program in a folder of its own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
pub const PATHS: [&str; 5] = ["direct", "vulkan", "opengl", "opengl-spirv", "cpu"];

/// A working folder, which is also where the program keeps its state.
pub struct User {
    folder: TempDir,
    environment: Vec<(String, std::ffi::OsString)>,
}

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl User {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            environment: Vec::new(),
        }
    }

    pub fn with(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment
            .push((variable.into(), value.as_ref().into()));
        self
    }

    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The program with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_gpuderby"));
        command.args(line.split_whitespace());
        command
    }

    /// A program from the packages of `tests/requirements.txt`.
    pub fn python_tool(&self, name: &str) -> Command {
        let folder = checked(&mut Command::new(format!("{ROOT}/scripts/python-env")));
        let mut command = self.program(&format!("{}/bin/{name}", folder.trim_end()));
        command.env("HOME", self.folder.path());
        command
    }

    /// Any program, in this user's folder and environment.
    pub fn program(&self, path: &str) -> Command {
        let mut command = Command::new(path);
        command
            .current_dir(self.folder.path())
            .env("XDG_CACHE_HOME", self.file("cache"))
            .env("XDG_DATA_HOME", self.file("data"))
            .env("XDG_STATE_HOME", self.file("state"))
            // Other tests keep the cores busy.
            .env("GPUDERBY_HOST_LOAD", "0");
        command
            .env_remove("GPUDERBY_CACHE")
            // So that a machine with ROCm gives the same tables as one without.
            .env("GPUDERBY_HIP", "no-rocm")
            .env_remove("GPUDERBY_HOST")
            .env_remove("GPUDERBY_SIM")
            .env_remove("GPUDERBY_STORE")
            .envs(self.environment.iter().cloned());
        command
    }

    pub fn run(&self, line: &str) -> Finished {
        Self::finish(self.command(line))
    }

    /// Any larger allocation fails.
    pub fn run_in_200_mib(&self, line: &str) -> Finished {
        let program = self.command(line);
        let mut limited = Command::new("prlimit");
        limited
            .arg(format!("--data={}", 200 << 20))
            .arg(program.get_program())
            .args(program.get_args());
        limited
            .envs(
                program
                    .get_envs()
                    .filter_map(|(name, value)| Some((name, value?))),
            )
            .current_dir(self.folder.path());
        Self::finish(limited)
    }

    pub fn finish(mut command: Command) -> Finished {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Finished {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Runs a command that must succeed, with `--json` added.
    pub fn json(&self, line: &str) -> Value {
        let finished = self.run(&format!("{line} --json"));
        assert_eq!(finished.status, Some(0), "{line}: {}", finished.stderr);
        finished.json()
    }

    /// Runs Python with NumPy as `np`, in the folder.
    pub fn numpy(&self, script: &str) {
        // A distribution's NumPy belongs to its own Python, which need not be first on the path.
        let has_numpy = |python: &&str| {
            Command::new(python)
                .args(["-c", "import numpy"])
                .output()
                .is_ok_and(|output| output.status.success())
        };
        let python = ["/usr/bin/python3", "python3"]
            .into_iter()
            .find(has_numpy)
            .expect("Python with NumPy");
        let script = format!("import numpy as np\n{script}");
        checked(self.program(python).args(["-c", &script]));
    }
}

impl Finished {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Asserts an exit status, and one line on stderr that has each of `words`.
    #[track_caller]
    pub fn assert_refused(&self, status: i32, words: &[&str]) {
        assert_eq!(
            (self.status, self.stderr.lines().count()),
            (Some(status), 1),
            "{self:?}"
        );
        assert!(
            words.iter().all(|word| self.stderr.contains(word)),
            "{words:?} in {self:?}"
        );
    }
}

/// What a command prints. It must succeed.
#[track_caller]
pub fn checked(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {complaint}");
    String::from_utf8(output.stdout).unwrap()
}

/// A path's entry in an object that has `paths`.
pub fn path<'a>(object: &'a Value, name: &str) -> &'a Value {
    object["paths"]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["path"] == name)
        .unwrap()
}
