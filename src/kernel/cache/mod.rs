//! What compilers have made, kept in memory and on disk so that nothing is compiled twice.
//!
//! The disk is a convenience: whatever goes wrong with it, the caller only compiles again.

mod disk;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::trace::{self, Counter};
use disk::{Disk, Unread};

/// Each holds thousands of kernels.
const MEMORY_BYTES: usize = 64 << 20;
const DISK_BYTES: u64 = 256 << 20;

/// A hash of everything that a product depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

impl Key {
    /// `kind` names the compiler, and `inputs` is all that it is given. The release counts too.
    pub fn new<'a>(kind: &'a str, inputs: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hash = Sha256::new();
        let common = [env!("CARGO_PKG_VERSION"), kind].map(str::as_bytes);
        for input in common.into_iter().chain(inputs) {
            hash.update((input.len() as u64).to_le_bytes());
            hash.update(input);
        }
        Self(hash.finalize().into())
    }
}

/// How a cache has answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// Requests answered from memory.
    pub memory_hits: u64,
    /// Requests answered from disk.
    pub disk_hits: u64,
    /// Requests answered from neither.
    pub misses: u64,
    /// Files that failed their checksum.
    pub damaged: u64,
    /// Products that could not be written to the folder.
    pub unsaved: u64,
}

/// Locked while its product is being made, so that other threads wait for that one.
type Entry = Arc<Mutex<Option<Arc<[u8]>>>>;

/// Products of compilers, by key. Threads may share it, and processes its folder.
pub struct Cache {
    memory: Mutex<Memory>,
    memory_bytes: usize,
    disk: Option<Disk>,
}

#[derive(Default)]
struct Memory {
    entries: HashMap<Key, Entry>,
    bytes: usize,
    counters: Counters,
}

impl Cache {
    /// The process's cache. Its folder is `GPUDERBY_CACHE`, or else under the XDG cache folder.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cache> =
            LazyLock::new(|| Cache::new(folder(|name| std::env::var_os(name))));
        &SHARED
    }

    /// A cache with nothing in memory. The folder is made when it is first written to.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self {
            memory: Mutex::default(),
            memory_bytes: MEMORY_BYTES,
            disk: folder.map(|folder| Disk::new(folder, DISK_BYTES)),
        }
    }

    /// The product for `key`, which `make` is asked for only if it is not kept. Errors are not kept.
    pub fn get_or_make<E>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Arc<[u8]>, E> {
        let entry = self.entry(key);
        let mut entry = lock(&entry);
        if let Some(product) = &*entry {
            lock(&self.memory).counters.memory_hits += 1;
            trace::count(Counter::CacheHit);
            return Ok(product.clone());
        }
        let product = match self.read(key) {
            Some(product) => product,
            None => {
                let _span = trace::span!("compile", "a kernel");
                make().inspect(|product| self.write(key, product))?
            }
        };
        lock(&self.memory).bytes += product.len();
        Ok(entry.insert(product.into()).clone())
    }

    /// As [`Self::get_or_make`], for SPIR-V.
    pub fn words<E>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<Vec<u32>, E>,
    ) -> Result<Vec<u32>, E> {
        let bytes = self.get_or_make(key, || Ok(bytemuck::cast_slice(&make()?).to_vec()))?;
        Ok(bytemuck::pod_collect_to_vec(&bytes))
    }

    /// Keeps `product` for `key`, in place of any other.
    pub fn put(&self, key: Key, product: &[u8]) {
        *lock(&self.entry(key)) = Some(product.into());
        lock(&self.memory).bytes += product.len();
        self.write(key, product);
    }

    /// The counts so far.
    pub fn counters(&self) -> Counters {
        lock(&self.memory).counters
    }

    fn entry(&self, key: Key) -> Entry {
        let mut memory = lock(&self.memory);
        if memory.bytes > self.memory_bytes {
            // The disk still has them. Those that a thread is at must stay, or it would get company.
            memory
                .entries
                .retain(|_, entry| Arc::strong_count(entry) > 1);
            memory.bytes = 0;
        }
        memory.entries.entry(key).or_default().clone()
    }

    fn read(&self, key: Key) -> Option<Vec<u8>> {
        let found = (self.disk.as_ref()).map_or(Err(Unread::Absent), |disk| disk.read(key));
        trace::count(match found {
            Ok(_) => Counter::CacheHit,
            Err(_) => Counter::CacheMiss,
        });
        let counters = &mut lock(&self.memory).counters;
        counters.disk_hits += u64::from(found.is_ok());
        counters.misses += u64::from(found.is_err());
        counters.damaged += u64::from(found == Err(Unread::Damaged));
        found.ok()
    }

    fn write(&self, key: Key, product: &[u8]) {
        if let Some(Err(_)) = self.disk.as_ref().map(|disk| disk.write(key, product)) {
            lock(&self.memory).counters.unsaved += 1;
        }
    }
}

fn folder(environment: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let variable = |name| Some(PathBuf::from(environment(name).filter(|v| !v.is_empty())?));
    let absolute = |name| variable(name).filter(|path| path.is_absolute());
    match variable("GPUDERBY_CACHE") {
        Some(off) if off.as_os_str() == "off" => None,
        Some(folder) => std::path::absolute(folder).ok(),
        None => absolute("XDG_CACHE_HOME")
            .or_else(|| Some(absolute("HOME")?.join(".cache")))
            .map(|base| base.join("gpuderby/kernels")),
    }
}

/// A compiler that panics leaves its entry empty, which is as it was.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
