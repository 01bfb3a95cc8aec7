//! Decisions as pure functions of samples. Nothing here touches a device or a clock.

mod summary;

pub use summary::Summary;
