//! Three layers with resident weights: raced as a whole, then replayed with one submission an image.

use gpuderby::{Conv2d, Gemm, Runtime, Sequence};

const IMAGE: usize = 3 * 32 * 32;
const FEATURES: usize = 16 * 8 * 8;

fn main() -> Result<(), gpuderby::Error> {
    let random = |elements| Vec::from_iter((0..elements).map(|_| 0.2 * fastrand::f32() - 0.1));
    let halving = |images, filters| {
        Conv2d::new(images, filters, [3, 3])
            .stride([2, 2])
            .pad([1, 1])
    };

    let mut network = Sequence::new();
    let image = network.input(IMAGE);
    let [first, second, dense, bias] = [8 * 3 * 9, 16 * 8 * 9, FEATURES * 10, 10]
        .map(|elements| network.resident(random(elements)));
    let hidden = network.push(halving([1, 3, 32, 32], 8), &[image, first])?;
    let features = network.push(halving([1, 8, 16, 16], 16), &[hidden, second])?;
    network.push(
        Gemm::new(1, 10, FEATURES).with_bias(),
        &[features, dense, bias],
    )?;

    let runtime = Runtime::open()?;
    let mut network = runtime.load(network)?;
    println!("{}", network.prepare()?);

    let mut scores = [0.0; 10];
    for number in 0..3 {
        let ran = network.run(&[&random(IMAGE)], &mut scores)?;
        println!("image {number} on {}: {scores:.3?}", ran.path);
    }
    Ok(())
}
