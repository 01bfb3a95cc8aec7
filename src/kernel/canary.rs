//! Shows whether a driver cut a kernel's loops short.
//!
//! Mesa's software drivers give an invocation 65,535 iterations for all of its loops, and then leave
//! every loop after one pass, with no error. So a short loop after the kernel ends early too.

use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Operand};
use rspirv::spirv::{Decoration, FunctionControl, LoopControl, Op, SelectionControl, StorageClass};

use super::Interface;

/// The first stays zero, which no compiler can know. The second is set if the loop ends early.
pub const REPORT_WORDS: usize = 2;
/// More than a compiler peels off a loop.
const PASSES: u32 = 4;

/// The kernel followed by such a loop, with a zeroed report as one more binding. None if it has no loop.
pub fn add(spirv: &[u32], interface: &Interface) -> Option<Vec<u32>> {
    let mut module = dr::load_words(spirv).ok()?;
    module
        .all_inst_iter()
        .find(|it| it.class.opcode == Op::LoopMerge)?;
    let version = module.header.as_ref()?.version();
    let kernel = module.entry_points.first()?.operands.get(1)?.id_ref_any()?;
    // Its name may be `main`, which GLSL keeps for the entry point.
    (module.debug_names).retain(|name| name.operands.first() != Some(&Operand::IdRef(kernel)));
    let binding = interface.bindings.last().map_or(0, |last| last.number + 1);

    let mut builder = Builder::new_from_module(module);
    let (main, report) = wrap(&mut builder, kernel, binding, version).ok()?;
    let mut module = builder.module();
    module.entry_points[0].operands[1] = Operand::IdRef(main);
    if version >= (1, 4) {
        module.entry_points[0].operands.push(Operand::IdRef(report));
    }
    for mode in &mut module.execution_modes {
        mode.operands[0] = Operand::IdRef(main);
    }
    Some(module.assemble())
}

/// Gives the ids of the new entry point and of the report.
fn wrap(
    b: &mut Builder,
    kernel: u32,
    binding: u32,
    version: (u8, u8),
) -> Result<(u32, u32), dr::Error> {
    let (class, kind) = match version >= (1, 3) {
        true => (StorageClass::StorageBuffer, Decoration::Block),
        false => (StorageClass::Uniform, Decoration::BufferBlock),
    };
    let (void, truth, uint) = (b.type_void(), b.type_bool(), b.type_int(32, 0));
    let [zero, one, passes] = [0, 1, PASSES].map(|value| b.constant_bit32(uint, value));
    let [block, start, header, body, merge, died, end, next] = std::array::from_fn(|_| b.id());
    b.type_struct_id(Some(block), [uint; REPORT_WORDS]);
    b.decorate(block, kind, []);
    for member in 0..REPORT_WORDS as u32 {
        b.member_decorate(block, member, Decoration::Offset, [(4 * member).into()]);
    }
    let [to_block, to_word] = [block, uint].map(|pointee| b.type_pointer(None, class, pointee));
    let report = b.variable(to_block, None, class, None);
    b.decorate(report, Decoration::DescriptorSet, [0u32.into()]);
    b.decorate(report, Decoration::Binding, [binding.into()]);

    let signature = b.type_function(void, []);
    let main = b.begin_function(void, None, FunctionControl::NONE, signature)?;
    b.begin_block(Some(start))?;
    b.function_call(void, None, kernel, [])?;
    let first_word = b.access_chain(to_word, None, report, [zero])?;
    let unknown = b.load(uint, None, first_word, None, [])?;
    let limit = b.i_add(uint, None, unknown, passes)?;
    b.branch(header)?;

    b.begin_block(Some(header))?;
    let done = b.phi(uint, None, [(zero, start), (next, body)])?;
    b.i_add(uint, Some(next), done, one)?;
    let goes_on = b.u_less_than(truth, None, next, limit)?;
    b.loop_merge(merge, body, LoopControl::DONT_UNROLL, [])?;
    b.branch_conditional(goes_on, body, merge, [])?;
    b.begin_block(Some(body))?;
    b.branch(header)?;

    b.begin_block(Some(merge))?;
    let is_short = b.u_less_than(truth, None, next, passes)?;
    b.selection_merge(end, SelectionControl::NONE)?;
    b.branch_conditional(is_short, died, end, [])?;
    b.begin_block(Some(died))?;
    let second_word = b.access_chain(to_word, None, report, [one])?;
    b.store(second_word, one, None, [])?;
    b.branch(end)?;
    b.begin_block(Some(end))?;
    b.ret()?;
    b.end_function()?;
    Ok((main, report))
}
