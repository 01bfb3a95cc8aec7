//! The direct runtime, used as a program would use it.
//!
//! The tests run on the simulator. With `GPUDERBY_TEST_DEVICE` set to a PCI address or an index, those
//! in `conformance` run on that GPU instead, and all that need the simulator are skipped.

mod clang;
mod code_objects;
mod conformance;
mod costs;
mod devices;
mod faults;
mod host;
mod lifetimes;
mod misuse;
mod placement;
mod rig;
mod sensors;
mod user_queues;
