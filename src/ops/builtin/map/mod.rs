//! An element-wise expression over arrays that broadcast, as one kernel or as one for each step.

mod broadcast;
mod cpu;
mod error;
mod expr;
mod function;
mod gpu;
mod graph;
mod loops;
mod outcomes;
mod parse;
mod reference;
mod request;
mod schedule;

use std::fmt;
use std::hash::BuildHasher as _;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::arguments::Arguments;
use super::{Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::gpu::streams;
use crate::ops::{
    Array, Config, FloatType, Form, Geometry, Judge, Op, Plan, RequestError, Unsupported,
};
use crate::path::Limits;
use crate::suggest;
use crate::tensor::{DType, Shape, Slice, SliceMut};
pub use error::ExprError;
pub use expr::Expr;
use graph::Graph;
use schedule::{Location, Schedule};

/// `y = expression`, element by element, over inputs that broadcast as in NumPy.
///
/// It takes a slice for each input, in the order given to [`Map::new`]. Every step is computed in
/// `f32`, fused or not. Making one allocates, so keep it and pass a reference.
///
/// ```no_run
/// use gpuderby::{DType, Expr, Map, Runtime};
///
/// let expr = (Expr::input("x") + Expr::input("bias")).relu();
/// let map = Map::new(&expr, DType::F32, &[("x", &[2, 3]), ("bias", &[3])])?;
/// let mut y = [0.0f32; 6];
/// Runtime::open()?.run(&map, &[&[1.0f32; 6], &[-2.0, 0.0, 2.0]], &mut y)?;
/// assert_eq!(y, [0.0, 1.0, 3.0, 0.0, 1.0, 3.0]);
/// # Ok::<(), gpuderby::Error>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Description", try_from = "Description")]
pub struct Map(Arc<Body>);

struct Body {
    graph: Graph,
    float: FloatType,
    /// Of the inputs.
    shapes: Vec<Shape>,
    // The rest follows from those.
    shape: Shape,
    hash: usize,
    /// By [`Form`].
    schedules: [Schedule; 3],
}

/// What is stored, and checked again when it is read.
#[derive(Debug, Serialize, Deserialize)]
struct Description {
    expr: String,
    dtype: DType,
    inputs: Vec<(String, Shape)>,
}

impl Map {
    /// Applies `expr` to arrays of `f32` or `f16` that have these names and shapes.
    ///
    /// # Errors
    /// If the expression is too large, if the names are not the ones that it reads, or if the shapes
    /// do not broadcast or have more than 8 axes.
    pub fn new(expr: &Expr, dtype: DType, inputs: &[(&str, &[usize])]) -> Result<Self, ExprError> {
        let mut graph = Graph::new(expr)?;
        let names: Vec<_> = inputs.iter().map(|input| input.0.to_lowercase()).collect();
        if let Some(name) = graph.names.iter().find(|name| !names.contains(name)) {
            return Err(ExprError::new(missing_input(&graph, name, &names)));
        }
        for (position, name) in names.iter().enumerate() {
            let why = if !graph.names.contains(name) {
                "is not in the expression"
            } else if names[..position].contains(name) {
                "is given twice"
            } else {
                continue;
            };
            return Err(ExprError::new(format!(
                "the input `{}` {why}",
                name.escape_debug()
            )));
        }
        graph.reorder(names);
        let shapes = inputs.iter().map(|input| Shape(input.1.into())).collect();
        Self::assemble(graph, dtype, shapes).map_err(ExprError::new)
    }

    /// The shape of the output.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape.0
    }

    fn assemble(graph: Graph, dtype: DType, shapes: Vec<Shape>) -> Result<Self, String> {
        let float = FloatType::new(dtype)
            .ok_or_else(|| format!("it computes in f32 or f16, not in {dtype}"))?;
        if shapes.is_empty() {
            return Err(format!("the expression `{graph}` reads no input"));
        }
        let shape = broadcast::result_shape(&graph.names, &shapes)?;
        let masks: Vec<_> = shapes.iter().map(broadcast::mask_of).collect();
        let forms = [Form::Fused, Form::Separate, Form::Naive];
        Ok(Self(Arc::new(Body {
            schedules: forms.map(|form| Schedule::new(&graph, &masks, float, form)),
            hash: rustc_hash::FxBuildHasher.hash_one((&graph.nodes, &shapes)) as usize,
            graph,
            float,
            shapes,
            shape,
        })))
    }

    fn schedule(&self, form: Form) -> &Schedule {
        &self.0.schedules[form as usize]
    }

    /// Of an array in one form. With an empty output nothing is computed, and so nothing counts.
    fn elements(&self, form: Form, place: Location) -> u64 {
        let own = broadcast::elements(&self.0.shape, self.schedule(form).storage(place).mask);
        own.min(self.0.shape.elements()) as u64
    }
}

fn missing_input<'a>(
    graph: &Graph,
    name: &str,
    given: impl IntoIterator<Item = &'a String>,
) -> String {
    let unread = given.into_iter().filter(|it| !graph.names.contains(it));
    let hint = suggest::hint(name, unread);
    format!("the expression reads the input `{name}`, which is missing{hint}")
}

impl Op for Map {
    fn name(&self) -> &str {
        "map"
    }

    fn element_type(&self) -> DType {
        self.0.float.dtype()
    }

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        self.lettered_sizes()
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = [
            ("expr", self.0.graph.to_string()),
            ("shapes", self.broadcast_patterns()),
        ];
        settings.into_iter().filter(|it| !it.1.is_empty()).collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let inputs = self.0.graph.names.iter().zip(&self.0.shapes);
        inputs
            .map(|(name, shape)| Array::new(name.clone(), self.0.float.dtype(), shape.clone()))
            .collect()
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new("y", self.0.float.dtype(), self.0.shape.clone())]
    }

    fn flops(&self) -> u64 {
        let steps = self.schedule(Form::Naive).steps.iter();
        steps
            .map(|step| self.elements(Form::Naive, step.target))
            .sum()
    }

    fn can_fuse(&self) -> bool {
        self.schedule(Form::Fused).steps.len() > 1
    }

    fn passes(&self, form: Form) -> Vec<u64> {
        if form == Form::Fused {
            return vec![self.bytes()];
        }
        let schedule = self.schedule(form);
        let bytes = |place| {
            self.elements(form, place) * schedule.storage(place).float.dtype().size() as u64
        };
        let steps = schedule.steps.iter();
        steps
            .map(|step| step.reads().chain([step.target]).map(bytes).sum())
            .collect()
    }

    fn default_config(&self, limits: &Limits) -> Config {
        let packs = self
            .0
            .shape
            .elements()
            .div_ceil(gpu::pack_length(self.0.float));
        streams::default_config(self.name(), packs, limits)
    }

    fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
        streams::tuning_space(self.name(), limits)
    }

    fn single_config(&self) -> Option<Config> {
        Some(streams::config(self.name(), 1))
    }

    fn geometry(&self, config: &Config, _: &Limits) -> Option<Geometry> {
        streams::geometry(self.name(), config)
    }

    fn plan(&self, config: &Config, form: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let planner = gpu::Planner {
            graph: &self.0.graph,
            schedule: self.schedule(form),
            shape: &self.0.shape,
            float: self.0.float,
            width: streams::width(config),
            limits,
        };
        if self.0.shape.elements() == 0 {
            Ok(Plan::default())
        } else if form == Form::Fused && self.can_fuse() {
            planner.fused()
        } else {
            Ok(planner.in_steps())
        }
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }
}

impl Builtin for Map {
    const TEST_CASES: &[&str] = &[
        "n=1027",
        "m=3 n=43 shapes=b:n,c:m1 dtype=f16 expr=min(gelu(a-b),tanh(c)/sigmoid(a))*max(exp(-b),log(sqrt(abs(a))))",
        "m=3 n=40 shapes=b:n,c:m1 dtype=f16 expr=min(gelu(a-b),tanh(c)/sigmoid(a))*max(exp(-b),log(sqrt(abs(a))))",
        "m=3 n=43 shapes=b:n,c:m1 expr=min(gelu(a-b),tanh(c)/sigmoid(a))*max(exp(-b),log(sqrt(abs(a))))",
        "n=2061 dtype=f16",
    ];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        Self::requested_by(arguments)
    }

    fn prebuilt() -> Vec<Shader> {
        let mut shaders = Vec::new();
        let expr = request::DEFAULT_EXPRESSION.parse().expect("an expression");
        for float in FloatType::ALL {
            let map =
                Self::new(&expr, float.dtype(), &[("a", &[2]), ("b", &[2])]).expect("its inputs");
            let config = streams::config(map.name(), streams::WIDTH);
            let fused = map
                .plan(&config, Form::Fused, &Limits::baseline(None))
                .expect("three bindings");
            shaders.extend(fused.dispatches.into_iter().map(|dispatch| dispatch.shader));
            shaders.push(gpu::step_shader(float, streams::WIDTH, 0));
        }
        shaders
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.0.hash, 0, 0, 0]
    }

    fn run_on_cpu(&self, form: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        let run = cpu::Run {
            schedule: self.schedule(form),
            shape: &self.0.shape,
            inputs,
        };
        match form {
            _ if outputs[0].as_slice().is_empty() => {}
            Form::Fused => run.fused(&mut outputs[0]),
            _ => run.in_steps(&mut outputs[0], form == Form::Naive),
        }
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![self.on_periodic_inputs()]
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.0, &other.0);
        Arc::ptr_eq(a, b) || (a.float, &a.graph, &a.shapes) == (b.float, &b.graph, &b.shapes)
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Description {
            expr,
            dtype,
            inputs,
        } = self.clone().into();
        f.debug_tuple("Map")
            .field(&expr)
            .field(&dtype)
            .field(&inputs)
            .finish()
    }
}

impl From<Map> for Description {
    fn from(Map(body): Map) -> Self {
        Self {
            expr: body.graph.to_string(),
            dtype: body.float.dtype(),
            inputs: body
                .graph
                .names
                .iter()
                .cloned()
                .zip(body.shapes.iter().cloned())
                .collect(),
        }
    }
}

impl TryFrom<Description> for Map {
    type Error = ExprError;

    fn try_from(
        Description {
            expr,
            dtype,
            inputs,
        }: Description,
    ) -> Result<Self, ExprError> {
        let inputs = inputs
            .iter()
            .map(|(name, shape)| (name.as_str(), &shape.0[..]));
        Self::new(&expr.parse()?, dtype, &Vec::from_iter(inputs))
    }
}
