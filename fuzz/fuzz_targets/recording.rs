//! The CSV files and Kernel Tuner caches that `replay` reads.

#![no_main]

#[expect(dead_code, reason = "the program uses the rest of its module")]
#[path = "../../bin/src/commands/replay/cache.rs"]
mod cache;
#[path = "../../bin/src/commands/replay/numbers.rs"]
mod numbers;
#[expect(dead_code, reason = "the program uses the rest of its module")]
#[path = "../../bin/src/commands/replay/playback.rs"]
mod playback;
#[path = "../../bin/src/commands/replay/timings.rs"]
mod timings;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = gpuderby::file::text(bytes);
    for workload in timings::parse(&text).unwrap_or_default() {
        playback::select(&workload, usize::MAX);
    }
    if let Ok(space) = cache::parse(&text, None) {
        playback::tune(&space.configurations, usize::MAX, 10, 0);
    }
});
