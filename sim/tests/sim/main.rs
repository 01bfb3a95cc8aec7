//! The simulator's integration tests.

mod node;
