//! What the cores need from the memory system.

use super::part::{Data, Part};
use super::piece::Piece;

/// The GPU ignores the sign extension that drivers give to high addresses.
pub(super) const ADDRESS_BITS: u64 = (1 << 48) - 1;

/// The path that an access takes to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    /// Instruction fetch. A dispatch fetches each reachable instruction once, before any wave runs.
    Instruction,
    /// The scalar cache.
    Scalar,
    /// The vector caches.
    Vector,
    /// The vector caches, for a wave's own slot of scratch memory, which nothing can race with.
    Scratch,
}

/// How a shader reaches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The first cache on the way.
    pub port: Port,
    /// Whether the access goes straight to L2: an atomic, or one marked coherent across the device.
    pub bypasses_caches: bool,
}

/// Consecutive bytes of the GPU's address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first byte, cut to 48 bits.
    pub address: u64,
    /// The number of bytes, never 0.
    pub len: usize,
}

impl Span {
    pub(super) fn new(address: u64, len: usize) -> Self {
        Self {
            address: address & ADDRESS_BITS,
            len,
        }
    }
}

/// An access that the memory system refuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryFault {
    /// The name of the broken rule.
    pub rule: &'static str,
    /// The first offending byte.
    pub address: u64,
    /// What is wrong there.
    pub detail: String,
}

/// The GPU's address space.
///
/// Each 32 lanes of an instruction make one call, with neighbouring lanes merged into one span. The spans are
/// exactly the bytes touched, in lane order; they may overlap, and may lie in different buffers. The
/// data is the spans' bytes end to end. An atomic is a load and then a store.
pub trait Memory {
    /// Fills `data` from `spans`.
    fn load(&mut self, access: Access, spans: &[Span], data: &mut [u8]) -> Result<(), MemoryFault>;

    /// Writes `data` to `spans`, in order.
    fn store(&mut self, access: Access, spans: &[Span], data: &[u8]) -> Result<(), MemoryFault>;
}

/// A [`Memory`] whose checks can follow some time after a read.
pub(crate) trait System: Memory {
    /// Makes the checks of a load whose bytes were read through one [`Window`].
    fn check_load(&mut self, access: Access, pieces: &[Piece]) -> Result<(), MemoryFault>;

    /// Reads with no check and no trace, and says whether the bytes are there.
    fn peek(&mut self, address: u64, data: &mut [u8]) -> bool;
}

/// The mappings that any thread may look into.
pub(crate) trait Map: Sync {
    /// The mapping of `address`, if it can be read.
    fn window(&self, address: u64) -> Option<Window<'_>>;
}

#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The end of the bytes that the client asked for.
    pub(crate) requested_end: u64,
    /// Added to an address, wrapping, it gives the offset in `buffer`.
    pub(crate) to_offset: u64,
    /// Likewise, it gives the byte's **home**: a number that all mappings of that byte share.
    pub(crate) to_home: u64,
    pub(crate) is_writable: bool,
    pub(crate) buffer: &'a dyn Contents,
}

pub(crate) trait Contents {
    /// Copies the lanes of `part` into `data`, which holds zeros there.
    fn gather(&self, part: &Part, to_offset: u64, data: &mut Data);

    /// Whether work-groups that a sample left out would have written to it.
    fn is_incomplete(&self) -> bool;

    fn mark_incomplete(&self);
}

/// Any memory as a [`System`] with no windows.
pub(super) struct Plain<'a>(pub(super) &'a mut dyn Memory);

impl Memory for Plain<'_> {
    fn load(&mut self, access: Access, spans: &[Span], data: &mut [u8]) -> Result<(), MemoryFault> {
        self.0.load(access, spans, data)
    }

    fn store(&mut self, access: Access, spans: &[Span], data: &[u8]) -> Result<(), MemoryFault> {
        self.0.store(access, spans, data)
    }
}

impl System for Plain<'_> {
    fn check_load(&mut self, _: Access, _: &[Piece]) -> Result<(), MemoryFault> {
        unreachable!("nothing is read through a window")
    }

    fn peek(&mut self, address: u64, data: &mut [u8]) -> bool {
        let access = Access {
            port: Port::Scratch,
            bypasses_caches: false,
        };
        let span = Span::new(address, data.len());
        self.0.load(access, &[span], data).is_ok()
    }
}

pub(super) struct NoWindows;

impl Map for NoWindows {
    fn window(&self, _: u64) -> Option<Window<'_>> {
        None
    }
}
