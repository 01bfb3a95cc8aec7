//! A corpus that stays on the device, searched as floats and then as bytes.

use gpuderby::{Corpus, Distances, Metric, Quantize, Runtime, Search};

const VECTORS: usize = 2000;
const LENGTH: usize = 768;

fn main() -> Result<(), gpuderby::Error> {
    let vectors = Vec::from_iter((0..VECTORS * LENGTH).map(|_| fastrand::f32() - 0.5));
    let near = |row: usize| {
        let vector = vectors[row * LENGTH..][..LENGTH].iter();
        Vec::from_iter(vector.map(|value| value + fastrand::f32() - 0.5))
    };
    let queries = [7, 1234].map(|row| (row, near(row)));

    let runtime = Runtime::open()?;
    let (mut codes, mut scales) = (vec![0i8; vectors.len()], vec![0f32; VECTORS]);
    runtime.run_mixed(
        Quantize::new(VECTORS, LENGTH),
        &[(&vectors).into()],
        &mut [(&mut codes).into(), (&mut scales).into()],
    )?;

    let best_three = Search::new(Distances::new(1, VECTORS, LENGTH, Metric::Cosine), 3);
    for mut corpus in [
        Corpus::new(&runtime, best_three, vectors)?,
        Corpus::quantized(&runtime, best_three, codes, scales)?,
    ] {
        println!("{}", corpus.prepare()?);
        for (row, query) in &queries {
            let found = corpus.search(query)?;
            println!("near {row}: {:?} {:.3?}", found.indices, found.scores);
        }
    }
    Ok(())
}
