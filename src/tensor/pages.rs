//! Huge pages for large arrays, which spare a kernel most of its TLB misses.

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
