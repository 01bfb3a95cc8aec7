//! Objects by handle.

/// Hands out the lowest free handle from 1, as the kernel's IDR does, so a handle that is used after
/// being freed soon names another object.
pub(super) struct Table<T>(Vec<Option<T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Table<T> {
    pub fn next_handle(&self) -> u32 {
        let free = self.0.iter().position(Option::is_none);
        free.unwrap_or(self.0.len()) as u32 + 1
    }

    pub fn insert(&mut self, value: T) -> u32 {
        let handle = self.next_handle();
        self.0
            .resize_with(self.0.len().max(handle as usize), || None);
        self.0[handle as usize - 1] = Some(value);
        handle
    }

    pub fn get(&self, handle: u32) -> Option<&T> {
        self.0.get(handle.checked_sub(1)? as usize)?.as_ref()
    }

    pub fn get_mut(&mut self, handle: u32) -> Option<&mut T> {
        self.0.get_mut(handle.checked_sub(1)? as usize)?.as_mut()
    }

    pub fn remove(&mut self, handle: u32) -> Option<T> {
        self.0.get_mut(handle.checked_sub(1)? as usize)?.take()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }
}
