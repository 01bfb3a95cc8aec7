//! The simulator's integration tests.

mod cores;
mod node;
