//! What a probe races: one piece of work, a sweep, a suite, or the sizes of a fusion comparison.

use gpuderby::ops::FloatType;
use gpuderby::work::{Operation, Request, Work};
use gpuderby::{Fusion, Job};

use super::Arguments;
use super::suite::Suite;
use crate::failure::Failure;
use crate::options::fitting;

/// From what fits a cache to what no cache holds.
const MAP_SIZES: [usize; 5] = [1 << 16, 1 << 18, 1 << 20, 1 << 22, 1 << 24];
const BATCH_SIZES: [usize; 3] = [1, 4, 16];
/// A product's rows, or a corpus, are cut by these.
const REDUCTIONS: [usize; 3] = [16, 4, 1];

pub enum Programme {
    One(Work),
    Sweep(Vec<Operation>),
    Suite(Vec<Operation>),
}

impl Programme {
    pub fn new(arguments: &Arguments) -> Result<Self, Failure> {
        let (what, compares) = (
            &arguments.what,
            arguments.race.paths.fusion() == Fusion::Compare,
        );
        let op = match (arguments.work.as_deref(), arguments.suite) {
            (Some(op), _) => op,
            (None, None) if compares => "map",
            // A verdict is on one kind of work.
            (None, Some(suite)) if compares && !matches!(suite, Suite::Fusion) => {
                return Err(Failure::usage(
                    "--fusion compare takes one <WORK>, such as map, and not this suite",
                ));
            }
            (None, suite) => return Self::suite(suite.unwrap_or(Suite::Standard), arguments),
        };
        let has_own_data = what.has_files() || Job::is_named_by(op.as_ref());
        if !what.is_sweep() && (has_own_data || !compares) {
            let work = what.work(op)?;
            if compares {
                check_steps(work.chain.last())?;
            }
            return Ok(Self::One(work));
        }
        let given = what.sweep(op)?;
        if !compares {
            return Ok(Self::Sweep(given));
        }
        given.iter().try_for_each(check_steps)?;
        compared(given, arguments).map(Self::Sweep)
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
        Ok(Self::Suite(all))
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

fn check_steps(operation: &Operation) -> Result<(), Failure> {
    if operation.can_fuse() {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "{operation} is a single step, so there is nothing to fuse: try map, or gemm with --set activation=relu"
    )))
}

/// The work over a range of sizes and in both types, as far as the options leave those open.
fn compared(given: Vec<Operation>, arguments: &Arguments) -> Result<Vec<Operation>, Failure> {
    let what = &arguments.what;
    let mut requests: Vec<_> = given.iter().map(Request::from).collect();
    if !what.has_shape() {
        let usual = requests.remove(0);
        let size_of = |letter| usual.shape.iter().find(|it| it.0 == letter).map(|it| it.1);
        let cut = |letter| {
            let whole = size_of(letter).unwrap_or(1);
            REDUCTIONS.map(|part| whole.div_ceil(part)).to_vec()
        };
        // An axis that adds work without changing its kind.
        let (letter, sizes) = match given[0].name() {
            "map" => ("n", MAP_SIZES.to_vec()),
            "conv2d" => ("n", BATCH_SIZES.to_vec()),
            "gemm" => ("m", cut("m")),
            _ => ("n", cut("n")),
        };
        for size in sizes {
            let shape = &mut requests.push_mut(usual.clone()).shape;
            shape.retain(|axis| axis.0 != letter);
            shape.push((letter.into(), size));
        }
    }
    let dtypes = what
        .dtype
        .map_or(FloatType::ALL.map(FloatType::dtype).into(), |dtype| {
            vec![dtype]
        });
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
