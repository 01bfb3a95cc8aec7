//! Decisions as pure functions of samples. Nothing here touches a device or a clock.

mod drift;
mod estimate;
mod ratio;
mod selector;
mod summary;
mod tuner;

pub use drift::Drift;
pub use ratio::{Ratio, ratio};
pub use selector::{Decision, Rules, Selector};
pub use summary::Summary;
pub use tuner::{Search, Tuner};
