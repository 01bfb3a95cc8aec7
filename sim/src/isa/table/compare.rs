//! The comparisons, which come in families: one opcode a predicate, counted up from the first.

use super::{Encoding, Numbers, Row, Table, X};
use crate::isa::Type::{self, *};
use crate::isa::{FloatOp, Form, Generation, IntOp, Op, Predicate, ScalarOp};

/// Names in opcode order, each with the outcomes that `Predicate` documents.
type Predicates = &'static [(&'static str, u8)];

#[rustfmt::skip]
const FLOAT: Predicates = &[
    ("lt", 1), ("eq", 2), ("le", 3), ("gt", 4), ("lg", 5), ("ge", 6), ("o", 7),
    ("u", 8), ("nge", 9), ("nlg", 10), ("ngt", 11), ("nle", 12), ("neq", 13), ("nlt", 14),
];
const ORDERED: Predicates = FLOAT.split_at(7).0;
const UNORDERED: Predicates = FLOAT.split_at(7).1;
const VECTOR_INT: Predicates = &[
    ("lt", 1),
    ("eq", 2),
    ("le", 3),
    ("gt", 4),
    ("ne", 5),
    ("ge", 6),
];
const SCALAR_INT: Predicates = &[
    ("eq", 2),
    ("lg", 5),
    ("gt", 4),
    ("ge", 6),
    ("lt", 1),
    ("le", 3),
];
const EQUALITY: Predicates = SCALAR_INT.split_at(2).0;

/// The first opcode, the predicates, and the types with a void result.
type Family = (Numbers, Predicates, &'static [Type]);

const VOPC: &[Family] = &[
    ([33, 201, 1, 1], ORDERED, &[Void, F16, F16]),
    ([40, 232, 8, 8], UNORDERED, &[Void, F16, F16]),
    ([65, 1, 17, 17], FLOAT, &[Void, F32, F32]),
    ([97, 33, 33, 33], FLOAT, &[Void, F64, F64]),
    ([161, 137, 49, 49], VECTOR_INT, &[Void, I16, I16]),
    ([169, 169, 57, 57], VECTOR_INT, &[Void, U16, U16]),
    ([193, 129, 65, 65], VECTOR_INT, &[Void, I32, I32]),
    ([201, 193, 73, 73], VECTOR_INT, &[Void, U32, U32]),
    ([225, 161, 81, 81], VECTOR_INT, &[Void, I64, I64]),
    ([233, 225, 89, 89], VECTOR_INT, &[Void, U64, U64]),
];

/// How far above each `v_cmp` its `v_cmpx` lies.
const CMPX_DISTANCE: Numbers = [16, 16, 128, 128];

const SOPC: &[Family] = &[
    ([0, 0, 0, 0], SCALAR_INT, &[Void, I32, I32]),
    ([6, 6, 6, 6], SCALAR_INT, &[Void, U32, U32]),
    ([18, 18, 16, 16], EQUALITY, &[Void, U64, U64]),
    ([X, X, 65, 65], FLOAT, &[Void, F32, F32]),
    ([X, X, 81, 81], FLOAT, &[Void, F16, F16]),
];

const SOPK: &[Family] = &[
    ([2, 3, 3, X], SCALAR_INT, &[Void, I32, I32]),
    ([8, 9, 9, X], SCALAR_INT, &[Void, U32, U32]),
];

/// Before GFX12, "false" comes just before a vector family, and "true" just after it.
fn constant_predicates(
    generation: Generation,
    encoding: Encoding,
    predicates: Predicates,
    ty: Type,
) -> impl Iterator<Item = (i32, (&'static str, u8))> {
    let last = if matches!(ty, I16 | U16) {
        Generation::Gfx9
    } else {
        Generation::Gfx11_5
    };
    let exist = encoding == Encoding::Vopc && generation <= last;
    let always = if ty.is_float() && generation < Generation::Gfx11 {
        "tru"
    } else {
        "t"
    };
    [
        (exist && predicates != UNORDERED).then_some((-1, ("f", 0))),
        (exist && predicates != ORDERED).then_some((predicates.len() as i32, (always, 15))),
    ]
    .into_iter()
    .flatten()
}

pub(super) fn add_families(table: &mut Table) {
    for (encoding, prefix, form, distance, families) in [
        (Encoding::Vopc, "v_cmp", Form::Plain, [0; 4], VOPC),
        (Encoding::Vopc, "v_cmpx", Form::ExecOut, CMPX_DISTANCE, VOPC),
        (Encoding::Sopc, "s_cmp", Form::Plain, [0; 4], SOPC),
        (Encoding::Sopk, "s_cmpk", Form::Plain, [0; 4], SOPK),
    ] {
        for &(first, predicates, types) in families {
            let suffix = format!("{:?}", types[1]).to_lowercase();
            let constants = constant_predicates(table.generation, encoding, predicates, types[1]);
            for (index, (name, outcomes)) in (0..).zip(predicates.iter().copied()).chain(constants)
            {
                let numbers = std::array::from_fn(|i| {
                    first[i]
                        .saturating_add(distance[i])
                        .saturating_add_signed(index)
                });
                let predicate = Predicate(outcomes);
                let (op, since) = match (encoding, types[1].is_float()) {
                    (Encoding::Vopc, true) => {
                        (Op::Float(FloatOp::Compare(predicate)), Generation::Gfx9)
                    }
                    (Encoding::Vopc, false) => {
                        (Op::Int(IntOp::Compare(predicate)), Generation::Gfx9)
                    }
                    (_, true) => (Op::Float(FloatOp::Compare(predicate)), Generation::Gfx11_5),
                    (_, false) => (Op::Scalar(ScalarOp::Compare(predicate)), Generation::Gfx9),
                };
                let row = Row::new(name, numbers, op, types).with(form).since(since);
                table.add(encoding, format!("{prefix}_{name}_{suffix}"), &row);
            }
        }
    }
}
