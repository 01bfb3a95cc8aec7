//! A stream of batches, three in flight: one is uploaded and one read back while another computes.

use std::collections::VecDeque;

use gpuderby::{Gemm, Runtime, Sequence};

const BATCHES: usize = 8;
const IN_FLIGHT: usize = 3;
const ROWS: usize = 64;
const FEATURES: usize = 256;

fn main() -> Result<(), gpuderby::Error> {
    let mut layer = Sequence::new();
    let rows = layer.input(ROWS * FEATURES);
    let weights = layer.resident(vec![0.5; FEATURES * FEATURES]);
    layer.push(Gemm::new(ROWS, FEATURES, FEATURES), &[rows, weights])?;

    let runtime = Runtime::open()?;
    let mut layer = runtime.load(layer)?;
    let mut pipeline = layer.pipeline(IN_FLIGHT)?;

    let (mut batches, mut events) = (0..BATCHES, VecDeque::new());
    let mut output = vec![0.0; ROWS * FEATURES];
    loop {
        for number in batches.by_ref().take(IN_FLIGHT - events.len()) {
            let batch = vec![number as f32; ROWS * FEATURES];
            events.push_back((number, pipeline.submit(&[&batch])?));
        }
        let Some((number, event)) = events.pop_front() else {
            return Ok(());
        };
        let ran = pipeline.wait(&event, &mut output)?;
        println!("batch {number} on {}: {}", ran.path, output[0]);
    }
}
