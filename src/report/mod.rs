//! Results for people and for programs.

pub mod compare;
pub mod explain;
pub mod fusion;
pub mod json;
mod layout;
pub mod profile;
pub mod runs;
pub mod t4;
pub mod table;
pub mod tuning;

pub use layout::{Align, columns, time};

use crate::race::Results;

/// The races of a sweep at which the leader is beaten, by more than the noise.
fn crossovers(races: &[Results]) -> Vec<usize> {
    let mut leader = None;
    let mut changes = Vec::new();
    for (index, race) in races.iter().enumerate() {
        let Some(winner) = race.winner() else {
            continue;
        };
        let holds_on = race
            .tied()
            .into_iter()
            .chain([winner])
            .any(|outcome| Some(outcome.path) == leader);
        if !holds_on && leader.replace(winner.path).is_some() {
            changes.push(index);
        }
    }
    changes
}
