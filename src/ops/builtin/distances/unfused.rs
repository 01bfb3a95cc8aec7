//! Cosine similarity as the steps that it is usually written in: normalize, transpose, matmul.
//!
//! The naive form takes each step as written. The separate one saves the transposition, by reading
//! the corpus as it lies. Both keep normalized vectors in `f32`, so every form is equally accurate.

use super::kernels::Scorer;
use super::{Distances, Metric, cpu};
use crate::kernel::Shader;
use crate::ops::builtin::{Builtin, Gemm, normalize, rescale};
use crate::ops::cpu::scratch::with_floats;
use crate::ops::cpu::threads;
use crate::ops::gpu::teams::Teams;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Array, Dispatch, Form, Op, Plan, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

/// The side of the square that is transposed at a time, here and in the shader.
const SIDE: usize = 16;

// Places among the operation's arrays.
const SCORES: usize = 2;
const UNIT_QUERIES: usize = 3;
const UNIT_CORPUS: usize = 4;
const TRANSPOSED: usize = 5;

fn dot_products(op: &Distances) -> Distances {
    Distances::new(op.q, op.n, op.d, Metric::Dot)
}

pub fn transposer() -> Shader {
    Shader::new(
        "transpose",
        include_str!("../../../../shaders/transpose.comp"),
    )
}

pub fn passes(op: &Distances, form: Form) -> Vec<u64> {
    let normalizing = |rows: usize| (rows * op.d * (op.dtype.size() + size_of::<f32>())) as u64;
    let transposing = (form == Form::Naive).then_some((2 * op.n * op.d * size_of::<f32>()) as u64);
    ([op.q, op.n].map(normalizing).into_iter())
        .chain(transposing)
        .chain([dot_products(op).bytes()])
        .collect()
}

pub fn plan(
    op: &Distances,
    scorer: Scorer,
    form: Form,
    limits: &Limits,
) -> Result<Plan, Unsupported> {
    let Distances { q, n, d, .. } = *op;
    let mut plan = Plan {
        scratch: vec![
            Array::new("the normalized batch of queries", DType::F32, [q, d]),
            Array::new("the normalized corpus", DType::F32, [n, d]),
        ],
        ..Plan::default()
    };
    // Matrix cores take no `f32`.
    let (teams, scorer) = match scorer {
        Scorer::Rows(teams) => (teams, scorer),
        Scorer::Tiles | Scorer::Matrix(_) => (Teams::PORTABLE, Scorer::Tiles),
    };
    for (rows, arrays) in [(q, [0, UNIT_QUERIES]), (n, [1, UNIT_CORPUS])] {
        let types = [op.dtype, DType::F32];
        (plan.dispatches).extend(rescale::dispatches(
            teams,
            [rows, d],
            types,
            &arrays,
            limits,
        )?);
    }
    if form == Form::Separate {
        let arrays = [UNIT_QUERIES, UNIT_CORPUS, UNIT_CORPUS, SCORES];
        (plan.dispatches).extend(scorer.dispatches(&dot_products(op), 0..q, arrays, limits)?);
        return Ok(plan);
    }

    (plan.scratch).push(Array::new("the transposed corpus", DType::F32, [d, n]));
    let work_per_group = 2 * (SIDE * SIDE) as u64 * WORK_PER_ELEMENT_MOVED;
    let runs = group_runs(n.div_ceil(SIDE) * d.div_ceil(SIDE), work_per_group, limits);
    plan.dispatches.extend(runs.map(|groups| Dispatch {
        shader: transposer(),
        arrays: vec![UNIT_CORPUS, TRANSPOSED],
        groups: [groups.len() as u32, 1, 1],
        push_constants: vec![groups.start, n as u32, d as u32],
        work: groups.len() as u64 * work_per_group,
        step: None,
    }));

    let matmul = Gemm::new(q, n, d);
    let product = matmul.plan(&matmul.default_config(limits), Form::Fused, limits)?;
    let own_scratch = (TRANSPOSED + 1..).take(product.scratch.len());
    let places = Vec::from_iter(
        [UNIT_QUERIES, TRANSPOSED, SCORES]
            .into_iter()
            .chain(own_scratch),
    );
    for mut dispatch in product.dispatches {
        (dispatch.arrays.iter_mut()).for_each(|array| *array = places[*array]);
        plan.dispatches.push(dispatch);
    }
    plan.scratch.extend(product.scratch);
    Ok(plan)
}

pub fn run_on_cpu(op: &Distances, form: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
    let Distances { q, n, d, .. } = *op;
    let mut run = |unit_vectors: &mut [f32]| {
        let (queries, corpus) = unit_vectors.split_at_mut(q * d);
        normalize::cpu::run(inputs[0], d, queries);
        normalize::cpu::run(inputs[1], d, corpus);
        let (queries, corpus) = (Slice::from(&*queries), &*corpus);
        if form == Form::Separate {
            cpu::run(
                &dot_products(op),
                &[queries, corpus.into()],
                outputs[0].of(),
            );
        } else {
            let corpus = transposed(corpus, n, d);
            Gemm::new(q, n, d).run_on_cpu(Form::Fused, &[queries, (&corpus).into()], outputs);
        }
    };
    if form == Form::Separate {
        with_floats((q + n) * d, run);
    } else {
        run(&mut vec![0.0; (q + n) * d]);
    }
}

fn transposed(values: &[f32], rows: usize, columns: usize) -> Vec<f32> {
    let mut result = vec![0.0; values.len()];
    let bands = result.chunks_mut(SIDE * rows.max(1)).enumerate();
    threads::share(bands, |(band, lines)| {
        for top in (0..rows).step_by(SIDE) {
            for (column, line) in (band * SIDE..).zip(lines.chunks_mut(rows)) {
                for row in top..rows.min(top + SIDE) {
                    line[row] = values[row * columns + column];
                }
            }
        }
    });
    result
}
