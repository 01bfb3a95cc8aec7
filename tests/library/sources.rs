//! Users' shaders, as people write and save them.

mod damaged;
mod folding;
mod glsl;
mod layouts;
mod limits;
mod spirv;

use gpuderby::kernel::source::{Options, Source};
use gpuderby::kernel::{Constants, Kernel};
use gpuderby::path::opengl::{OpenGl, ShaderForm};

use crate::support::{direct, dispatch, simulated_gpus, vulkan};

fn source(bytes: impl AsRef<[u8]>) -> Source {
    Source::from_bytes("user.comp", bytes.as_ref(), &Options::default()).unwrap()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    let refused = Source::from_bytes("user.comp", bytes.as_ref(), &Options::default());
    refused.unwrap_err().to_string()
}

/// Runs one work-group on each of the four GPU paths, and gives the buffers on which they agree.
fn run(source: &Source, constants: Constants, push: &[u32], buffers: &[Vec<u32>]) -> Vec<Vec<u32>> {
    let kernel = Kernel::from_spirv(source.spirv().into(), constants).unwrap();
    let mut expected = buffers.to_vec();
    dispatch(&mut vulkan(), &kernel, [1; 3], push, &mut expected);
    let mut found = buffers.to_vec();
    dispatch(
        &mut direct(&simulated_gpus()[0]),
        &kernel,
        [1; 3],
        push,
        &mut found,
    );
    assert_eq!(found, expected, "direct");
    for form in [ShaderForm::Glsl, ShaderForm::Spirv] {
        let (mut path, mut found) = (OpenGl::open(None, form).unwrap(), buffers.to_vec());
        dispatch(&mut path, &kernel, [1; 3], push, &mut found);
        assert_eq!(found, expected, "{form:?}");
    }
    expected
}
