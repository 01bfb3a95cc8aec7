//! GPU memory in the CPU's address space.
//!
//! The GPU can write it at any time, so no Rust reference to its bytes is ever made: they are copied.

use std::fs::File;
use std::io;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

#[derive(Debug)]
pub struct Mapping(MmapRaw);

impl Mapping {
    pub(super) fn new(node: &File, offset: u64, length: usize) -> io::Result<Self> {
        MmapOptions::new()
            .offset(offset)
            .len(length)
            .map_raw(node)
            .map(Self)
    }

    #[inline]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let target = self.pointer(offset, bytes.len());
        // SAFETY: `pointer` checked the range, `bytes` cannot point into a mapping, and `&mut self`
        // keeps other threads out.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), target, bytes.len()) }
    }

    #[inline]
    pub fn zero(&mut self, offset: usize, length: usize) {
        let target = self.pointer(offset, length);
        // SAFETY: `pointer` checked the range, and `&mut self` keeps other threads out.
        unsafe { target.write_bytes(0, length) }
    }

    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        let source = self.pointer(offset, bytes.len());
        // SAFETY: `pointer` checked the range, `bytes` cannot point into a mapping, and no thread
        // writes while `self` is shared.
        unsafe { ptr::copy_nonoverlapping(source, bytes.as_mut_ptr(), bytes.len()) }
    }

    /// The first eight bytes, which the GPU may be writing. What it wrote before them is then visible too.
    #[inline]
    pub fn poll(&self) -> u64 {
        let word = self.pointer(0, size_of::<u64>()).cast();
        // SAFETY: the word is mapped while `self` lives and starts a page, so it is aligned; no
        // thread writes while `self` is shared.
        unsafe { AtomicU64::from_ptr(word) }.load(Ordering::Acquire)
    }

    #[inline]
    fn pointer(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(
            offset <= self.0.len() && length <= self.0.len() - offset,
            "access beyond a mapping"
        );
        self.0.as_mut_ptr().wrapping_add(offset)
    }
}
