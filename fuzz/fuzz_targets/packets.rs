//! PM4 as listings, hexadecimal and raw dwords.

#![no_main]

use gpuderby_pm4::{Chip, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for chip in ["", "gfx900", "gfx1201"] {
        _ = decode(bytes, Chip::named(chip));
    }
});
