//! Finds the slot of an operation, and bounds how many are kept.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::slot::Slot;
use super::{Error, lock};
use crate::ops::Operation;

/// Beyond either limit, the slots that were seated longest ago are dropped. Their choices stay in
/// the store.
const MAX_SLOTS: usize = 4096;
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
pub(super) struct Slots {
    by_key: RwLock<FxHashMap<Key, Arc<Mutex<Slot>>>>,
    /// From the oldest, each with the device memory that it holds.
    seated: Mutex<VecDeque<(Key, u64)>>,
}

impl Slots {
    #[inline]
    pub fn find(&self, operation: &Operation) -> Result<Arc<Mutex<Slot>>, Error> {
        let key = Key(operation.archetype());
        let known = self
            .by_key
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&key)
            .cloned();
        if let Some(slot) = known.filter(|_| operation.check_parameters().is_ok()) {
            return Ok(slot);
        }
        operation.check().map_err(Error::Invalid)?;
        self.note_held(operation, 0);
        let mut slots = self.by_key.write().unwrap_or_else(PoisonError::into_inner);
        Ok(slots
            .entry(key.clone())
            .or_insert_with(|| Arc::new(Mutex::new(Slot::for_operation(key.0))))
            .clone())
    }

    /// Notes the device memory that an operation's slot now holds, and makes room for it.
    pub fn note_held(&self, operation: &Operation, bytes: u64) {
        let (key, mut seated) = (Key(operation.archetype()), lock(&self.seated));
        seated.retain(|(other, _)| *other != key);
        let mut total = bytes + seated.iter().map(|(_, bytes)| bytes).sum::<u64>();
        let mut evicted = Vec::new();
        while let Some((oldest, bytes)) = {
            let is_full = seated.len() >= MAX_SLOTS || total > MAX_DEVICE_BYTES;
            seated.pop_front_if(|_| is_full)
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
        seated.push_back((key, bytes));
    }
}
