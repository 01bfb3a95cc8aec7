//! The pages behind large arrays. Huge ones spare a kernel most of its TLB misses.

const HUGE_PAGE: usize = 2 << 20;

/// Asks Linux to back the whole huge pages within `values` as such, from their first use. NumPy does the same.
pub(super) fn prefer_huge<T>(values: &[T]) {
    let span = values.as_ptr_range();
    let start = span.start.addr().next_multiple_of(HUGE_PAGE);
    let end = span.end.addr() / HUGE_PAGE * HUGE_PAGE;
    if start < end {
        let first = span.start.with_addr(start).cast_mut().cast();
        // SAFETY: the range lies within `values`, and this advice changes no byte. It may be refused.
        unsafe { libc::madvise(first, end - start, libc::MADV_HUGEPAGE) };
    }
}

/// When it is dropped, Linux gets back the pages of what has been freed. glibc would keep those of
/// every array of up to 32 MiB.
pub(crate) struct Trim(());

impl Trim {
    /// None for work of so few bytes that a walk of the whole heap would not pay.
    pub(crate) fn after(bytes: u64) -> Option<Self> {
        (bytes >= HUGE_PAGE as u64).then(|| Self(()))
    }
}

impl Drop for Trim {
    fn drop(&mut self) {
        #[cfg(target_env = "gnu")]
        // SAFETY: it touches only memory that is free, under the allocator's own locks.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
