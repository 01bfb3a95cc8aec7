//! Decisions as pure functions of samples. Nothing here touches a device or a clock.

mod drift;
mod estimate;
mod ratio;
pub mod reprobe;
mod selector;
mod summary;
mod threads;
mod throttle;
mod tuner;
mod watch;

pub use drift::Drift;
pub use ratio::{Ratio, ratio};
pub use reprobe::{Fingerprint, Precedent, ProbeReason};
pub use selector::{Objective, Ranking, Rules, Selector};
pub use summary::Summary;
pub use threads::{Footprint, Limiter, Machine, Occupancy, Tiling, Vendor};
pub use throttle::Reading;
pub use tuner::{Search, Tuner};
pub use watch::Watch;
