//! The bytes that kernels move, as the simulator counts them. It has no cache to hide a second read.

use std::time::Duration;

use gpuderby::PathKind;
use gpuderby::exec::{Context, GpuContext};
use gpuderby::tensor::slices;
use gpuderby::work::{Choice, Variant};

use crate::support::{alone_on, bytes_moved, direct, work};

#[test]
fn streaming_kernels_move_at_most_a_twentieth_more_than_they_must() {
    alone_on(&["gfx1100", "gfx900"], |gpu| {
        let mut context = GpuContext::new(direct(gpu));
        let mut assert_frugal = |words: &str, compute_units| {
            context.limits_mut().compute_units = compute_units;
            let (work, limits) = (work(words), context.limits().unwrap().clone());
            let operation = work.chain.last();
            let usual = vec![operation.default_config(&limits)];
            for config in [usual, operation.rivals(&limits)].concat() {
                let choice = Choice::of(PathKind::Direct, Variant::Kernel(config));
                let mut candidate = context.prepare(&work.chain, &choice).unwrap();
                candidate.upload(&slices(&work.inputs)).unwrap();
                let before = bytes_moved();
                candidate.run(Duration::ZERO).unwrap();
                let ratio = (bytes_moved() - before) as f64 / operation.bytes() as f64;
                let variant = &candidate.setup().variant;
                assert!((1.0..=1.05).contains(&ratio), "{words}, {variant}: {ratio}");
            }
        };
        // What each work-group reads for itself weighs most where there are few rows for each.
        assert_frugal("distances n=256 d=768", 96);
        assert_frugal("normalize n=64 d=768", 96);
        // One compute unit is as busy with these as a large GPU is with 100,000 rows.
        for words in [
            "distances n=512 d=512 dtype=f16 metric=euclidean",
            "search n=512 d=512 normalized=true",
            "search n=512 d=384 dtype=f16",
            "search n=1024 d=512 quantized=true",
            "normalize n=128 d=1024 dtype=f16",
            "quantize n=128 d=512",
            "quantize n=256 d=300 dtype=f16",
        ] {
            assert_frugal(words, 1);
        }
    });
}
