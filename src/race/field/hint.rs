//! What another host's result may do for a first race: set its order, and nothing more.

use super::Field;
use crate::ops::Chain;
use crate::race::{Entry, Lane};

impl Field {
    /// Puts first the paths that were fastest at this work on another host with the same devices.
    /// The likely winner is then checked before any rival can lose the device.
    pub(super) fn order_as_elsewhere(&mut self, entries: &mut [Entry], chain: &Chain) {
        let mut rankings = (self.store).rankings_elsewhere(&self.origin.host_id, &chain.into());
        let is_here = |(path, device): &(_, String)| {
            (self.lane_of(*path)).is_some_and(|lane| lane.identity().device == *device)
        };
        if let Some(ranking) = rankings
            .iter_mut()
            .find(|it| it.first().is_some_and(is_here))
        {
            ranking.retain(is_here);
            entries.sort_by_key(|entry| {
                let place = ranking.iter().position(|it| it.0 == entry.choice.path);
                place.unwrap_or(usize::MAX)
            });
        }
    }
}
