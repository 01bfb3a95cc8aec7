//! Multiplies two matrices on the fastest path, and shows how the others did.

use gpuderby::{Gemm, Runtime};

fn main() -> Result<(), gpuderby::Error> {
    let (a, b, mut c) = (
        vec![1.0; 256 * 64],
        vec![2.0; 64 * 128],
        vec![0.0; 256 * 128],
    );
    let gemm = Gemm::new(256, 128, 64);
    let runtime = Runtime::open()?;
    let ran = runtime.run(gemm, &[&a, &b], &mut c)?;

    println!(
        "c[0] = {}, from {} (probed: {:?})",
        c[0], ran.path, ran.probed
    );
    print!("{}", runtime.prepare(gemm)?);
    Ok(())
}
