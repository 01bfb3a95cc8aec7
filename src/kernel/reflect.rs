//! What a SPIR-V module needs from a launch.

use std::collections::BTreeMap;

use spirv_cross2::reflect::{ExecutionModeArguments, Resource, TypeInner};
use spirv_cross2::spirv::{Decoration, ExecutionMode};
use spirv_cross2::targets::{None as NoTarget, Target};
use spirv_cross2::{Compiler, Module};

use super::{Constants, KernelError};

/// A kernel's buffers, push constants and work-group size.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interface {
    /// The buffers, in ascending order of binding number.
    pub bindings: Vec<Binding>,
    /// The size of the push-constant block, or 0.
    pub push_constant_bytes: usize,
    /// Invocations in a work-group, after specialization.
    pub workgroup_size: [u32; 3],
}

/// One buffer of descriptor set 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Binding {
    /// The number in `layout(binding = ...)`.
    pub number: u32,
    /// A uniform block, as opposed to a storage block.
    pub uniform: bool,
    /// Whether any block at this binding is not `readonly`.
    pub written: bool,
}

/// Parses a module, and replaces the defaults of its specialization constants.
pub(super) fn specialize<T: Target>(
    spirv: &[u32],
    constants: &Constants,
) -> Result<Compiler<T>, KernelError> {
    let mut compiler = Compiler::<T>::new(Module::from_words(spirv))?;
    for constant in compiler.specialization_constants()? {
        if let Some(&value) = constants.get(&constant.constant_id) {
            compiler.set_specialization_constant_value(constant.id, value)?;
        }
    }
    Ok(compiler)
}

pub(super) fn interface(spirv: &[u32], constants: &Constants) -> Result<Interface, KernelError> {
    let module = specialize::<NoTarget>(spirv, constants)?;
    let resources = module.shader_resources()?.all_resources()?;
    let opaque = [
        &resources.storage_images,
        &resources.sampled_images,
        &resources.separate_images,
        &resources.separate_samplers,
        &resources.acceleration_structures,
    ];
    if let Some(resource) = opaque.into_iter().flatten().next() {
        return Err(KernelError::Unsupported(format!(
            "`{}`, not a buffer",
            resource.name
        )));
    }

    let mut bindings = BTreeMap::<u32, Binding>::new();
    let storage = resources.storage_buffers.iter().map(|block| (block, false));
    let uniform = resources.uniform_buffers.iter().map(|block| (block, true));
    for (block, uniform) in storage.chain(uniform) {
        let binding = binding_of(&module, block, uniform)?;
        let merged = bindings.entry(binding.number).or_insert(binding);
        if merged.uniform != uniform {
            let clash = format!(
                "binding {} as both a uniform and a storage block",
                binding.number
            );
            return Err(KernelError::Unsupported(clash));
        }
        merged.written |= binding.written;
    }

    let mut push_constant_bytes = 0;
    for block in &resources.push_constant_buffers {
        if let TypeInner::Struct(layout) = module.type_description(block.base_type_id)?.inner {
            push_constant_bytes = layout.size;
        }
    }
    Ok(Interface {
        bindings: bindings.into_values().collect(),
        push_constant_bytes,
        workgroup_size: workgroup_size(&module)?,
    })
}

fn binding_of(
    module: &Compiler<NoTarget>,
    block: &Resource,
    uniform: bool,
) -> Result<Binding, KernelError> {
    let literal = |decoration| -> Result<u32, KernelError> {
        let value = module.decoration(block.id, decoration)?;
        Ok(value.and_then(|value| value.as_literal()).unwrap_or(0))
    };
    let set = literal(Decoration::DescriptorSet)?;
    if set != 0 {
        return Err(KernelError::Unsupported(format!("descriptor set {set}")));
    }
    let decorations = module
        .buffer_block_decorations(block.id)?
        .unwrap_or_default();
    let written = !uniform && !decorations.contains(&Decoration::NonWritable);
    Ok(Binding {
        number: literal(Decoration::Binding)?,
        uniform,
        written,
    })
}

fn workgroup_size(module: &Compiler<NoTarget>) -> Result<[u32; 3], KernelError> {
    let mut size = match module.execution_mode_arguments(ExecutionMode::LocalSize)? {
        Some(ExecutionModeArguments::LocalSize { x, y, z }) => [x, y, z],
        _ => [1; 3],
    };
    // With `local_size_x_id`, LocalSize only holds the defaults.
    let specialized = module.work_group_size_specialization_constants();
    for (axis, constant) in size
        .iter_mut()
        .zip([specialized.x, specialized.y, specialized.z])
    {
        if let Some(constant) = constant {
            *axis = module.specialization_constant_value(constant.id)?;
        }
    }
    Ok(size)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::Kernel;

    #[test]
    fn bindings_push_constants_and_a_specialized_size_are_found() {
        let source = "#version 450
            layout(local_size_x_id = 7, local_size_y = 3) in;
            layout(binding = 5) writeonly buffer Out { float y[]; };
            layout(binding = 5) readonly buffer OutAgain { vec4 y4[]; };
            layout(binding = 1) readonly buffer In { float x[]; };
            layout(binding = 2) uniform Scale { float scale; };
            layout(push_constant) uniform P { uint n; vec2 shift; };
            void main() { y[n] = x[0] * scale + shift.y + y4[1].x; }";
        let kernel = Kernel::from_glsl("k", source, Constants::from([(7, 48)])).unwrap();
        let binding = |number, uniform, written| Binding {
            number,
            uniform,
            written,
        };
        let expected = Interface {
            bindings: vec![
                binding(1, false, false),
                binding(2, true, false),
                binding(5, false, true),
            ],
            push_constant_bytes: 16,
            workgroup_size: [48, 3, 1],
        };
        assert_eq!(*kernel.interface(), expected);
    }

    #[test]
    fn an_image_is_refused_by_name() {
        let source = "#version 450
            layout(binding = 0, r32f) uniform image2D picture;
            void main() { imageStore(picture, ivec2(0), vec4(1)); }";
        let error = Kernel::from_glsl("k", source, Constants::new()).unwrap_err();
        assert!(error.to_string().contains("`picture`"), "{error}");
    }
}
