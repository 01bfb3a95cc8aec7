//! This process's standing with KFD, which the kernel keeps until the process ends: one address space
//! on each GPU, one page for the slots of all events, and one list of those to tell of a fault.

mod topology;

use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use nix::errno::Errno;

pub(crate) use topology::Topology;

use crate::address_space::AddressSpace;
use crate::error::{Error, Loss, Result};
use crate::lock;
use crate::node::{RenderNode, open_device};
use crate::sys::kfd::{EventKind, Kfd, MemoryFlags};
use crate::sys::{Drm, Handle, Mapping};

const DEVICE: &str = "/dev/kfd";
/// With `KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED` (Linux 5.14).
const OLDEST_MINOR: u32 = 5;
/// `KFD_SIGNAL_EVENT_LIMIT` slots.
const EVENT_PAGE_BYTES: u64 = 4096 * SLOT_BYTES;
const SLOT_BYTES: u64 = 8;
const REGISTER_PAGE_BYTES: u64 = 4096;

static PROCESS: Mutex<Option<Process>> = Mutex::new(None);

struct Process {
    /// A child of `fork` starts afresh.
    id: u32,
    kfd: Arc<Kfd>,
    /// Shared by the GPUs, as the event page has one address on all.
    addresses: Arc<Mutex<AddressSpace>>,
    /// With its address.
    event_page: Option<(Handle, u64)>,
    gpus: Vec<Arc<KfdGpu>>,
}

/// A GPU whose address space this process has handed to KFD.
#[derive(Debug)]
pub(crate) struct KfdGpu {
    pub kfd: Arc<Kfd>,
    pub drm: Arc<Drm>,
    pub addresses: Arc<Mutex<AddressSpace>>,
    pub topology: Topology,
    /// The register that makes the CPU's writes to video memory visible. Without it, the CPU keeps out.
    pub hdp_flush: Option<Mapping>,
    event_page: u64,
    /// The events for a page fault and for a reset.
    exceptions: [u32; 2],
    /// The kernel never runs the process's queues here again after either.
    loss: OnceLock<Loss>,
}

/// An event that the GPU can set.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Signal {
    pub id: u32,
    /// The address of its slot.
    pub mailbox: u64,
}

fn topology(node: &RenderNode) -> Result<Topology> {
    Topology::of(node).ok_or_else(|| {
        Error::UnsupportedDevice(format!(
            "{DEVICE} does not serve {}: `dmesg | grep kfd` says why",
            node.path.display()
        ))
    })
}

fn open() -> Result<Kfd> {
    match open_device(Path::new(DEVICE)) {
        Err(Error::System { error, .. }) if error.kind() == ErrorKind::NotFound => {
            Err(Error::UnsupportedDevice(format!(
                "there is no {DEVICE}: a container must be given it, and a kernel needs CONFIG_HSA_AMD"
            )))
        }
        opened => opened.map(Kfd::new),
    }
}

pub(crate) fn check_access(node: &RenderNode) -> Result<()> {
    open().and_then(|_| topology(node)).map(drop)
}

/// Joins a GPU. If this process has not done that before, it hands over `drm` and its `addresses`.
pub(crate) fn join(
    node: &RenderNode,
    drm: Arc<Drm>,
    addresses: AddressSpace,
) -> Result<Arc<KfdGpu>> {
    let mut slot = lock(&PROCESS);
    let process = match slot.take_if(|it| it.id == std::process::id()) {
        Some(known) => slot.insert(known),
        None => slot.insert(Process::new(addresses)?),
    };
    let topology = topology(node)?;
    if let Some(known) = process.gpus.iter().find(|it| it.id() == topology.gpu_id) {
        return known
            .sleep(None, Duration::ZERO)
            .map(|()| Arc::clone(known));
    }
    let gpu = process
        .acquire(drm, topology)
        .map_err(|errno| match errno {
            Errno::EBUSY => Error::UnsupportedDevice(format!(
                "ROCm has {DEVICE} in this process, and the kernel allows only one user in each"
            )),
            _ => Error::from_errno(format!("setting up {DEVICE}"), errno),
        })?;
    process.gpus.push(Arc::new(gpu));
    Ok(Arc::clone(process.gpus.last().expect("just pushed")))
}

impl Process {
    fn new(addresses: AddressSpace) -> Result<Self> {
        let kfd = open()?;
        let version = kfd
            .version()
            .map_err(|errno| Error::from_errno(format!("querying {DEVICE}"), errno))?;
        let (major, minor) = (version.major_version, version.minor_version);
        if major != 1 || minor < OLDEST_MINOR {
            return Err(Error::UnsupportedDevice(format!(
                "the interface of {DEVICE} is {major}.{minor}; 1.{OLDEST_MINOR} or a later 1.x is needed"
            )));
        }
        Ok(Self {
            id: std::process::id(),
            kfd: Arc::new(kfd),
            addresses: Arc::new(Mutex::new(addresses)),
            event_page: None,
            gpus: Vec::new(),
        })
    }

    fn acquire(&mut self, drm: Arc<Drm>, topology: Topology) -> nix::Result<KfdGpu> {
        let (kfd, id) = (&self.kfd, topology.gpu_id);
        kfd.acquire(id, &drm)?;
        let allocate = |size, kind| {
            let address = lock(&self.addresses)
                .reserve(size)
                .ok_or(Errno::ENOMEM)?
                .start;
            let flags =
                kind | MemoryFlags::WRITABLE | MemoryFlags::COHERENT | MemoryFlags::UNCACHED;
            kfd.allocate(id, address, size, flags)
                .map(|(handle, offset)| (handle, address, offset))
        };
        // A virtual function has no such page.
        let registers = allocate(REGISTER_PAGE_BYTES, MemoryFlags::MMIO_REMAP)
            .and_then(|(.., offset)| kfd.map_for_cpu(offset, REGISTER_PAGE_BYTES as usize));
        let (page, event_page) = match self.event_page {
            Some(known) => known,
            None => {
                let (page, address, _) = allocate(EVENT_PAGE_BYTES, MemoryFlags::GTT)?;
                kfd.destroy_event(kfd.create_event(EventKind::Signal, Some(page))?.event_id)?;
                *self.event_page.insert((page, address))
            }
        };
        kfd.map_for_gpu(page, id)?;
        Ok(KfdGpu {
            exceptions: create_exceptions(kfd)?,
            kfd: Arc::clone(kfd),
            drm,
            addresses: Arc::clone(&self.addresses),
            hdp_flush: registers.ok().filter(|_| topology.has_public_vram),
            topology,
            event_page,
            loss: OnceLock::new(),
        })
    }
}

/// Without them the kernel would end the process with a signal.
fn create_exceptions(kfd: &Kfd) -> nix::Result<[u32; 2]> {
    let create = |kind| kfd.create_event(kind, None).map(|it| it.event_id);
    Ok([create(EventKind::PageFault)?, create(EventKind::Reset)?])
}

impl KfdGpu {
    pub fn id(&self) -> u32 {
        self.topology.gpu_id
    }

    pub fn create_signal(&self) -> nix::Result<Signal> {
        let event = self.kfd.create_event(EventKind::Signal, None)?;
        Ok(Signal {
            id: event.event_id,
            mailbox: self.event_page + SLOT_BYTES * u64::from(event.event_slot_index),
        })
    }

    /// Sleeps until the signal is set, if there is one, or for up to `timeout`. Fails if the GPU has
    /// faulted or been reset.
    pub fn sleep(&self, signal: Option<Signal>, timeout: Duration) -> Result<()> {
        let [fault, reset] = self.exceptions;
        if self.loss.get().is_none() {
            let last = signal.map_or(reset, |it| it.id);
            let events = self.kfd.wait([fault, reset, last], timeout);
            let [fault, reset, _] =
                events.map_err(|errno| Error::from_errno("waiting for the GPU", errno))?;
            // The events are the process's, and tell only of the latest. So one on any GPU counts for all.
            let fault = fault
                .page_fault()
                .map(|address| Loss::PageFault { address, status: 0 });
            let reset = reset.reset().map(|vram_lost| Loss::Reset { vram_lost });
            fault.or(reset).inspect(|&loss| _ = self.loss.set(loss));
        }
        self.loss
            .get()
            .map_or(Ok(()), |&loss| Err(Error::DeviceLost(loss)))
    }
}
