//! Where a result comes from, and what work it is of.

use std::time::SystemTime;
use std::{env, fs};

use rusqlite::{OptionalExtension, Transaction};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::unix_time;
use crate::tensor::DType;
use crate::work::Chain;

/// Comes between a host's name and its id, where another host of the store has that name.
const NAMESAKE_MARK: char = '~';

/// The run, the host and the time of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Shared by the results of one command or one runtime.
    pub run_id: String,
    /// The user's name for the run.
    pub label: Option<String>,
    /// The host's name. No two hosts that are read from a store have the same.
    pub host: String,
    /// Tells the host from any other, and gives nothing away about it.
    pub host_id: String,
    /// When the result was complete, in seconds.
    pub unix_time: f64,
}

impl Origin {
    /// A run on this host, starting now. With no id it gets a new one.
    pub fn new(label: Option<String>, run_id: Option<String>) -> Self {
        let (host, unix_time) = (host_name(), unix_time(SystemTime::now()));
        // Sorts by time, and is unique across hosts.
        let new_id = || {
            let milliseconds = (unix_time * 1e3) as u64;
            format!("{milliseconds:012x}-{:012x}", fastrand::u64(..1 << 48))
        };
        // A secret goes into the id, or guessing would reveal the name.
        let secret = ["/etc/machine-id", "/proc/sys/kernel/random/boot_id"]
            .into_iter()
            .filter_map(|file| fs::read_to_string(file).ok())
            .find(|secret| secret.trim().len() >= 32);
        Self {
            run_id: run_id.unwrap_or_else(new_id),
            label,
            host_id: digest(&["gpuderby host", &secret.unwrap_or_default(), &host]),
            host,
            unix_time,
        }
    }

    /// The same run, at this moment.
    pub fn now(&self) -> Self {
        Self {
            unix_time: unix_time(SystemTime::now()),
            ..self.clone()
        }
    }

    /// What stands for the host's name in an export.
    pub fn pseudonym(&self) -> String {
        format!("host-{:.8}", self.host_id)
    }

    /// The name that the host calls itself.
    pub fn own_name(&self) -> &str {
        match self.host.rsplit_once(NAMESAKE_MARK) {
            Some((name, id)) if self.host_id.starts_with(id) => name,
            _ => &self.host,
        }
    }

    /// Lists the host under a name that no other has. A true name replaces a pseudonym.
    pub(super) fn register(&self, store: &Transaction) -> rusqlite::Result<()> {
        let (id, name) = (&self.host_id, self.own_name());
        let listed: Option<String> = store
            .prepare_cached("SELECT host FROM hosts WHERE host_id = ?")?
            .query_row([id], |row| row.get(0))
            .optional()?;
        if listed.is_some_and(|listed| listed == name || listed != self.pseudonym()) {
            return Ok(());
        }
        let mut taken = store.prepare("SELECT 1 FROM hosts WHERE host = ?")?;
        let mut free = format!("{name}{NAMESAKE_MARK}{id}");
        for shorter in [format!("{name}{NAMESAKE_MARK}{id:.4}"), name.into()] {
            if !taken.exists([&shorter])? {
                free = shorter;
            }
        }
        let list =
            "INSERT INTO hosts VALUES (?1, ?2) ON CONFLICT (host_id) DO UPDATE SET host = ?2";
        store.execute(list, [id, &free]).map(drop)
    }
}

/// The name in `GPUDERBY_HOST`, or else the system's.
pub fn host_name() -> String {
    env::var_os("GPUDERBY_HOST")
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| nix::unistd::gethostname().unwrap_or_default())
        .to_string_lossy()
        .into_owned()
}

/// What was computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Workload {
    /// The operation's name.
    pub op: String,
    /// Its sizes, as `--shape` takes them.
    pub shape: String,
    /// Its parameters, as `--set` takes them, with spaces between.
    pub settings: String,
    /// The names of the arrays that it reads.
    pub inputs: String,
    /// The type that it computes in.
    pub dtype: DType,
    /// Floating-point operations in one run.
    pub flops: u64,
    /// The least memory traffic of one run.
    pub bytes: u64,
}

impl From<&Chain> for Workload {
    fn from(chain: &Chain) -> Self {
        Self {
            op: chain.name().into(),
            shape: chain.shape(),
            settings: chain.settings(),
            inputs: chain.input_names(),
            dtype: chain.last().element_type(),
            flops: chain.flops(),
            bytes: chain.bytes(),
        }
    }
}

impl Workload {
    /// A hash of all of it. Results may be compared only where it is the same.
    pub fn id(&self) -> String {
        let numbers = format!("{} {} {}", self.dtype, self.flops, self.bytes);
        digest(&[
            &self.op,
            &self.shape,
            &self.settings,
            &self.inputs,
            &numbers,
        ])
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = format!(
            "{} {} {} {}",
            self.op, self.dtype, self.shape, self.settings
        );
        f.pad(line.trim_end())
    }
}

fn digest(parts: &[&str]) -> String {
    let hash = Sha256::digest(parts.join("\0"));
    hash[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
