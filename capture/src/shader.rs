//! The little that the layer must know of a SPIR-V module: which memory a dispatch can reach.

use std::collections::{BTreeMap, HashMap, HashSet};

use spirv::{Capability, Decoration, Op, StorageClass};

const HEADER_WORDS: usize = 5;

#[derive(Default)]
pub struct Shader {
    pub spirv: Vec<u8>,
    /// The blocks that its code mentions, by set and binding, and whether each may be written.
    pub blocks: BTreeMap<(u32, u32), bool>,
    /// What else it reaches memory through.
    pub obstacle: Option<&'static str>,
    pub uses_subgroups: bool,
}

impl Shader {
    pub fn new(module: &[u32]) -> Self {
        let mut shader = Self {
            spirv: module.iter().flat_map(|it| it.to_le_bytes()).collect(),
            ..Self::default()
        };
        let (mut decorations, mut fixed_members) = (HashMap::new(), HashSet::new());
        let (mut types, mut variables) = (HashMap::new(), HashMap::new());
        let (mut mentioned, mut is_in_code) = (Vec::new(), false);
        for (op, operands) in instructions(module) {
            match (op, operands) {
                (Some(Op::Function), _) => is_in_code = true,
                (Some(Op::Line), _) => {}
                // A literal that equals a variable's id only makes us record more than is needed.
                _ if is_in_code => {
                    mentioned.extend(operands.iter().flat_map(|it| variables.remove_entry(it)))
                }
                (Some(Op::Capability), &[number]) => shader.declare(number),
                (Some(Op::Decorate), &[id, kind, ref values @ ..]) => {
                    decorations.insert((id, kind), values.first().copied().unwrap_or(0));
                }
                (Some(Op::MemberDecorate), &[id, member, kind])
                    if kind == Decoration::NonWritable as u32 =>
                {
                    fixed_members.insert((id, member));
                }
                (Some(op @ (Op::TypePointer | Op::TypeStruct)), &[id, ref parts @ ..]) => {
                    types.insert(id, (op, parts));
                }
                (Some(Op::Variable), &[pointer, id, class, ..]) => {
                    _ = variables.insert(id, (pointer, class))
                }
                _ => {}
            }
        }
        for (id, (pointer, class)) in mentioned {
            let decoration = |kind: Decoration| decorations.get(&(id, kind as u32)).copied();
            let Some(binding) = decoration(Decoration::Binding) else {
                continue;
            };
            let block = types.get(&pointer).and_then(|it| it.1.last());
            match block.and_then(|block| Some((*block, types.get(block)?))) {
                Some((block, (Op::TypeStruct, members))) => {
                    let is_fixed = |member| fixed_members.contains(&(block, member));
                    let is_read_only = decoration(Decoration::NonWritable).is_some()
                        || (0..members.len() as u32).all(is_fixed);
                    let place = (decoration(Decoration::DescriptorSet).unwrap_or(0), binding);
                    *shader.blocks.entry(place).or_default() |= !is_read_only;
                }
                _ if class == StorageClass::UniformConstant as u32 => {
                    shader.obstacle = Some("images, texel buffers or acceleration structures");
                }
                _ => shader.obstacle = Some("an array of buffers"),
            }
        }
        shader
    }

    fn declare(&mut self, capability: u32) {
        use Capability as C;
        let subgroups = C::GroupNonUniform as u32..=C::GroupNonUniformQuad as u32;
        self.uses_subgroups |= subgroups.contains(&capability);
        match C::from_u32(capability) {
            Some(C::PhysicalStorageBufferAddresses) => {
                self.obstacle = Some("buffer device addresses")
            }
            Some(C::SubgroupBallotKHR | C::SubgroupVoteKHR | C::CooperativeMatrixKHR) => {
                self.uses_subgroups = true
            }
            _ => {}
        }
    }
}

fn instructions(module: &[u32]) -> impl Iterator<Item = (Option<Op>, &[u32])> {
    let mut rest = module.get(HEADER_WORDS..).unwrap_or_default();
    std::iter::from_fn(move || {
        let head = *rest.first()?;
        let words = rest.split_off(..(head >> 16).max(1) as usize)?;
        Some((Op::from_u32(head & 0xFFFF), &words[1..]))
    })
}
