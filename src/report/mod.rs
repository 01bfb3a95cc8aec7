//! Results for people and for programs.

pub mod json;
mod layout;
pub mod table;

pub use layout::{Align, columns};
