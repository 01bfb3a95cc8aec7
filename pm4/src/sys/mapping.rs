//! GPU memory in the CPU's address space.
//!
//! The GPU can write it at any time, so no Rust reference to its bytes is ever made: they are copied.

use std::fs::File;
use std::io;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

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

    /// Writes a word that the GPU watches with a single store, after all that this thread wrote before.
    #[inline]
    pub fn publish(&mut self, offset: usize, value: u64) {
        assert!(offset.is_multiple_of(size_of::<u64>()));
        let word = self.pointer(offset, size_of::<u64>()).cast();
        // SAFETY: the word is mapped while `self` lives, and aligned.
        unsafe { AtomicU64::from_ptr(word) }.store(value, Ordering::Release);
    }

    /// Writes 1 to the register at the start, and reads it back so that the write has arrived.
    #[inline]
    pub fn trigger(&self) {
        let register = self.pointer(0, size_of::<u32>()).cast();
        // SAFETY: the register is mapped while `self` lives and starts a page, so it is aligned.
        let register = unsafe { AtomicU32::from_ptr(register) };
        // This drains the processor's write-combining buffers too.
        fence(Ordering::SeqCst);
        register.store(1, Ordering::Relaxed);
        // SAFETY: as above. It is volatile, or it would be left out.
        unsafe { register.as_ptr().read_volatile() };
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
