//! A GPU address space, and the two ways in which the kernel puts memory into it.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::address_space::AddressSpace;
use crate::error::{Error, Result};
use crate::kfd::KfdGpu;
use crate::lock;
use crate::sys::kfd::MemoryFlags;
use crate::sys::uapi::{CreateFlags, Domain, PageFlags};
use crate::sys::{Drm, Handle, Mapping};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Cached system memory, which the GPU snoops. The only kind that the CPU reads quickly.
    Host,
    /// Video memory within the BAR. It is write-combined: the CPU must only write it.
    VisibleVram,
    /// Video memory that the CPU cannot reach.
    Vram,
}

/// What the GPU may do with the memory.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Usage {
    Data,
    Constants,
    Code {
        writable: bool,
    },
    /// Fetched past L2, as radeonsi does, since they are rewritten between jobs and read once.
    Commands,
    /// A user queue's ring and pointers, which both sides write while it runs.
    Control,
}

impl Usage {
    fn page_flags(self) -> PageFlags {
        PageFlags::PAGE_READABLE
            | match self {
                Self::Data => PageFlags::PAGE_WRITEABLE,
                Self::Constants => PageFlags::empty(),
                Self::Code { writable: false } => PageFlags::PAGE_EXECUTABLE,
                Self::Code { writable: true } => {
                    PageFlags::PAGE_EXECUTABLE | PageFlags::PAGE_WRITEABLE
                }
                Self::Commands => PageFlags::PAGE_EXECUTABLE | PageFlags::MTYPE_UC,
                Self::Control => PageFlags::all(),
            }
    }
}

/// A buffer object that is mapped for the GPU.
#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub handle: Handle,
    pub range: Range<u64>,
}

#[derive(Debug, Clone)]
pub(crate) struct Vm {
    pub drm: Arc<Drm>,
    /// If it has been handed to KFD, which then makes all its memory.
    pub kfd: Option<Arc<KfdGpu>>,
    addresses: Arc<Mutex<AddressSpace>>,
    is_apu: bool,
}

impl Vm {
    pub fn new(drm: Arc<Drm>, addresses: AddressSpace, is_apu: bool) -> Self {
        Self {
            drm,
            kfd: None,
            addresses: Arc::new(Mutex::new(addresses)),
            is_apu,
        }
    }

    pub fn of_kfd(gpu: Arc<KfdGpu>, is_apu: bool) -> Self {
        Self {
            drm: Arc::clone(&gpu.drm),
            addresses: Arc::clone(&gpu.addresses),
            kfd: Some(gpu),
            is_apu,
        }
    }

    /// Where memory goes that is wanted in some place. An older KFD would confine an APU's video
    /// memory to the little that is set aside for it.
    pub fn place(&self, wanted: Placement) -> Placement {
        match &self.kfd {
            Some(gpu)
                if self.is_apu || wanted == Placement::VisibleVram && gpu.hdp_flush.is_none() =>
            {
                Placement::Host
            }
            _ => wanted,
        }
    }

    /// Whether new memory is zeros. KFD does not clear video memory.
    pub fn clears(&self, placement: Placement) -> bool {
        self.kfd.is_none() || placement == Placement::Host
    }

    /// Gives the memory in a [place](Self::place), and the CPU's way to it if there is one.
    pub fn allocate(
        &self,
        size: u64,
        placement: Placement,
        usage: Usage,
    ) -> Result<(Block, Option<Mapping>)> {
        let failed = |errno| Error::from_errno(format!("allocating {size} bytes"), errno);
        let mut addresses = lock(&self.addresses);
        let range = addresses
            .reserve(size)
            .ok_or_else(|| Error::OutOfMemory(format!("no addresses for {size} bytes")))?;
        let created = match &self.kfd {
            Some(gpu) => {
                create_in_kfd(gpu, &range, placement, usage).map(|(it, offset)| (it, Some(offset)))
            }
            None => (self.create_in_gem(
                (size, addresses.alignment_for(size)),
                &range,
                placement,
                usage,
            ))
            .map(|it| (it, None)),
        };
        let (handle, offset) = created
            .inspect_err(|_| addresses.release(range.clone()))
            .map_err(failed)?;
        drop(addresses);

        let length = range.end - range.start;
        let block = Block { handle, range };
        let mapping = (placement != Placement::Vram).then(|| match offset {
            Some(offset) => self.drm.map_offset(offset, length),
            None => self.drm.map_for_cpu(handle, length),
        });
        let mapping = mapping.transpose().inspect_err(|_| self.free(&block));
        Ok((block, mapping.map_err(failed)?))
    }

    /// All of it is created always-valid, so a submission lists no buffers and costs the same however
    /// many there are.
    fn create_in_gem(
        &self,
        (size, alignment): (u64, u64),
        range: &Range<u64>,
        placement: Placement,
        usage: Usage,
    ) -> nix::Result<Handle> {
        // The kernel prefers VRAM. A buffer that allowed nothing else, and found it full, would be
        // moved again at every submission (Linux 6.12, `amdgpu_vm_bo_update`).
        let vram = Domain::VRAM | Domain::GTT;
        let (domain, flags) = match placement {
            Placement::Host => (Domain::GTT, CreateFlags::empty()),
            Placement::VisibleVram => (
                vram,
                CreateFlags::VRAM_CLEARED | CreateFlags::CPU_ACCESS_REQUIRED,
            ),
            Placement::Vram => (vram, CreateFlags::VRAM_CLEARED | CreateFlags::NO_CPU_ACCESS),
        };
        // The kernel rounds the size up to the range's. A simulator holds shaders to the size itself.
        let handle = self.drm.create(
            size,
            alignment,
            domain,
            flags | CreateFlags::VM_ALWAYS_VALID,
        )?;
        let mapped = self.drm.map_for_gpu(
            handle,
            range.start,
            range.end - range.start,
            usage.page_flags(),
        );
        mapped
            .map(|()| handle)
            .or_else(|errno| self.drm.close(handle).and(Err(errno)))
    }

    pub fn free(&self, Block { handle, range }: &Block) {
        let (unmapped, closed) = match &self.kfd {
            Some(gpu) => (
                gpu.kfd.unmap_for_gpu(*handle, gpu.id()),
                gpu.kfd.free(*handle),
            ),
            None => (
                self.drm
                    .unmap_for_gpu(*handle, range.start, range.end - range.start),
                self.drm.close(*handle),
            ),
        };
        // Either call ends the mapping. If both fail, the addresses are still taken.
        if unmapped.is_ok() || closed.is_ok() {
            lock(&self.addresses).release(range.clone());
        }
    }
}

/// Gives the offset at which the CPU can map it, too.
fn create_in_kfd(
    gpu: &KfdGpu,
    range: &Range<u64>,
    placement: Placement,
    usage: Usage,
) -> nix::Result<(Handle, u64)> {
    let mut flags = match placement {
        Placement::Host => MemoryFlags::GTT,
        Placement::VisibleVram => MemoryFlags::VRAM | MemoryFlags::PUBLIC,
        Placement::Vram => MemoryFlags::VRAM,
    } | MemoryFlags::NO_SUBSTITUTE;
    let has = |flag| usage.page_flags().contains(flag);
    flags.set(MemoryFlags::WRITABLE, has(PageFlags::PAGE_WRITEABLE));
    flags.set(MemoryFlags::EXECUTABLE, has(PageFlags::PAGE_EXECUTABLE));
    flags.set(
        MemoryFlags::COHERENT | MemoryFlags::UNCACHED,
        has(PageFlags::MTYPE_UC),
    );
    let (handle, offset) =
        gpu.kfd
            .allocate(gpu.id(), range.start, range.end - range.start, flags)?;
    let mapped = gpu.kfd.map_for_gpu(handle, gpu.id());
    mapped
        .map(|()| (handle, offset))
        .or_else(|errno| gpu.kfd.free(handle).and(Err(errno)))
}
