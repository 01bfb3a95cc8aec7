//! Declares blocks as arrays of words, where OpenGL could not declare them as they are. Each access
//! then computes its own offsets. The result is for SPIRV-Cross alone, which takes types twice over
//! and decorations late.

mod access;

use std::collections::{BTreeMap, HashMap, HashSet};

use rspirv::spirv::{Decoration, GlslStd450Op, Op, StorageClass};

use super::layout::{self, Matrices};
use crate::kernel::amdgpu::spirv::Id;
use crate::kernel::grammar::{HEADER_WORDS, Statement, statements};
use crate::kernel::reflect::{BLOCK_CLASSES, Declarations, malformed};
use crate::kernel::{Kernel, KernelError};

type Result<T> = std::result::Result<T, KernelError>;

/// What a pointer into such a block points at.
#[derive(Clone, Copy)]
struct WordPointer {
    /// The variable that holds the words.
    words: Id,
    /// A uniform block holds them four to a vector, and a storage block one by one.
    class: StorageClass,
    ty: Id,
    /// In bytes. The offset is the sum of the two.
    fixed: u32,
    computed: Option<Id>,
    matrices: Matrices,
    /// Whether it is a column of a row-major matrix, whose components lie apart.
    is_scattered: bool,
}

struct Rewriter<'a> {
    declared: &'a Declarations<'a>,
    places: HashMap<Id, WordPointer>,
    bound: Id,
    /// The types and constants that were added, by their operands.
    added: HashMap<(Op, Vec<u32>), Id>,
    globals: Vec<u32>,
    code: Vec<u32>,
}

fn emit(to: &mut Vec<u32>, op: Op, operands: &[u32]) {
    to.push((operands.len() as u32 + 1) << 16 | op as u32);
    to.extend(operands);
}

/// The kernel's module, with words for each block whose layout would not be kept. With
/// `merges_views`, the blocks that share a binding become one array of words too.
pub fn rewrite(kernel: &Kernel, merges_views: bool) -> Result<Vec<u32>> {
    let declared = Declarations::of(kernel.spirv(), kernel.constants())?;
    let module = statements(kernel.spirv()).map_err(malformed)?;
    let (head, body) =
        module.split_at(module.iter().take_while(|it| it.op != Op::Function).count());
    let used = HashSet::<Id>::from_iter(body.iter().flat_map(|it| it.uses.iter().copied()));

    let mut by_binding = BTreeMap::<_, Vec<(Id, Id)>>::new();
    let classes = [&BLOCK_CLASSES[..], &[StorageClass::PushConstant]].concat();
    for (variable, block) in declared.variables(&classes) {
        let binding = match variable.enumerant(0, StorageClass::from_u32)? {
            StorageClass::PushConstant => None,
            _ => Some(declared.binding(variable, block)?.number),
        };
        let views = by_binding.entry(binding).or_default();
        views.extend(Some((variable.result, block)).filter(|it| used.contains(&it.0)));
    }
    let mut rewriter = Rewriter {
        declared: &declared,
        places: HashMap::new(),
        bound: kernel.spirv()[3],
        added: HashMap::new(),
        globals: Vec::new(),
        code: Vec::new(),
    };
    let mut plain_structs = HashSet::new();
    for (number, mut views) in by_binding {
        let mut bindings = kernel.interface().bindings.iter();
        let binding = bindings.find(|it| Some(it.number) == number);
        let class = match binding {
            None => StorageClass::PushConstant,
            Some(binding) if binding.uniform => StorageClass::Uniform,
            Some(_) => StorageClass::StorageBuffer,
        };
        let is_uniform = class != StorageClass::StorageBuffer;
        if !merges_views || views.len() == 1 {
            views.retain(|view| !layout::is_kept(&declared, view.1, is_uniform));
        }
        if !views.is_empty() {
            rewriter.declare(&views, class, number, binding.is_some_and(|it| it.written))?;
            // So that a whole block can be built as a value.
            plain_structs.extend(views.iter().map(|view| view.1).filter(|_| is_uniform));
        }
    }
    if rewriter.places.is_empty() {
        return Ok(kernel.spirv().into());
    }

    let mut out = kernel.spirv()[..HEADER_WORDS].to_vec();
    for &Statement { op, words, .. } in head {
        let is_block = op == Op::Decorate && words[1] == Decoration::Block as u32;
        if !(is_block && plain_structs.contains(&words[0])) {
            emit(&mut out, op, words);
        }
    }
    body.iter().try_for_each(|it| rewriter.statement(it))?;
    out[3] = rewriter.bound;
    Ok([out, rewriter.globals, rewriter.code].concat())
}

impl Rewriter<'_> {
    fn fresh(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    /// A type, or a constant whose type is its first operand.
    fn global(&mut self, op: Op, operands: &[u32]) -> Id {
        if let Some(&id) = self.added.get(&(op, operands.into())) {
            return id;
        }
        let (id, mut words) = (self.fresh(), operands.to_vec());
        words.insert(usize::from(op == Op::Constant), id);
        emit(&mut self.globals, op, &words);
        self.added.insert((op, operands.into()), id);
        id
    }

    fn word_type(&mut self) -> Id {
        self.global(Op::TypeInt, &[32, 0])
    }

    fn constant(&mut self, value: u32) -> Id {
        let word = self.word_type();
        self.global(Op::Constant, &[word, value])
    }

    fn compute(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.fresh();
        emit(&mut self.code, op, &[&[ty, id], operands].concat());
        id
    }

    /// SPIRV-Cross has no cast between a double and two words, but it has these.
    fn extended(&mut self, op: GlslStd450Op, ty: Id, operand: Id) -> Id {
        let name = bytemuck::pod_collect_to_vec(b"GLSL.std.450\0");
        let set = self.global(Op::ExtInstImport, &name);
        self.compute(Op::ExtInst, ty, &[set, op as u32, operand])
    }

    /// An operation on a word and a number.
    fn with(&mut self, op: Op, left: Id, right: u32) -> Id {
        let (word, right) = (self.word_type(), self.constant(right));
        self.compute(op, word, &[left, right])
    }

    /// One variable of words for these variables and their blocks, which nothing uses from then on.
    fn declare(
        &mut self,
        views: &[(Id, Id)],
        class: StorageClass,
        binding: Option<u32>,
        is_written: bool,
    ) -> Result<()> {
        let declared = self.declared;
        let [array, block, words] = [(); 3].map(|()| self.fresh());
        let word = self.word_type();
        let (op, operands, stride) = if class == StorageClass::StorageBuffer {
            (Op::TypeRuntimeArray, vec![array, word], 4)
        } else {
            let size = |most: usize, view: &(Id, Id)| declared.size(view.1).map(|it| it.max(most));
            let length = self.constant(views.iter().try_fold(1, size)?.div_ceil(16) as u32);
            let quad = self.global(Op::TypeVector, &[word, 4]);
            (Op::TypeArray, vec![array, quad, length], 16)
        };
        let has = |decoration| {
            views.iter().any(|&(variable, block)| {
                let mut members = 0..declared.get(block).map_or(0, |it| it.operands.len() as u32);
                declared.module.decoration(variable, decoration).is_some()
                    || members.any(|at| {
                        (declared.module.member_decoration(block, at, decoration)).is_some()
                    })
            })
        };
        let qualifiers = [Decoration::Coherent, Decoration::Volatile]
            .into_iter()
            .filter(|&it| has(it));
        let is_fixed = class == StorageClass::StorageBuffer && !is_written;
        let to = &mut self.globals;
        for qualifier in qualifiers.chain(is_fixed.then_some(Decoration::NonWritable)) {
            emit(to, Op::MemberDecorate, &[block, 0, qualifier as u32]);
        }
        emit(
            to,
            Op::MemberDecorate,
            &[block, 0, Decoration::Offset as u32, 0],
        );
        emit(
            to,
            Op::Decorate,
            &[array, Decoration::ArrayStride as u32, stride],
        );
        emit(to, Op::Decorate, &[block, Decoration::Block as u32]);
        if let Some(binding) = binding {
            emit(
                to,
                Op::Decorate,
                &[words, Decoration::Binding as u32, binding],
            );
        }
        emit(to, op, &operands);
        emit(to, Op::TypeStruct, &[block, array]);
        let pointer = self.global(Op::TypePointer, &[class as u32, block]);
        emit(
            &mut self.globals,
            Op::Variable,
            &[pointer, words, class as u32],
        );
        for &(variable, ty) in views {
            let place = WordPointer {
                words,
                class,
                ty,
                fixed: 0,
                computed: None,
                matrices: Matrices::default(),
                is_scattered: false,
            };
            self.places.insert(variable, place);
        }
        Ok(())
    }
}
