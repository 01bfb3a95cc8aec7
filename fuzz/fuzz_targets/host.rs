//! The description of a simulated host, and the names of devices.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = gpuderby_sim::check_spec(text).map_err(|error| error.to_string());
    _ = gpuderby::path::gpu::named(&[], text);
    _ = text.parse::<gpuderby_pm4::PciAddress>();
});
