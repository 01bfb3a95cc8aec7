//! The simulated host: which GPUs it has, and how libc's calls reach them.

mod files;
#[allow(unsafe_code)]
mod hooks;
mod stopwatch;
#[allow(unsafe_code)]
mod sys;
mod topology;
mod tree;

pub use stopwatch::{ioctls_of_this_thread, time_in_ioctls};
pub(crate) use sys::identity;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::{Arc, LazyLock, OnceLock};

use crate::board::Board;
use crate::kernel::File;
use crate::kernel::kfd::Kfd;
use crate::memory::Store;
use crate::spec::{self, Gpu, SpecError};
use crate::violation::report;
use files::Files;
use tree::Tree;

static HOST: OnceLock<Host> = OnceLock::new();

struct Host {
    spec: String,
    gpus: Vec<Gpu>,
    /// One for each of `gpus`.
    boards: Vec<Arc<Board>>,
    /// Built when first looked at; `None` if that failed.
    tree: OnceLock<Option<Tree>>,
    files: Files,
    /// From when `/dev/kfd` is first opened, with the file that stands for it.
    kfd: OnceLock<(Identity, Kfd)>,
}

/// A device node: GPU `gpu`'s render node, or its primary one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Node {
    gpu: usize,
    render: bool,
}

impl Node {
    const MAJOR: u32 = 226;

    fn minor(self) -> u32 {
        self.gpu as u32 + if self.render { 128 } else { 0 }
    }

    fn name(self) -> String {
        let kind = if self.render { "renderD" } else { "card" };
        format!("{kind}{}", self.minor())
    }
}

/// What tells one file from all others: its device and inode numbers.
pub(crate) type Identity = (u64, u64);

impl Host {
    fn new(spec: &str, gpus: Vec<Gpu>) -> Self {
        Self {
            spec: spec.into(),
            boards: gpus.iter().map(|_| Arc::default()).collect(),
            gpus,
            tree: OnceLock::new(),
            files: Files::default(),
            kfd: OnceLock::new(),
        }
    }

    /// The active host, if there is one.
    fn active() -> Option<&'static Self> {
        static SPEC: LazyLock<String> = LazyLock::new(|| {
            std::env::var_os("GPUDERBY_SIM")
                .unwrap_or_default()
                .to_string_lossy()
                .into()
        });
        if SPEC.is_empty() {
            return HOST.get();
        }
        Some(HOST.get_or_init(|| {
            let gpus = spec::parse(&SPEC)
                .inspect_err(|error| report(format_args!("GPUDERBY_SIM: {error}")));
            // A mistyped description still hides the real GPUs: the work was not meant for them.
            Self::new(&SPEC, gpus.unwrap_or_default())
        }))
    }

    fn tree(&self) -> Option<&Tree> {
        let build = || {
            Tree::build(&self.gpus, &self.boards)
                .inspect(|_| sys::at_exit(remove_tree))
                .inspect_err(|error| {
                    report(format_args!("cannot build the simulated /sys: {error}"))
                })
                .ok()
        };
        self.tree.get_or_init(build).as_ref()
    }

    /// Brings the sensors' files up to date, if `path` is one of them and they follow the work.
    fn refresh_sensors(&self, path: &[u8]) {
        let is_a_sensor = ["_input", "_average", "_percent"]
            .iter()
            .any(|end| path.ends_with(end.as_bytes()));
        let gpus = self.gpus.iter().zip(&self.boards).enumerate();
        for (index, (gpu, board)) in gpus.filter(|(_, (gpu, _))| is_a_sensor && gpu.sensors.live) {
            if let Some(Err(error)) = self.tree().map(|it| it.write_sensors(index, gpu, board)) {
                report(format_args!("cannot update the simulated /sys: {error}"));
            }
        }
    }

    fn open_kfd(&self, flags: i32) -> io::Result<OwnedFd> {
        if let Some(errno) = (self.gpus.first()).map_or(Some(libc::ENOENT), |gpu| gpu.kfd_error) {
            return Err(io::Error::from_raw_os_error(errno));
        }
        let store = Store::new()?;
        let identity = sys::identity(store.file().as_raw_fd())?;
        let (_, kfd) = (self.kfd).get_or_init(|| (identity, Kfd::new(&self.gpus, store)));
        sys::reopen(kfd.store.file().as_raw_fd(), flags)
    }

    /// The node that the file `identity` stands for, be it an entry of `/dev/dri` or an open file.
    fn node(&self, identity: Identity) -> Option<Node> {
        let tree = self.tree.get()?.as_ref()?;
        tree.node(identity).or_else(|| self.files.node(identity))
    }
}

extern "C" fn remove_tree() {
    if let Some(tree) = HOST.get().and_then(|host| host.tree.get()?.as_ref()) {
        tree.remove();
    }
}

/// Makes this process see the host that `spec` describes, such as `gfx1100+gfx1036,display`, in place
/// of its real GPUs. Call it before anything looks for a GPU. Child processes are not affected.
///
/// Asking again for the same host changes nothing, so each test of a binary may call it.
///
/// # Errors
/// If `spec` is not understood, or another host is already active.
pub fn activate(spec: &str) -> Result<(), SpecError> {
    let gpus = spec::parse(spec)?;
    let host = HOST.get_or_init(|| Host::new(spec, gpus.clone()));
    if host.gpus == gpus {
        Ok(())
    } else {
        Err(SpecError::AlreadyActive(host.spec.clone()))
    }
}

/// The open simulated file behind `fd`.
pub(crate) fn file(fd: RawFd) -> Option<Arc<File>> {
    HOST.get()?.files.get(fd)
}

/// The process's KFD, if `fd` is the simulated `/dev/kfd`.
fn kfd(fd: RawFd) -> Option<&'static Kfd> {
    let (identity, kfd) = HOST.get()?.kfd.get()?;
    (sys::identity(fd).ok()? == *identity).then_some(kfd)
}

/// Every open simulated file.
pub(crate) fn open_files() -> Vec<Arc<File>> {
    HOST.get().map(|host| host.files.all()).unwrap_or_default()
}
