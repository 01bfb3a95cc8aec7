//! The library on Mesa's software drivers and the simulator.

mod breakage;
mod lowering;
mod operations;
mod paths;
mod support;
