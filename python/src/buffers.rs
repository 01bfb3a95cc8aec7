//! Python's buffers as slices, with no copy.

use gpuderby::{DType, Slice, SliceMut};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;

/// A contiguous, aligned array. Its memory stays where it is while this lives.
pub struct Borrowed {
    buffer: PyUntypedBuffer,
    dtype: DType,
}

impl Borrowed {
    /// None if it is laid out in another way, or is not `length` elements.
    #[inline]
    pub fn new(array: &Bound<PyAny>, dtype: DType, length: usize) -> Option<Self> {
        let buffer = PyUntypedBuffer::get(array).ok()?;
        let start = buffer.buf_ptr().addr();
        let fits = buffer.item_size() == dtype.size() && buffer.item_count() == length;
        (fits && buffer.is_c_contiguous() && start != 0 && start.is_multiple_of(dtype.size()))
            .then_some(Self { buffer, dtype })
    }

    #[inline]
    pub fn slice(&self) -> Slice<'_> {
        // SAFETY: the buffer is these bytes for as long as it is held. As in NumPy, a thread that
        // writes to an array while another computes on it gets no defined answer.
        let bytes = unsafe {
            std::slice::from_raw_parts(self.buffer.buf_ptr().cast(), self.buffer.len_bytes())
        };
        Slice::from_bytes(self.dtype, bytes)
    }

    /// Only for an array that the package has just made, and has shown to nobody.
    #[inline]
    pub fn slice_mut(&mut self) -> SliceMut<'_> {
        assert!(!self.buffer.readonly());
        // SAFETY: as above, and nothing else refers to it.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(self.buffer.buf_ptr().cast(), self.buffer.len_bytes())
        };
        SliceMut::from_bytes(self.dtype, bytes)
    }
}
