//! The program, run as a user runs it.

mod bad_input;
mod devices;
mod generations;
mod numpy;
mod probe;
mod support;
