//! What the cores need from the memory system.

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
    /// Drops the sign extension that drivers give to high addresses.
    pub(super) fn new(address: u64, len: usize) -> Self {
        Self {
            address: address & ((1 << 48) - 1),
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
/// A wave instruction makes one call, with neighbouring lanes merged into one span. The spans are
/// exactly the bytes touched, in lane order; they may overlap, and may lie in different buffers. The
/// data is the spans' bytes end to end. An atomic is a load and then a store.
pub trait Memory {
    /// Fills `data` from `spans`.
    fn load(&mut self, access: Access, spans: &[Span], data: &mut [u8]) -> Result<(), MemoryFault>;

    /// Writes `data` to `spans`, in order.
    fn store(&mut self, access: Access, spans: &[Span], data: &[u8]) -> Result<(), MemoryFault>;
}
