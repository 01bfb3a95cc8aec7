//! Finds the prepared call of an operation, and bounds how many are kept.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::call::Call;
use crate::Error;
use crate::path::lock;
use crate::work::Operation;

/// Beyond either limit, the calls that were prepared longest ago are dropped. Their choices stay in
/// the store.
const MAX_CALLS: usize = 4096;
const MAX_DEVICE_BYTES: u64 = 1 << 30;

/// An archetype, whose scale factors are among a few plain numbers.
#[derive(Clone, PartialEq)]
struct Key(Operation);

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key_sizes().hash(state);
    }
}

#[derive(Default)]
pub(super) struct Cache {
    by_key: RwLock<FxHashMap<Key, Arc<Mutex<Call>>>>,
    /// From the oldest, each with the device memory that it holds.
    prepared: Mutex<VecDeque<(Key, u64)>>,
}

impl Cache {
    #[inline]
    pub fn find(&self, operation: &Operation) -> Result<Arc<Mutex<Call>>, Error> {
        let key = Key(operation.archetype());
        let known = self
            .by_key
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&key)
            .cloned();
        if let Some(call) = known.filter(|_| operation.check_parameters().is_ok()) {
            return Ok(call);
        }
        operation.check()?;
        self.note_held(operation, 0);
        let mut calls = self.by_key.write().unwrap_or_else(PoisonError::into_inner);
        Ok(calls
            .entry(key.clone())
            .or_insert_with(|| Arc::new(Mutex::new(Call::for_operation(key.0))))
            .clone())
    }

    /// Notes the device memory that an operation's call now holds, and makes room for it.
    pub fn note_held(&self, operation: &Operation, bytes: u64) {
        let (key, mut prepared) = (Key(operation.archetype()), lock(&self.prepared));
        prepared.retain(|(other, _)| *other != key);
        let mut total = bytes + prepared.iter().map(|(_, bytes)| bytes).sum::<u64>();
        let mut evicted = Vec::new();
        while let Some((oldest, bytes)) = {
            let is_full = prepared.len() >= MAX_CALLS || total > MAX_DEVICE_BYTES;
            prepared.pop_front_if(|_| is_full)
        } {
            total -= bytes;
            // Dropped after the lock, as freeing device memory takes a while.
            evicted.push(
                self.by_key
                    .write()
                    .unwrap_or_else(PoisonError::into_inner)
                    .remove(&oldest),
            );
        }
        prepared.push_back((key, bytes));
    }
}
