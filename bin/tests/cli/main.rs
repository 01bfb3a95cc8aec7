//! The program, run as a user runs it.

mod array_files;
mod bad_input;
mod capture;
mod check;
mod comparing;
mod compile;
mod conversions;
mod decode;
mod devices;
#[path = "../../../sim/tests/sim/cores/disassembler.rs"]
mod disassembler;
mod doctor;
mod experiments;
mod explain;
mod fleet;
mod fusion;
mod generations;
mod jobs;
mod judges;
mod manual;
mod memory;
mod numpy;
mod outputs;
mod overhead;
mod policy;
mod probe;
mod release;
mod replay;
mod report;
mod results;
mod search;
mod support;
mod terminal;
mod trace;
mod tune;
mod user_queues;
