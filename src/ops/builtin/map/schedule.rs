//! Where each step of an expression reads and writes, in one form.

use super::broadcast::Mask;
use super::function::Function;
use super::graph::{Graph, Node};
use crate::ops::{FloatType, Form};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// The bits of an `f32`.
    Number(u32),
    Input(usize),
    Output,
    Scratch(usize),
}

/// What an array must be like to hold a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage {
    pub mask: Mask,
    pub float: FloatType,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub function: Function,
    /// A function of one operand names it twice. One that is also the target is updated in place.
    pub operands: [Location; 2],
    pub target: Location,
}

#[derive(Debug)]
pub struct Schedule {
    pub steps: Vec<Step>,
    inputs: Vec<Storage>,
    output: Storage,
    /// In the fused form, each is one block in the cache.
    pub scratch: Vec<Storage>,
}

impl Schedule {
    pub fn new(graph: &Graph, masks: &[Mask], float: FloatType, form: Form) -> Self {
        let mut storages = storages(graph, masks, float);
        let last = graph.nodes.len() - 1;
        let output = storages[last];
        if form == Form::Fused {
            storages.fill(output);
        }
        let mut last_reader = vec![0; graph.nodes.len()];
        for (index, _, operands) in graph.steps() {
            operands
                .iter()
                .for_each(|&operand| last_reader[operand] = index);
        }
        let mut schedule = Self {
            steps: Vec::new(),
            inputs: masks.iter().map(|&mask| Storage { mask, float }).collect(),
            output,
            scratch: Vec::new(),
        };
        // The output is free for any use: whatever it holds at the last step, that step reads.
        let (mut places, mut free) = (Vec::new(), vec![Location::Output]);
        for (index, node) in graph.nodes.iter().enumerate() {
            let place = match *node {
                Node::Input(input) => Location::Input(input),
                Node::Number(bits) => Location::Number(bits),
                Node::Apply(function, nodes) => {
                    for node in nodes.into_iter().rev() {
                        let is_intermediate = matches!(graph.nodes[node], Node::Apply(..));
                        if is_intermediate
                            && last_reader[node] == index
                            && !free.contains(&places[node])
                        {
                            free.push(places[node]);
                        }
                    }
                    // The latest to be freed comes first, so a step works in place if it can.
                    let fitting = free
                        .iter()
                        .rposition(|&it| schedule.storage(it) == storages[index]);
                    let target = match fitting.filter(|_| form != Form::Naive) {
                        _ if index == last => Location::Output,
                        Some(position) => free.remove(position),
                        None => {
                            schedule.scratch.push(storages[index]);
                            Location::Scratch(schedule.scratch.len() - 1)
                        }
                    };
                    let operands = nodes.map(|node| places[node]);
                    schedule.steps.push(Step {
                        function,
                        operands,
                        target,
                    });
                    target
                }
            };
            places.push(place);
        }
        schedule
    }

    /// Whether a step meets only `f32` arrays of its target's shape, which it can use where they lie.
    pub fn is_plain(&self, step: &Step) -> bool {
        let target = self.storage(step.target);
        let is_alike = |&place: &Location| {
            !matches!(place, Location::Number(_)) && self.storage(place) == target
        };
        target.float == FloatType::F32 && step.operands.iter().all(is_alike)
    }

    pub fn storage(&self, place: Location) -> Storage {
        match place {
            Location::Number(_) => Storage {
                mask: 0,
                float: FloatType::F32,
            },
            Location::Input(input) => self.inputs[input],
            Location::Output => self.output,
            Location::Scratch(scratch) => self.scratch[scratch],
        }
    }
}

impl Step {
    /// Whether `earlier` is a sum, which this replaces with its ReLU.
    pub fn rectifies_sum(&self, earlier: &Self) -> bool {
        (earlier.function, self.function) == (Function::Add, Function::Relu)
            && [self.operands[0], self.target] == [earlier.target; 2]
    }

    /// The arrays that it reads, each once.
    pub fn reads(&self) -> impl Iterator<Item = Location> {
        let [first, second] = self.operands;
        let distinct = [Some(first), (second != first).then_some(second)];
        (distinct.into_iter().flatten()).filter(|place| !matches!(place, Location::Number(_)))
    }
}

/// An intermediate is `f32`, unless storing it in the output's type cannot change the output.
fn storages(graph: &Graph, masks: &[Mask], float: FloatType) -> Vec<Storage> {
    let mut storages: Vec<Storage> = Vec::new();
    for node in &graph.nodes {
        let mask = match *node {
            Node::Input(input) => masks[input],
            Node::Number(_) => 0,
            Node::Apply(_, [first, second]) => storages[first].mask | storages[second].mask,
        };
        storages.push(Storage { mask, float });
    }
    for (index, function, operands) in graph.steps().rev() {
        if storages[index].float != float || !function.commutes_with_rounding() {
            operands
                .iter()
                .for_each(|&operand| storages[operand].float = FloatType::F32);
        }
    }
    storages
}
