//! GEMV on a GPU: partial sums in `f32`, and then an update of `y` from them.

use super::Gemv;
use crate::kernel::Shader;
use crate::ops::builtin::Builtin;
use crate::ops::builtin::vector::update::{self, UpdateArrays};
use crate::ops::cpu::matrix::Stored;
use crate::ops::gpu::streams;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Array, Dispatch, FloatType, Op, Plan};
use crate::path::Limits;
use crate::tensor::DType;

/// Invocations that keep a compute unit's memory requests in flight.
const BUSY_INVOCATIONS: usize = 1024;
/// The terms of a work-group at least, so that partial sums add under 1% to the traffic.
const LEAST_SPAN: usize = 512;
/// Invocations that read side by side: 256 bytes of `f32`. A work-group of the usual width then has 64
/// outputs, so that reading `x` adds under 2%.
const LANES: usize = 16;
/// The most partial sums of an element that the update adds up.
const MOST_PARTS: usize = 128;

fn shader(float: FloatType, of_columns: bool, width: u32) -> Shader {
    float
        .shader("gemv", include_str!("../../../../shaders/gemv.comp"))
        .define_if(of_columns, "COLUMNS")
        .specialized([width])
}

pub fn prebuilt() -> Vec<Shader> {
    let width = streams::WIDTH;
    let of_type = |float| {
        [
            shader(float, false, width),
            shader(float, true, width),
            update::shader(float, true, width),
        ]
    };
    FloatType::ALL.map(of_type).concat()
}

/// One use of `shaders/gemv.comp`.
struct Pass {
    float: FloatType,
    of_columns: bool,
    matrix: Stored,
    x_walk: [u32; 2],
    /// Of the matrix and the vector.
    places: [usize; 2],
}

pub fn plan(op: &Gemv, width: u32, limits: &Limits) -> Plan {
    let (mut plan, update, result) = (Plan::default(), op.update(), op.inputs().len());
    let mut places = UpdateArrays {
        x: 0,
        parts: Some([0, 0]),
        y: op.updated_input(),
        result,
    };
    let mut next = (update.alpha.is_some() && update.y.n > 0).then(|| Pass {
        float: op.float(),
        of_columns: op.trans_a,
        matrix: op.matrix(),
        x_walk: op.vectors()[0].walk(),
        places: [0, 1],
    });
    let part_stride = update.y.n.next_multiple_of(4);
    while let Some(pass) = next {
        places.x = result + 1 + plan.scratch.len();
        let (parts, dispatches) = pass.dispatches(places.x, width, limits);
        plan.dispatches.extend(dispatches);
        plan.scratch
            .push(Array::new("partial sums", DType::F32, [parts, part_stride]));
        places.parts = Some([parts, part_stride]);
        // Too many partial sums are a matrix in turn, whose columns are summed.
        next = (parts > MOST_PARTS.min(limits.sum_length)).then(|| Pass {
            float: FloatType::F32,
            of_columns: true,
            matrix: Stored::new([parts, update.y.n], Some(part_stride)),
            x_walk: [0, 0],
            places: [places.x; 2],
        });
    }
    plan.dispatches
        .extend(update.dispatches(op.float(), places, width, limits));
    plan
}

impl Pass {
    /// The number of parts that it cuts each sum into, and its dispatches.
    fn dispatches(&self, sums: usize, width: u32, limits: &Limits) -> (usize, Vec<Dispatch>) {
        let [rows, columns] = self.matrix.shape;
        let [down, across] = [rows, columns].map(|side| side.div_ceil(4).next_power_of_two());
        let invocations = width as usize;
        // A work-group takes the shape of a matrix that is too short or too narrow for the usual one.
        let lanes = LANES.max(invocations / down).min(across).min(invocations);
        let (outputs, terms, team_size) = if self.of_columns {
            (columns, rows, invocations / lanes)
        } else {
            (rows, columns, lanes)
        };
        let tiles = outputs.div_ceil(4 * invocations / team_size);
        let to_fill =
            (limits.compute_units as usize * BUSY_INVOCATIONS).div_ceil(tiles * invocations);
        let span = (terms.div_ceil(to_fill).max(LEAST_SPAN))
            .min(team_size * limits.sum_length)
            .next_multiple_of(4 * team_size);
        let parts = terms.div_ceil(span);

        let groups = parts * tiles;
        let work_per_group = (4 * invocations / team_size * span) as u64 * WORK_PER_ELEMENT_MOVED;
        let matrix = [
            rows,
            columns,
            self.matrix.row_stride(),
            self.matrix.length(),
        ];
        let parameters = [
            &matrix.map(|size| size as u32)[..],
            &self.x_walk,
            &[span, tiles, lanes].map(|size| size as u32),
        ]
        .concat();
        let dispatches = group_runs(groups, work_per_group, limits).map(|run| Dispatch {
            shader: shader(self.float, self.of_columns, width),
            arrays: vec![self.places[0], self.places[1], sums],
            groups: [run.len() as u32, 1, 1],
            push_constants: [&[run.start][..], &parameters].concat(),
            work: run.len() as u64 * work_per_group,
            step: None,
        });
        (parts, dispatches.collect())
    }
}
