//! Buffers, and copies to and from them. The driver knows which work each has to wait for.

use glow::HasContext;

use super::device::{Current, Garbage, Owner};
use crate::path::{HostAccess, PathError, check_range};

/// A binding point that no dispatch uses.
const TARGET: u32 = glow::COPY_WRITE_BUFFER;

pub struct Buffer {
    pub(super) raw: glow::Buffer,
    /// At most `capacity`.
    pub(super) bytes: usize,
    /// Fits an `i32`, and so does every range that is checked against `bytes`.
    capacity: usize,
    pub(super) reach: HostAccess,
    _owner: Owner,
}

impl Buffer {
    pub(super) fn new(gl: &Current, bytes: usize, reach: HostAccess) -> Result<Self, PathError> {
        let size = i32::try_from(bytes.max(1)).map_err(|_| {
            PathError::Unavailable(format!("a buffer of {bytes} bytes is over 2 GiB"))
        })?;
        // SAFETY: the context is current.
        let raw = unsafe { gl.create_buffer() }.map_err(PathError::Failed)?;
        let buffer = Self {
            raw,
            bytes,
            capacity: bytes,
            reach,
            _owner: gl.own(Garbage::Buffer(raw)),
        };
        // These also make the driver choose memory that can be mapped.
        let placement = match reach {
            HostAccess::None => 0,
            HostAccess::Write => glow::MAP_WRITE_BIT,
            HostAccess::ReadWrite => {
                glow::MAP_WRITE_BIT | glow::MAP_READ_BIT | glow::CLIENT_STORAGE_BIT
            }
        };
        // SAFETY: the context is current.
        unsafe {
            gl.bind_buffer(TARGET, Some(raw));
            gl.buffer_storage(TARGET, size, None, glow::DYNAMIC_STORAGE_BIT | placement);
        }
        gl.check("allocating a buffer").map(|()| buffer)
    }

    pub(super) fn set_length(&mut self, bytes: usize) {
        self.bytes = bytes.min(self.capacity);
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
        Ok(())
    }

    /// As [`Self::upload`], for a buffer with [`HostAccess::Write`]. Given the choice, radeonsi 22 would
    /// have the GPU copy the bytes, even through a full BAR.
    pub(super) fn upload_in_place(
        &self,
        gl: &Current,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), PathError> {
        self.bind_range(gl, offset, bytes.len())?;
        // SAFETY: the context is current, and the buffer is bound. A mapping that succeeded has the
        // length that was asked for, and nothing else points into it.
        unsafe {
            let mapped = gl.map_buffer_range(
                TARGET,
                offset as i32,
                bytes.len() as i32,
                glow::MAP_WRITE_BIT,
            );
            if !mapped.is_null() {
                mapped.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                gl.unmap_buffer(TARGET);
            }
        }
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

    pub(super) fn copy(
        &self,
        gl: &Current,
        offset: usize,
        (to, to_offset): (&Self, usize),
        bytes: usize,
    ) -> Result<(), PathError> {
        check_range(offset, bytes, self.bytes)?;
        to.bind_range(gl, to_offset, bytes)?;
        let (source, offset) = (glow::COPY_READ_BUFFER, offset as i32);
        // SAFETY: the context is current, and both buffers are bound.
        unsafe {
            gl.bind_buffer(source, Some(self.raw));
            gl.copy_buffer_sub_data(source, TARGET, offset, to_offset as i32, bytes as i32);
        }
        Ok(())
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
