//! Arrays that stay in their files. Every process that maps one shares the kernel's one copy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use serde::{Deserialize, Serialize};

/// A smaller array is cheaper to read than to map.
pub(super) const LEAST_BYTES: usize = 256 << 10;
/// How much of a mapping is resident while it is read through.
const PIECE_BYTES: usize = 4 << 20;

/// Every mapping by its address, so that a plain slice can be traced to its file.
static MAPPINGS: Mutex<BTreeMap<usize, Weak<Mapping>>> = Mutex::new(BTreeMap::new());

fn mappings() -> MutexGuard<'static, BTreeMap<usize, Weak<Mapping>>> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Some bytes of a file, as it was when they were mapped. Another process can map them from this.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileRange {
    path: OsString,
    /// Its device and inode.
    file: [u64; 2],
    /// Its length, and the time of its last change.
    version: (u64, i64, i64),
    offset: u64,
    bytes: usize,
}

fn identify(about: &Metadata) -> ([u64; 2], (u64, i64, i64)) {
    (
        [about.dev(), about.ino()],
        (about.len(), about.mtime(), about.mtime_nsec()),
    )
}

impl FileRange {
    pub(super) fn new(path: &Path, about: &Metadata, offset: u64, bytes: usize) -> Option<Self> {
        let (file, version) = identify(about);
        Some(Self {
            path: path.canonicalize().ok()?.into(),
            file,
            version,
            offset,
            bytes,
        })
    }

    /// The whole path of the file.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// Whether the path still leads to these bytes.
    pub fn is_current(&self) -> bool {
        (self.path().metadata()).is_ok_and(|now| identify(&now) == (self.file, self.version))
    }

    /// Whether the file has been written over. One that was only deleted or replaced stays mapped as it was.
    pub fn is_overwritten(&self) -> bool {
        let now = self.path().metadata().map(|now| identify(&now));
        now.is_ok_and(|(file, version)| file == self.file && version != self.version)
    }
}

#[derive(Debug)]
pub(super) struct Mapping {
    raw: Mmap,
    pub range: FileRange,
}

impl Mapping {
    pub fn open(range: FileRange) -> io::Result<Arc<Self>> {
        let file = File::open(range.path())?;
        if identify(&file.metadata()?) != (range.file, range.version) {
            let path = range.path().display();
            return Err(io::Error::other(format!("{path} changed while in use")));
        }
        let mut options = MmapOptions::new();
        // SAFETY: any bits are valid elements. The file could be written over while it is mapped,
        // which `FileRange::is_overwritten` finds out before an answer is trusted.
        let raw = unsafe { options.offset(range.offset).len(range.bytes).map(&file) }?;
        let mapping = Arc::new(Self { raw, range });
        mappings().insert(mapping.raw.as_ptr().addr(), Arc::downgrade(&mapping));
        Ok(mapping)
    }

    /// The mapping that these bytes are the whole of.
    #[inline]
    pub fn of(bytes: &[u8]) -> Option<Arc<Self>> {
        if bytes.len() < LEAST_BYTES {
            return None;
        }
        let found = mappings().get(&bytes.as_ptr().addr())?.upgrade();
        found.filter(|mapping| mapping.raw.len() == bytes.len())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.raw
    }

    /// Gives `take` each piece with its offset, and then lets the piece's pages go.
    pub fn read_through<E>(
        &self,
        mut take: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        for (offset, piece) in (0..).step_by(PIECE_BYTES).zip(self.raw.chunks(PIECE_BYTES)) {
            let taken = take(offset, piece);
            self.let_go(offset, piece.len());
            taken?;
        }
        Ok(())
    }

    fn let_go(&self, offset: usize, length: usize) {
        assert!(offset + length <= self.raw.len());
        // SAFETY: the mapping is of a file and is never written, so its pages come back unchanged.
        _ = unsafe { (self.raw).unchecked_advise_range(UncheckedAdvice::DontNeed, offset, length) };
    }
}

/// If an array is mapped, some of its elements take no memory of this process until they are read again.
pub fn let_go<T: bytemuck::Pod>(array: &[T], range: std::ops::Range<usize>) {
    if let Some(mapping) = Mapping::of(bytemuck::cast_slice(array)) {
        mapping.let_go(range.start * size_of::<T>(), range.len() * size_of::<T>());
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        mappings().remove(&self.raw.as_ptr().addr());
    }
}
