//! The ioctls of `/dev/kfd`, with the checks and error codes of Linux 6.12 (`kfd_chardev.c`).
//!
//! As in Linux, all of this belongs to the process, however often it opens the device. Its memory lives
//! in the address space of the one render file that it has handed over for each GPU.

mod aql;
mod events;
mod firmware;
mod memory;
mod queues;
mod uapi;

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use libc::{EBUSY, EINVAL, ENOTTY, EPERM};

use super::table::Table;
use super::user::monotonic_now;
use super::{Argument, Errno, File, ensure};
use crate::memory::{Backing, PAGE, Store};
use crate::spec::Gpu;
use events::Events;

const VERSION: [u32; 2] = [1, 17];
/// The ID of the first GPU. Real ones are hashes.
const FIRST_ID: u32 = 40_000;
const DOORBELL_BYTES: u64 = 2 * PAGE;
/// What a doorbell or the HDP register holds until it is written. A first packet's index is 0.
const UNWRITTEN: u64 = u64::MAX;

type Handler = fn(&Kfd, &Argument) -> Result<(), Errno>;

/// Each ioctl's number, name and handler. Those that only accept set what nothing here depends on.
const IOCTLS: &[(u8, &str, Handler)] = &[
    (0x01, "KFD_GET_VERSION", |_, it| it.set(VERSION)),
    (0x02, "KFD_CREATE_QUEUE", queues::create),
    (0x03, "KFD_DESTROY_QUEUE", queues::destroy),
    (0x04, "KFD_SET_MEMORY_POLICY", accept),
    (0x05, "KFD_GET_CLOCK_COUNTERS", clocks),
    (0x07, "KFD_UPDATE_QUEUE", queues::update),
    (0x08, "KFD_CREATE_EVENT", events::create),
    (0x09, "KFD_DESTROY_EVENT", events::destroy),
    (0x0a, "KFD_SET_EVENT", events::set),
    (0x0b, "KFD_RESET_EVENT", events::reset),
    (0x0c, "KFD_WAIT_EVENTS", events::wait),
    (0x11, "KFD_SET_SCRATCH_BACKING_VA", accept),
    (0x12, "KFD_GET_TILE_CONFIG", accept),
    (0x13, "KFD_SET_TRAP_HANDLER", accept),
    (0x14, "KFD_GET_PROCESS_APERTURES_NEW", apertures),
    (0x15, "KFD_ACQUIRE_VM", acquire),
    (0x16, "KFD_ALLOC_MEMORY_OF_GPU", memory::allocate),
    (0x17, "KFD_FREE_MEMORY_OF_GPU", memory::free),
    (0x18, "KFD_MAP_MEMORY_TO_GPU", memory::map),
    (0x19, "KFD_UNMAP_MEMORY_FROM_GPU", memory::unmap),
    (0x1a, "KFD_SET_CU_MASK", accept),
    // The answers of a kernel that is built without shared virtual memory.
    (0x20, "KFD_SVM", |_, _| Err(EPERM)),
    (0x21, "KFD_SET_XNACK_MODE", |_, _| Err(EPERM)),
    (0x23, "KFD_AVAILABLE_MEMORY", memory::available),
    (0x25, "KFD_RUNTIME_ENABLE", accept),
];

/// The last ioctl of Linux 6.12.
const LAST_IOCTL: u8 = 0x26;

pub(crate) fn gpu_id(index: usize) -> u32 {
    FIRST_ID + index as u32
}

/// A process's state in KFD.
pub(crate) struct Kfd {
    /// What `/dev/kfd` maps: doorbells and registers.
    pub store: Store,
    gpus: Vec<Gpu>,
    /// For each of them, once its address space has been handed over.
    devices: Vec<OnceLock<Arc<Device>>>,
    allocations: Mutex<Table<memory::Allocation>>,
    queues: Mutex<Table<Arc<queues::Queue>>>,
    events: Arc<Events>,
}

struct Device {
    id: u32,
    file: Arc<File>,
    /// The doorbells, and then the page of remapped registers.
    pages: Backing,
    events: Arc<Events>,
    /// Hands the firmware's thread a new queue, or just wakes it.
    firmware: OnceLock<Sender<Option<Arc<queues::Queue>>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Kfd {
    pub fn new(gpus: &[Gpu], store: Store) -> Self {
        Self {
            store,
            gpus: gpus.into(),
            devices: gpus.iter().map(|_| OnceLock::new()).collect(),
            allocations: Mutex::default(),
            queues: Mutex::default(),
            events: Arc::default(),
        }
    }

    pub fn ioctl(&self, argument: &Argument) -> Result<(), Errno> {
        let number = argument.number();
        let result = match IOCTLS.iter().find(|it| it.0 == number) {
            Some(&(_, name, handler)) => {
                if let Some(device) = self.acquired().next() {
                    *device.file.lock().kfd_calls.entry(name).or_default() += 1;
                }
                handler(self, argument)
            }
            None if number > LAST_IOCTL => Err(ENOTTY),
            None => Err(argument.lacks(format_args!("KFD's ioctl {number:#x}"))),
        };
        argument.take_lack().inspect(crate::Violation::report);
        result
    }

    fn acquired(&self) -> impl Iterator<Item = &Arc<Device>> {
        self.devices.iter().filter_map(OnceLock::get)
    }

    fn index(&self, id: u32) -> Result<usize, Errno> {
        let mut indices = 0..self.gpus.len();
        indices.find(|&index| gpu_id(index) == id).ok_or(EINVAL)
    }

    fn device(&self, id: u32) -> Result<&Arc<Device>, Errno> {
        self.devices[self.index(id)?].get().ok_or(libc::ENODEV)
    }
}

fn accept(_: &Kfd, _: &Argument) -> Result<(), Errno> {
    Ok(())
}

fn clocks(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let [.., id, _]: [u32; 10] = argument.get()?;
    let gpu = (kfd.index(id)).map_or(0, |index| crate::cp::clock(&kfd.gpus[index].chip));
    argument.set([gpu, monotonic_now(), monotonic_now(), 1_000_000_000])
}

/// `kfd_init_apertures_v9`.
fn apertures(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    const WINDOW: u64 = u32::MAX as u64;
    let [address, wanted]: [u64; 2] = argument.get()?;
    let count = kfd.gpus.len().min(wanted as u32 as usize);
    let entry = |index| {
        let [lds, scratch] = [1 << 48, 2 << 48];
        let (first, last) = (super::gem::LOWEST_ADDRESS, super::gem::HOLE.start - 1);
        let id = gpu_id(index).into();
        [
            lds,
            lds + WINDOW,
            scratch,
            scratch + WINDOW,
            first,
            last,
            id,
        ]
    };
    let entries: Vec<[u64; 7]> = (0..count).map(entry).collect();
    argument.write_bytes(address, bytemuck::cast_slice(&entries))?;
    let given = if count == 0 { kfd.gpus.len() } else { count };
    argument.set([address, given as u64])
}

fn acquire(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let [fd, id]: [u32; 2] = argument.get()?;
    let index = kfd.index(id)?;
    let file = crate::host::file(fd.cast_signed()).ok_or(EINVAL)?;
    ensure(file.gpu == kfd.gpus[index], EINVAL)?;
    // With the gap that follows, this keeps each GPU's doorbells aligned to their size.
    let pages = (kfd.store.allocate(DOORBELL_BYTES + PAGE)).or(Err(libc::ENOMEM))?;
    pages.publish(DOORBELL_BYTES, UNWRITTEN);
    let device = kfd.devices[index].get_or_init(|| {
        Arc::new(Device {
            id,
            file: Arc::clone(&file),
            pages,
            events: Arc::clone(&kfd.events),
            firmware: OnceLock::new(),
        })
    });
    ensure(Arc::ptr_eq(&device.file, &file), EBUSY)
}
