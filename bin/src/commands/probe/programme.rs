//! What a probe races: one piece of work, a sweep, a suite, or the sizes of a fusion comparison.

use gpuderby::ops::{Operation, Request, Work};
use gpuderby::{DType, Fusion, Job};

use super::Arguments;
use super::suite::Suite;
use crate::failure::Failure;
use crate::options::fitting;

/// From what fits a cache to what no cache holds.
const MAP_SIZES: [usize; 5] = [1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24];
/// For other work, the default size is cut by these.
const REDUCTIONS: [usize; 3] = [16, 4, 1];

pub enum Programme {
    One(Work),
    Sweep(Vec<Operation>),
    Suite(Vec<Operation>),
}

impl Programme {
    pub fn new(arguments: &Arguments) -> Result<Self, Failure> {
        let (what, compares) = (&arguments.what, arguments.paths.fusion() == Fusion::Compare);
        let op = match (arguments.work.as_deref(), arguments.suite) {
            (Some(op), _) => op,
            (None, None) if compares => "map",
            (None, suite) => return Self::suite(suite.unwrap_or(Suite::Standard), arguments),
        };
        let programme = if compares && !what.has_files() && !Job::is_named_by(op.as_ref()) {
            Self::Sweep(compared(what.sweep(op)?, arguments)?)
        } else if what.is_sweep() {
            Self::Sweep(what.sweep(op)?)
        } else {
            Self::One(what.work(op)?)
        };
        programme.fit_for(compares)
    }

    fn suite(suite: Suite, arguments: &Arguments) -> Result<Self, Failure> {
        if let Some(option) = arguments.what.first_particular() {
            return Err(Failure::usage(format!(
                "{option} needs a <WORK>, such as gemm"
            )));
        }
        let operation = |words: String| {
            let request: Request = words.parse().map_err(Failure::usage)?;
            fitting(&Request {
                dtype: arguments.what.dtype,
                ..request
            })
        };
        let all = suite
            .works()
            .into_iter()
            .map(operation)
            .collect::<Result<_, _>>()?;
        Self::Suite(all).fit_for(arguments.paths.fusion() == Fusion::Compare)
    }

    fn fit_for(self, comparing: bool) -> Result<Self, Failure> {
        let all = match &self {
            Self::One(work) => std::slice::from_ref(work.chain.last()),
            Self::Sweep(all) | Self::Suite(all) => all,
        };
        match all
            .iter()
            .find(|operation| comparing && !operation.can_fuse())
        {
            Some(operation) => Err(Failure::usage(format!(
                "{operation} is a single step, so there is nothing to fuse: try map, or gemm with --set activation=relu"
            ))),
            None => Ok(self),
        }
    }

    pub fn job(&self) -> Option<&Job> {
        match self {
            Self::One(work) => work.chain.job(),
            Self::Sweep(all) | Self::Suite(all) => match all.first()? {
                Operation::Job(job) => Some(job),
                _ => None,
            },
        }
    }

    pub fn for_each(
        &self,
        seed: u64,
        mut race: impl FnMut(&Work) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        match self {
            Self::One(work) => race(work),
            Self::Sweep(all) | Self::Suite(all) => all
                .iter()
                .try_for_each(|one| race(&Work::random(one.clone().into(), seed))),
        }
    }
}

/// The work over a range of sizes and in both types, as far as the options leave those open.
fn compared(given: Vec<Operation>, arguments: &Arguments) -> Result<Vec<Operation>, Failure> {
    let what = &arguments.what;
    let mut requests: Vec<_> = given.iter().map(Request::from).collect();
    if !what.has_shape() {
        let usual = requests.remove(0);
        // The first of the longest axes: a product's rows, or the corpus.
        let longest = (0..usual.shape.len())
            .rev()
            .max_by_key(|&axis| usual.shape[axis].1);
        let Some(axis) = longest else {
            return Ok(given);
        };
        let sizes = match given[0].name() {
            "map" => MAP_SIZES.to_vec(),
            _ => REDUCTIONS
                .map(|part| usual.shape[axis].1.div_ceil(part))
                .to_vec(),
        };
        for size in sizes {
            requests.push_mut(usual.clone()).shape[axis].1 = size;
        }
    }
    let dtypes = what
        .dtype
        .map_or(vec![DType::F32, DType::F16], |dtype| vec![dtype]);
    let in_type = |dtype| {
        requests.iter().map(move |it| {
            fitting(&Request {
                dtype: Some(dtype),
                ..it.clone()
            })
        })
    };
    dtypes.into_iter().flat_map(in_type).collect()
}
