//! The open files of the simulated nodes.
//!
//! An open node is a sparse memfd that holds its buffers, so `mmap` and `dup` need no hook. The
//! client's file description carries a lock, which Linux drops with the last descriptor or mapping of
//! it: the same moment at which the real driver releases a file.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{Identity, Node, sys};
use crate::board::Board;
use crate::kernel::File;
use crate::memory::Store;
use crate::spec::Gpu;

/// Descriptors below this are remembered, which saves a system call on each ioctl.
const REMEMBERED: usize = 1024;

pub(super) struct Files {
    table: RwLock<Table>,
    /// Which descriptors the table remembers. It lets `close` take no lock for all others.
    remembered: [AtomicBool; REMEMBERED],
}

struct Table {
    open: Vec<Open>,
    by_descriptor: Vec<Option<Arc<File>>>,
}

struct Open {
    identity: Identity,
    node: Node,
    file: Arc<File>,
}

impl Default for Files {
    fn default() -> Self {
        Self {
            table: RwLock::new(Table {
                open: Vec::new(),
                by_descriptor: vec![None; REMEMBERED],
            }),
            remembered: [const { AtomicBool::new(false) }; REMEMBERED],
        }
    }
}

impl Files {
    /// Opens `node` with the `flags` of `open`.
    pub fn open(
        &self,
        node: Node,
        gpu: &Gpu,
        board: &Arc<Board>,
        flags: i32,
    ) -> io::Result<OwnedFd> {
        if gpu.denied {
            return Err(io::Error::from_raw_os_error(libc::EACCES));
        }
        self.release_closed();
        let store = Store::new()?;
        let client = fs::File::from(sys::reopen(store.file().as_raw_fd(), flags)?);
        client.lock_shared()?;
        let identity = sys::identity(client.as_raw_fd())?;
        let file = Arc::new(File::new(
            gpu.clone(),
            node.render,
            Arc::clone(board),
            store,
        ));
        self.write().open.push(Open {
            identity,
            node,
            file: Arc::clone(&file),
        });
        self.remember(client.as_raw_fd(), file);
        Ok(client.into())
    }

    pub fn get(&self, fd: RawFd) -> Option<Arc<File>> {
        if let Some(Some(file)) = self.read().by_descriptor.get(usize::try_from(fd).ok()?) {
            return Some(Arc::clone(file));
        }
        let file = self.find(sys::identity(fd).ok()?, |open| Arc::clone(&open.file))?;
        self.remember(fd, Arc::clone(&file));
        Some(file)
    }

    /// The files that the client can still reach, oldest first.
    pub fn all(&self) -> Vec<Arc<File>> {
        self.release_closed();
        let table = self.read();
        table
            .open
            .iter()
            .map(|open| Arc::clone(&open.file))
            .collect()
    }

    pub fn node(&self, identity: Identity) -> Option<Node> {
        self.find(identity, |open| open.node)
    }

    /// Forgets a descriptor that is about to be closed, and says whether it was known.
    pub fn forget(&self, fd: RawFd) -> bool {
        let flag = self.remembered.get(fd as usize);
        let known = flag.is_some_and(|flag| flag.swap(false, Ordering::Relaxed));
        if known {
            let file = self.write().by_descriptor[fd as usize].take();
            drop(file);
        }
        known
    }

    /// Releases each file that the client can no longer reach.
    pub fn release_closed(&self) {
        // Releasing closes descriptors, and so must happen outside the lock.
        let closed: Vec<Open> = self
            .write()
            .open
            .extract_if(.., |open| open.file.store.file().try_lock().is_ok())
            .collect();
        closed.iter().for_each(|open| open.file.release());
    }

    fn find<T>(&self, identity: Identity, part: impl Fn(&Open) -> T) -> Option<T> {
        self.read()
            .open
            .iter()
            .find(|open| open.identity == identity)
            .map(part)
    }

    fn remember(&self, fd: RawFd, file: Arc<File>) {
        if let Some(flag) = self.remembered.get(fd as usize) {
            let previous = self.write().by_descriptor[fd as usize].replace(file);
            flag.store(true, Ordering::Relaxed);
            drop(previous);
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}
