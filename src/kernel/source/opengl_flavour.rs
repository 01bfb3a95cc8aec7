//! What OpenGL's GLSL allows and glslang's relaxed rules for Vulkan still lose.

use std::collections::HashMap;

use rspirv::spirv::{Op, StorageClass};

use super::reflection::{Names, number};
use crate::kernel::Constants;
use crate::kernel::amdgpu::spirv::Id;
use crate::kernel::reflect::Declarations;

/// Bindings from this one on were not given by the user. glslang takes them up to 65,534.
pub(super) const UNBOUND: u32 = 60_000;

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
}

/// Gives each block with no binding one of its own, in preprocessed code. glslang would put all at 0.
pub(super) fn bind_every_block(code: &str) -> String {
    let (mut rewritten, mut binding) = (String::new(), UNBOUND);
    // The words and the place of the declaration that is being read.
    let (mut head, mut start) = (String::new(), 0);
    for line in code.split_inclusive('\n') {
        if line.trim_start().starts_with('#') {
            rewritten += line;
            continue;
        }
        for piece in line.split_inclusive([';', '{', '}']) {
            if head.trim().is_empty() {
                start = rewritten.len();
            }
            head += piece;
            rewritten += piece;
            let has = |any: &[&str]| words(&head).any(|word| any.contains(&word));
            let is_initializer = head.rsplit(')').next().is_some_and(|it| it.contains('='));
            if piece.ends_with('{')
                && has(&["buffer", "uniform"])
                && !has(&["binding", "push_constant", "buffer_reference", "struct"])
                && !is_initializer
            {
                binding += 1;
                rewritten.insert_str(start, &format!("layout(binding = {binding}) "));
            }
            if piece.ends_with([';', '{', '}']) {
                head.clear();
            }
        }
    }
    rewritten
}

/// Whether a second compilation could find an initializer.
pub(super) fn may_initialize_uniforms(code: &str) -> bool {
    code.split([';', '{']).any(|statement| {
        let after = statement.split_once("uniform");
        after.is_some_and(|it| it.1.contains('='))
    })
}

/// The scalars that each loose uniform starts with, in a module for OpenGL.
pub(super) fn initializers(spirv: &[u32]) -> Option<HashMap<String, Vec<f64>>> {
    let declared = Declarations::of(spirv, &Constants::new()).ok()?;
    let (names, mut found) = (Names::of(spirv), HashMap::new());
    for (variable, _) in declared.variables(&[StorageClass::UniformConstant]) {
        if let Some(&value) = variable.operands.get(1) {
            let name = names.of_id(variable.result);
            collect(&declared, &names, value, name, &mut found)?;
        }
    }
    Some(found)
}

fn collect(
    declared: &Declarations,
    names: &Names,
    value: Id,
    name: &str,
    found: &mut HashMap<String, Vec<f64>>,
) -> Option<()> {
    let constant = declared.get(value).ok()?;
    if constant.op != Op::ConstantComposite {
        let scalar = number(declared, constant)?;
        found.entry(name.into()).or_default().push(scalar);
        return Some(());
    }
    let ty = declared.get(constant.result_type).ok()?;
    for (&part, index) in constant.operands.iter().zip(0..) {
        let name = match ty.op {
            Op::TypeStruct => &names.of_member(name, ty.result, index),
            _ => name,
        };
        collect(declared, names, part, name, found)?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_blocks_without_a_binding_are_given_one() {
        let untouched = "layout(binding = 1) buffer A { int a; };
            layout(push_constant) uniform P { int p; };
            uniform float w[2] = { 1.0, 2.0 };
            layout(std430) buffer;
            void f() { }\n";
        assert_eq!(bind_every_block(untouched), untouched);
        assert_eq!(
            bind_every_block(
                "#line 1 \"a;buffer\"\nlayout(set = 1)\nbuffer B\n{ int b; };uniform C {"
            ),
            "#line 1 \"a;buffer\"\nlayout(binding = 60001) layout(set = 1)\nbuffer B\n{ int b; };\
             layout(binding = 60002) uniform C {"
        );
    }
}
