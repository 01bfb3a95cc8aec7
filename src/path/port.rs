//! Uploads and downloads that the host does not wait for.

use std::sync::Arc;

use super::pool::{Lease, Pool};
use super::{HostAccess, Memory, Path, PathError, check_range};

/// The host's way to the first bytes of one buffer: in place if it can reach them, and otherwise
/// through a staging buffer that is kept for the next transfer.
pub struct Port<P: Path> {
    buffer: Arc<P::Buffer>,
    bytes: usize,
    staging: Option<Lease<P>>,
}

impl<P: Path> Port<P> {
    /// `needs` is [`HostAccess::Write`] for uploads, and [`HostAccess::ReadWrite`] for downloads too.
    pub fn new(
        path: &mut P,
        pool: &Pool<P>,
        buffer: Arc<P::Buffer>,
        bytes: usize,
        needs: HostAccess,
    ) -> Result<Self, PathError> {
        let is_staged = bytes > 0 && P::reach(&buffer) < needs;
        let staging = is_staged.then(|| pool.lease(path, bytes, Memory::Host));
        Ok(Self {
            buffer,
            bytes,
            staging: staging.transpose()?,
        })
    }

    /// Takes the bytes in, for all later submissions to see. Gives the event of the copy that moves
    /// them on, if one is needed. It waits only for the port's last transfer or, in place, for the
    /// work that uses the buffer.
    pub fn start_upload(&self, path: &mut P, bytes: &[u8]) -> Result<Option<P::Event>, PathError> {
        check_range(0, bytes.len(), self.bytes)?;
        path.upload(self.host_side(), 0, bytes)?;
        let copy = |from: &Lease<P>| path.copy(from.buffer(), 0..bytes.len(), &self.buffer, 0);
        self.staging.as_ref().map(copy).transpose()
    }

    /// Has the bytes brought within reach, after all earlier submissions. Gives the event of the
    /// copy, if one is needed. Nothing may write the buffer until the download is finished.
    pub fn start_download(&self, path: &mut P) -> Result<Option<P::Event>, PathError> {
        let copy = |to: &Lease<P>| path.copy(&self.buffer, 0..self.bytes, to.buffer(), 0);
        self.staging.as_ref().map(copy).transpose()
    }

    /// Waits for the download that was started, and for nothing later, and gives its bytes.
    pub fn finish_download(&self, path: &mut P, bytes: &mut [u8]) -> Result<(), PathError> {
        check_range(0, bytes.len(), self.bytes)?;
        path.download(self.host_side(), 0, bytes)
    }

    fn host_side(&self) -> &P::Buffer {
        let staging = self.staging.as_ref().map(Lease::buffer);
        staging.unwrap_or(&self.buffer)
    }
}
