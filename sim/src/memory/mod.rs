//! GPU memory: buffers, the address space, and the checks on every access.
//!
//! Work is executed in order and memory is always coherent, so races and stale caches cannot show as
//! wrong values. Instead each byte remembers who touched it last, and an access that hardware would not
//! have ordered or refreshed is refused.

#[allow(unsafe_code)]
mod backing;
mod buffer;
mod hazard;
mod line;
mod order;
mod reach;
mod space;
mod view;

pub(crate) use backing::{Backing, Store};
pub(crate) use buffer::{Buffer, Heap};
pub(crate) use order::{Caches, Coherence, Engine, Finished, Lane};
pub(crate) use reach::{JobMemory, Snapshot};
pub(crate) use space::{ADDRESS_MASK, AddressSpace, Mapping, PageFlags};
pub(crate) use view::{Route, View};

pub(crate) const PAGE: u64 = 4096;
