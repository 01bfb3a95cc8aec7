//! The cache's folder: one file a product, which starts with a checksum of its key and its bytes.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::{Key, lock};

/// Ends the name of every file of ours, finished or not. The folder may hold others.
const SUFFIX: &str = ".gpuderby-kernel";
const CHECKSUM_BYTES: usize = 32;
/// The folder is measured again each time that this fraction of its limit has been written.
const SWEEPS_PER_LIMIT: u64 = 16;

pub(super) struct Disk {
    folder: PathBuf,
    limit: u64,
    /// What may still be written before the next sweep.
    allowance: Mutex<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unread {
    Absent,
    Damaged,
}

impl Disk {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self {
            folder,
            limit,
            allowance: Mutex::new(0),
        }
    }

    pub fn path(&self, Key(key): Key) -> PathBuf {
        let name: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
        self.folder.join(name + SUFFIX)
    }

    pub fn read(&self, key: Key) -> Result<Vec<u8>, Unread> {
        let path = self.path(key);
        let metadata = fs::metadata(&path).or(Err(Unread::Absent))?;
        // Opening a pipe would never return.
        if !metadata.is_file() || metadata.len() > self.limit {
            return Err(Unread::Damaged);
        }
        let (mut file, mut bytes) = (File::open(path).or(Err(Unread::Absent))?, Vec::new());
        file.read_to_end(&mut bytes).or(Err(Unread::Damaged))?;
        match bytes.split_at_checked(CHECKSUM_BYTES) {
            Some((sum, product)) if sum == checksum(key, product) => {
                // Marks it as used. In a read-only folder nothing is evicted either.
                let _ = file.set_modified(SystemTime::now());
                Ok(product.to_vec())
            }
            _ => Err(Unread::Damaged),
        }
    }

    /// Others see the whole file or none. It is not synced: after a power cut the checksum tells.
    pub fn write(&self, key: Key, product: &[u8]) -> io::Result<()> {
        let bytes = (CHECKSUM_BYTES + product.len()) as u64;
        if bytes > self.limit / 2 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // Private, since what is in it runs on a GPU.
        (DirBuilder::new().recursive(true).mode(0o700)).create(&self.folder)?;
        self.make_room(bytes)?;
        let mut file = tempfile::Builder::new()
            .suffix(SUFFIX)
            .tempfile_in(&self.folder)?;
        file.write_all(&checksum(key, product))?;
        file.write_all(product)?;
        file.persist(self.path(key))?;
        Ok(())
    }

    fn make_room(&self, bytes: u64) -> io::Result<()> {
        let mut allowance = lock(&self.allowance);
        if *allowance < bytes {
            let room = bytes.max(self.limit / SWEEPS_PER_LIMIT);
            self.shrink_to(self.limit - room)?;
            *allowance = room;
        }
        *allowance -= bytes;
        Ok(())
    }

    /// Removes the files that were used longest ago.
    fn shrink_to(&self, bytes: u64) -> io::Result<()> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok()?;
            let is_ours = entry.file_name().to_str()?.ends_with(SUFFIX);
            let metadata = entry.metadata().ok().filter(|_| is_ours)?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.filter_map(describe).collect();
        files.sort_unstable();
        let mut total = 0u64;
        for (_, length, path) in files.into_iter().rev() {
            total = total.saturating_add(length);
            if total > bytes {
                // Another process may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// Covers the key, so that a sound file under another's name is damaged too.
fn checksum(Key(key): Key, product: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = Sha256::new().chain_update(key).chain_update(product);
    hash.finalize().into()
}
