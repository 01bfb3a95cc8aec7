//! Results for people and for programs.

pub mod compare;
pub mod explain;
pub mod fusion;
pub mod html;
pub mod json;
mod layout;
pub mod profile;
pub mod runs;
pub mod t4;
pub mod table;
pub mod tuning;

use std::collections::HashMap;
use std::hash::Hash;

pub use layout::{Align, columns, time};

use crate::path::PathKind;
use crate::race::Results;

/// The races of a sweep at which the leader is beaten, by more than the noise.
fn crossovers(races: &[Results]) -> Vec<usize> {
    changes_of_lead(races.iter().map(|race| {
        let leaders = race.winner().into_iter().chain(race.tied());
        leaders.map(|outcome| outcome.path).collect()
    }))
}

/// The same, from each race's winner followed by the paths that tie with it.
fn changes_of_lead(races: impl Iterator<Item = Vec<PathKind>>) -> Vec<usize> {
    let mut leader = None;
    let mut changes = Vec::new();
    for (index, leaders) in races.enumerate() {
        let Some(&winner) = leaders.first() else {
            continue;
        };
        let holds_on = leader.is_some_and(|leader| leaders.contains(&leader));
        if !holds_on && leader.replace(winner).is_some() {
            changes.push(index);
        }
    }
    changes
}

/// Items with equal keys, in the order in which the keys first appear. No group is empty.
fn grouped<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<T>>::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}
