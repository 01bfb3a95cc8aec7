//! Temporary arrays that a steady loop does not allocate.

use std::cell::RefCell;

thread_local! {
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// Lends a buffer that holds anything. The thread keeps it, so that a steady loop does not allocate.
pub fn with_floats<R>(length: usize, borrower: impl FnOnce(&mut [f32]) -> R) -> R {
    // Taken rather than borrowed: calls nest, and a thread that waits in rayon may start other work.
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    if buffer.len() < length {
        buffer = vec![0.0; length];
    }
    let result = borrower(&mut buffer[..length]);
    SPARE.with_borrow_mut(|spare| spare.push(buffer));
    result
}
