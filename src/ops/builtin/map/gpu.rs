//! Expressions as dispatches: one generated kernel, or one prebuilt kernel for each step.

use std::fmt::Write as _;

use super::broadcast::{Grid, Mask, elements};
use super::function::Function;
use super::graph::{Graph, Node};
use super::schedule::{Location, Schedule, Step, Storage};
use crate::kernel::Shader;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Array, Dispatch, FloatType, Plan, Unsupported};
use crate::path::Limits;
use crate::select::Vendor;
use crate::tensor::Shape;

/// About what the dearest function costs.
const WORK_PER_STEP: u64 = 32;

/// How a kernel comes by a pack of an operand. `shaders/map_step.comp` has the same codes.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Number,
    /// It is the first operand again.
    Same,
    InPlace,
    /// It has the target's shape.
    Whole,
    /// It is broadcast, and each pack is one of its own.
    Rows,
    /// It is broadcast, and each pack is one of its elements.
    Repeated,
    Gathered,
}

/// The elements that one invocation computes: 16 bytes of them.
pub fn pack_length(float: FloatType) -> usize {
    16 / float.dtype().size()
}

/// With a `kind` of 0, it takes the kind of step from the push constants.
pub fn step_shader(float: FloatType, width: u32, kind: u32) -> Shader {
    float
        .shader(
            "map_step",
            include_str!("../../../../shaders/map_step.comp"),
        )
        .specialized([width, kind])
}

/// Plans one form of an expression.
pub struct Planner<'a> {
    pub graph: &'a Graph,
    pub schedule: &'a Schedule,
    pub shape: &'a Shape,
    pub float: FloatType,
    pub width: u32,
    pub limits: &'a Limits,
}

impl Planner<'_> {
    pub fn fused(&self) -> Result<Plan, Unsupported> {
        let (needed, limit) = (self.graph.names.len() + 1, self.limits.bindings);
        if needed > limit {
            return Err(Unsupported(format!(
                "fused, it binds {needed} buffers, and the device allows {limit}"
            )));
        }
        // In the order of use, so that the kernel does not depend on the inputs' names or order.
        let inputs = self.graph.nodes.iter().filter_map(|node| match *node {
            Node::Input(input) => Some(Location::Input(input)),
            _ => None,
        });
        let mut places: Vec<_> = inputs.collect();
        let masks: Vec<_> = places.iter().map(|&place| self.mask(place)).collect();
        let grid = Grid::new(self.shape, self.mask(Location::Output), &masks);
        let source = self.source(&grid, &places);
        // Two sources must not share a name.
        let name = format!(
            "map_{:08x}",
            Shader::new("", source.clone()).digests().0 >> 32
        );
        let shader = self.float.shader(&name, source);
        places.push(Location::Output);
        let steps = self.schedule.steps.len();
        let dispatches = self.dispatches(
            &shader.specialized([self.width]),
            &grid,
            &places,
            steps,
            [0; 3],
        );
        Ok(dispatches.into())
    }

    pub fn in_steps(&self) -> Plan {
        let array = |(index, storage): (usize, &Storage)| {
            // A pack of f32 may be two quads.
            let length =
                elements(self.shape, storage.mask).next_multiple_of(pack_length(self.float));
            Array::new(
                format!("intermediate {index}"),
                storage.float.dtype(),
                [length],
            )
        };
        Plan {
            dispatches: self
                .schedule
                .steps
                .iter()
                .flat_map(|step| self.step(step))
                .collect(),
            scratch: self
                .schedule
                .scratch
                .iter()
                .enumerate()
                .map(array)
                .collect(),
            ..Plan::default()
        }
    }

    fn step(&self, step: &Step) -> Vec<Dispatch> {
        let grid = Grid::new(
            self.shape,
            self.mask(step.target),
            &Vec::from_iter(step.reads().map(|it| self.mask(it))),
        );
        let is_half = |place| match self.schedule.storage(place).float {
            FloatType::F32 => 0,
            FloatType::F16 => 1u32,
        };
        let mut kind = step.function as u32 | (grid.rank as u32) << 4 | is_half(step.target) << 8;
        // A binding that is not read still needs an array, and not the one that is written.
        let (mut places, mut words) = (
            [Location::Input(0), Location::Input(0), step.target],
            [0; 2],
        );
        for (side, &place) in step.operands.iter().enumerate() {
            let access = match place {
                _ if side == 1 && place == step.operands[0] => Access::Same,
                _ if place == step.target => Access::InPlace,
                Location::Number(bits) => {
                    words[side] = bits;
                    Access::Number
                }
                _ => {
                    (places[side], words[side]) = (place, grid.merged(self.mask(place)).into());
                    self.access(&grid, place, step.target)
                }
            };
            kind |= (access as u32 | is_half(place) << 3) << (12 + 4 * side);
        }
        // Paths to an AMD GPU run the prebuilt kernel, whose branches are scalar there. Software
        // drivers would run both sides of each.
        let baked = if self.limits.vendor == Vendor::Amd && !self.limits.needs_few_branches {
            0
        } else {
            kind
        };
        let shader = step_shader(self.float, self.width, baked);
        self.dispatches(&shader, &grid, &places, 1, [kind, words[0], words[1]])
    }

    fn mask(&self, place: Location) -> Mask {
        self.schedule.storage(place).mask
    }

    fn access(&self, grid: &Grid, place: Location, target: Location) -> Access {
        let stays_in_a_row =
            grid.rank == 1 || grid.sizes[0].is_multiple_of(pack_length(self.float));
        match self.mask(place) {
            mask if mask == self.mask(target) => Access::Whole,
            0 => Access::Repeated,
            _ if !stays_in_a_row => Access::Gathered,
            mask if grid.merged(mask) & 1 == 1 => Access::Rows,
            _ => Access::Repeated,
        }
    }

    fn dispatches(
        &self,
        shader: &Shader,
        grid: &Grid,
        places: &[Location],
        steps: usize,
        step_words: [u32; 3],
    ) -> Vec<Dispatch> {
        let inputs = self.graph.names.len();
        let array = |place: &Location| match *place {
            Location::Input(input) => input,
            Location::Scratch(scratch) => inputs + 1 + scratch,
            Location::Output | Location::Number(_) => inputs,
        };
        let count: usize = grid.sizes.iter().product();
        let per_group = self.width as usize * pack_length(self.float);
        let work = per_group as u64
            * (places.len() as u64 * WORK_PER_ELEMENT_MOVED + steps as u64 * WORK_PER_STEP);
        let sizes = grid.sizes.map(|size| size as u32);
        let runs = group_runs(count.div_ceil(per_group), work, self.limits);
        let dispatches = runs.map(|groups| Dispatch {
            shader: shader.clone(),
            arrays: places.iter().map(array).collect(),
            groups: [groups.len() as u32, 1, 1],
            push_constants: [&sizes[..], &[groups.start, count as u32], &step_words].concat(),
            work: groups.len() as u64 * work,
            step: None,
        });
        dispatches.collect()
    }

    /// The sizes stay in the push constants, so one kernel serves them all.
    fn source(&self, grid: &Grid, inputs: &[Location]) -> String {
        let [mut buffers, mut loads, mut body] = [const { String::new() }; 3];
        for (binding, &place) in inputs.iter().enumerate() {
            let (rank, mask) = (grid.rank, grid.merged(self.mask(place)));
            let how = match self.access(grid, place, Location::Output) {
                Access::Whole => "WHOLE",
                Access::Rows => "ROWS",
                Access::Repeated => "REPEATED",
                _ => "GATHERED",
            };
            _ = writeln!(
                buffers,
                "layout(binding = {binding}) readonly buffer X{binding} {{ uvec4 x{binding}[]; }};"
            );
            _ = writeln!(
                loads,
                "    Pack in{binding};\n    LOAD_{how}(in{binding}, x{binding}, IS_HALF, pack, {rank}u, {mask}u)"
            );
        }
        let mut bindings = 0..;
        for (index, node) in self.graph.nodes.iter().enumerate() {
            let value = match *node {
                Node::Input(_) => format!("in{}[part]", bindings.next().unwrap_or(0)),
                Node::Number(bits) => format!("vec4(uintBitsToFloat({bits:#x}u))"),
                Node::Apply(function, [first, _]) if function.arity() == 1 => {
                    format!("{}(v{first})", glsl_name(function))
                }
                Node::Apply(function, [first, second]) => {
                    format!("{}(v{first}, v{second})", glsl_name(function))
                }
            };
            _ = writeln!(body, "        vec4 v{index} = {value};");
        }
        let (output, last) = (inputs.len(), self.graph.nodes.len() - 1);
        format!(
            r#"#version 450
#include "map.glsl"

{buffers}layout(binding = {output}) writeonly buffer Y {{ uvec4 y[]; }};

void main() {{
    uint pack = own_pack();
    if (PACK * pack >= p.count) return;
{loads}    Pack result;
    EACH_PART {{
{body}        result[part] = v{last};
    }}
    STORE_PACK(y, IS_HALF, pack, result)
}}
"#
        )
    }
}

fn glsl_name(function: Function) -> &'static str {
    match function {
        Function::Copy
        | Function::Negate
        | Function::Abs
        | Function::Relu
        | Function::Gelu
        | Function::Sigmoid => function.spelling(),
        Function::Exp => "exponential",
        Function::Log => "logarithm",
        Function::Sqrt => "square_root",
        Function::Tanh => "stable_tanh",
        Function::Add => "add",
        Function::Subtract => "subtract",
        Function::Multiply => "multiply",
        Function::Divide => "divide",
        Function::Min => "minimum",
        Function::Max => "maximum",
    }
}
