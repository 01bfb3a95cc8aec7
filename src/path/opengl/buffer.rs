//! Buffers in device memory, and copies to and from them.

use glow::HasContext;

use super::device::{Current, Garbage, Owner};
use crate::path::{PathError, check_range};

/// A binding point that no dispatch uses.
const TARGET: u32 = glow::COPY_WRITE_BUFFER;

pub struct Buffer {
    pub(super) raw: glow::Buffer,
    /// Fits an `i32`, and so does every range that is checked against it.
    bytes: usize,
    _owner: Owner,
}

impl Buffer {
    pub(super) fn new(gl: &Current, bytes: usize) -> Result<Self, PathError> {
        let size = i32::try_from(bytes.max(1)).map_err(|_| {
            PathError::Unavailable(format!("a buffer of {bytes} bytes is over 2 GiB"))
        })?;
        // SAFETY: the context is current.
        let raw = unsafe { gl.create_buffer() }.map_err(PathError::Failed)?;
        let buffer = Self {
            raw,
            bytes,
            _owner: gl.own(Garbage::Buffer(raw)),
        };
        // SAFETY: the context is current. Storage that cannot be mapped may stay in VRAM.
        unsafe {
            gl.bind_buffer(TARGET, Some(raw));
            gl.buffer_storage(TARGET, size, None, glow::DYNAMIC_STORAGE_BIT);
        }
        gl.check("allocating a buffer").map(|()| buffer)
    }

    pub(super) fn upload(
        &self,
        gl: &Current,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), PathError> {
        self.bind_range(gl, offset, bytes.len())?;
        // SAFETY: the context is current, and the buffer is bound.
        unsafe { gl.buffer_sub_data_u8_slice(TARGET, offset as i32, bytes) };
        // Or the copy would be left for the next run, and be timed with it.
        gl.finish()?;
        gl.check("uploading")
    }

    pub(super) fn download(
        &self,
        gl: &Current,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        self.bind_range(gl, offset, bytes.len())?;
        // SAFETY: the context is current, and the buffer is bound.
        unsafe { gl.get_buffer_sub_data(TARGET, offset as i32, bytes) };
        gl.check("downloading")
    }

    /// Binds the buffer for a transfer that follows whatever shaders wrote.
    fn bind_range(&self, gl: &Current, offset: usize, bytes: usize) -> Result<(), PathError> {
        check_range(offset, bytes, self.bytes)?;
        // SAFETY: the context is current.
        unsafe {
            gl.memory_barrier(glow::BUFFER_UPDATE_BARRIER_BIT);
            gl.bind_buffer(TARGET, Some(self.raw));
        }
        Ok(())
    }
}
