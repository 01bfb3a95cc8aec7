//! The library on Mesa's software drivers and the simulator.

mod blas;
mod breakage;
mod caching;
mod choosing;
mod counts;
mod isolation;
mod jobs;
mod lowering;
mod map;
mod memory;
mod onnx;
mod operations;
mod overhead;
mod paths;
mod pipelines;
mod prebuilt;
mod profiling;
mod radeon;
mod runtime;
mod scripted;
mod search;
mod sequences;
mod sources;
mod store;
mod support;
mod tuning;
