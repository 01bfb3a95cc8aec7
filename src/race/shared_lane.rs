//! One opened path that serves several entries of a race.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Candidate, Lane};
use crate::ops::{Chain, Recipe};
use crate::path::{Identity, Limits, PathError, pool};
use crate::select::Reading;

#[derive(Clone)]
pub(super) struct SharedLane {
    lane: Arc<Mutex<Box<dyn Lane>>>,
    identity: Identity,
    limits: Option<Limits>,
}

impl SharedLane {
    pub fn new(lane: Box<dyn Lane>) -> Self {
        Self {
            identity: lane.identity().clone(),
            limits: lane.limits().cloned(),
            lane: Arc::new(Mutex::new(lane)),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Box<dyn Lane>> {
        self.lane.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lane for SharedLane {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        self.limits.as_ref()
    }

    fn sense(&mut self) -> Option<Reading> {
        self.lock().sense()
    }

    fn memory(&self) -> Option<pool::Counters> {
        self.lock().memory()
    }

    fn prepare(&mut self, chain: &Chain, recipe: &Recipe) -> Result<Box<dyn Candidate>, PathError> {
        self.lock().prepare(chain, recipe)
    }
}
