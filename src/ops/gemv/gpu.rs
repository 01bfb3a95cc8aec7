//! GEMV on a GPU: partial sums in `f32`, and then an update of `y` from them.

use super::Gemv;
use crate::kernel::Shader;
use crate::ops::floats::{self, FLOATS};
use crate::ops::matrix::Stored;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::vector::update::{self, Places};
use crate::ops::{Array, Dispatch, Op, Plan, streams};
use crate::path::Limits;
use crate::tensor::DType;

/// Invocations that keep a compute unit's memory requests in flight.
const BUSY_INVOCATIONS: usize = 1024;
/// What an invocation sums at least down its columns, so that partial sums add little traffic.
const LEAST_ROWS: usize = 128;
/// The same along a row, in quads, which repays the sum across its team.
const LEAST_QUADS: usize = 4;
/// The most partial sums of an element that the update adds up.
const MOST_PARTS: usize = LEAST_ROWS;

fn shader(dtype: DType, of_columns: bool, width: u32) -> Shader {
    floats::shader("gemv", include_str!("../../../shaders/gemv.comp"), dtype)
        .define_if(of_columns, "COLUMNS")
        .specialized([width])
}

pub fn prebuilt() -> Vec<Shader> {
    let width = streams::WIDTH;
    let of_type = |dtype| {
        [
            shader(dtype, false, width),
            shader(dtype, true, width),
            update::shader(dtype, true, width),
        ]
    };
    FLOATS.map(of_type).concat()
}

/// One use of `shaders/gemv.comp`.
struct Pass {
    dtype: DType,
    of_columns: bool,
    matrix: Stored,
    x_walk: [u32; 2],
    /// Of the matrix and the vector.
    places: [usize; 2],
}

pub fn plan(op: &Gemv, width: u32, limits: &Limits) -> Plan {
    let (mut plan, update, result) = (Plan::default(), op.update(), op.inputs().len());
    let mut places = Places {
        x: 0,
        parts: Some([0, 0]),
        y: op.updated_input(),
        result,
    };
    let mut next = (update.alpha.is_some() && update.y.n > 0).then(|| Pass {
        dtype: op.dtype,
        of_columns: op.trans_a,
        matrix: op.matrix(),
        x_walk: op.vectors()[0].walk(),
        places: [0, 1],
    });
    let part_stride = update.y.n.next_multiple_of(4);
    while let Some(pass) = next {
        places.x = result + 1 + plan.scratch.len();
        let (parts, dispatches) = pass.dispatches(places.x, part_stride, width, limits);
        plan.dispatches.extend(dispatches);
        plan.scratch
            .push(Array::new("partial sums", DType::F32, [parts, part_stride]));
        places.parts = Some([parts, part_stride]);
        // Too many partial sums are a matrix in turn, whose columns are summed.
        next = (parts > MOST_PARTS.min(limits.sum_length)).then(|| Pass {
            dtype: DType::F32,
            of_columns: true,
            matrix: Stored::new([parts, update.y.n], Some(part_stride)),
            x_walk: [0, 0],
            places: [places.x; 2],
        });
    }
    plan.dispatches
        .extend(update.dispatches(op.dtype, places, width, limits));
    plan
}

impl Pass {
    /// The number of parts that it cuts each sum into, and its dispatches.
    fn dispatches(
        &self,
        sums: usize,
        part_stride: usize,
        width: u32,
        limits: &Limits,
    ) -> (usize, Vec<Dispatch>) {
        let [rows, columns] = self.matrix.shape;
        let quads = columns.div_ceil(4);
        // The size of a team, how many make one part, and the steps of a sum that is not cut.
        let (team_size, teams, steps, least_steps) = if self.of_columns {
            (1, quads, rows, LEAST_ROWS)
        } else {
            let size = quads
                .div_ceil(LEAST_QUADS)
                .next_power_of_two()
                .min(width as usize);
            (size, rows, quads.div_ceil(size), LEAST_QUADS)
        };
        let to_fill =
            (limits.compute_units as usize * BUSY_INVOCATIONS).div_ceil(teams * team_size);
        let parts = to_fill
            .min(steps / least_steps)
            .max(steps.div_ceil(limits.sum_length));

        let groups = (parts * teams * team_size).div_ceil(width as usize);
        let work_per_group =
            8 * steps.div_ceil(parts) as u64 * u64::from(width) * WORK_PER_ELEMENT_MOVED;
        let words = |sizes: [usize; 3]| sizes.map(|size| size as u32);
        let parameters = [
            &words([rows, columns, self.matrix.row_stride()])[..],
            &self.x_walk,
            &words([parts, part_stride, team_size]),
        ]
        .concat();
        let dispatches = group_runs(groups, work_per_group, limits).map(|run| Dispatch {
            shader: shader(self.dtype, self.of_columns, width),
            arrays: vec![self.places[0], self.places[1], sums],
            groups: [run.len() as u32, 1, 1],
            push_constants: [&[run.start][..], &parameters].concat(),
            work: run.len() as u64 * work_per_group,
        });
        (parts, dispatches.collect())
    }
}
