//! Temporary arrays that a steady loop does not allocate.

use std::cell::RefCell;

thread_local! {
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// Lends a buffer that holds anything. The thread keeps it, so that a steady loop does not allocate.
pub fn with_floats<R>(length: usize, borrower: impl FnOnce(&mut [f32]) -> R) -> R {
    // Taken rather than borrowed, since calls nest.
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    if buffer.len() < length {
        buffer = vec![0.0; length];
    }
    let result = borrower(&mut buffer[..length]);
    SPARE.with_borrow_mut(|spare| spare.push(buffer));
    result
}

/// The same, from the start of a cache line.
pub fn with_aligned_floats<R>(length: usize, borrower: impl FnOnce(&mut [f32]) -> R) -> R {
    const LINE: usize = 64;
    with_floats(length + LINE / size_of::<f32>(), |room| {
        let unaligned = room.as_ptr().align_offset(LINE);
        borrower(&mut room[unaligned..][..length])
    })
}
