//! The simulated node, driven with raw ioctls and hand-built packets.

#[allow(unsafe_code)]
mod client;
mod commands;
mod errata;
mod faults;
mod host;
mod kernel_interface;
mod lacking;
mod launch;
mod launch_mistakes;
mod ordering_mistakes;
mod packet_mistakes;
mod profiles;
mod sync_files;
mod transfers;
mod user_queues;
