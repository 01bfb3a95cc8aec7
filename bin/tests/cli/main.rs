//! The program, run as a user runs it.

mod bad_input;
mod decode;
mod devices;
mod doctor;
mod generations;
mod judges;
mod numpy;
mod probe;
mod replay;
mod support;
