//! An opened path, and work that is ready to run on it. The CPU joins here, and so does a path in a worker.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::overhead::Observed;
use super::{Audit, PlannedEffort};
use crate::ops::Span;
use crate::path::{Identity, Limits, PathError, pool};
use crate::select::Reading;
use crate::tensor::{Slice, SliceMut, Tensor};
use crate::work::{Chain, Choice};

/// A cold start is lost in a run of this length.
const LONG_RUN: Duration = Duration::from_millis(10);

/// A path that is open on a device.
pub trait Context: Send + Sync {
    /// The device and driver.
    fn identity(&self) -> &Identity;
    /// What a launch must stay within. The host runs no kernels, and has none.
    fn limits(&self) -> Option<&Limits>;
    /// The GPU's sensors now, if it has any.
    fn sense(&self) -> Option<Reading> {
        None
    }
    /// What its buffer pool has done and holds, if it has one in this process.
    fn memory(&self) -> Option<pool::Counters> {
        None
    }
    /// If it has run any work, lets go of the GPU as far as it can, and says so. It is then of no further use.
    fn retire_if_used(&self) -> bool {
        false
    }
    /// Loads kernels, allocates arrays of its own, and records the work.
    fn prepare(&self, chain: &Chain, choice: &Choice) -> Result<Box<dyn Candidate>, PathError>;
}

/// A chain of operations, ready to run on one path.
pub trait Candidate: Send {
    /// How the work was laid out.
    fn setup(&self) -> &Setup;
    /// Copies the inputs in and poisons the outputs.
    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError>;
    /// Runs the chain again and again for `lead_in`, and times the last run. With zero, it runs once.
    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError>;
    /// Copies every step's outputs back.
    fn download(&mut self) -> Result<Outputs, PathError>;

    /// The same, for the last time before the next run, which may spare a copy.
    fn hand_over(&mut self) -> Result<Outputs, PathError> {
        self.download()
    }

    /// Runs the [audit](crate::ops::Op::audit) once on the uploaded inputs, if the work has one here.
    fn audit(&mut self) -> Result<Audit, PathError> {
        Ok(Audit::default())
    }

    /// Times the copies that a call needs, if it needs any. They leave every array as it is.
    fn transfer(&mut self) -> Result<Option<Transfer>, PathError> {
        Ok(None)
    }

    /// Does real work: from the inputs that are not resident to the last step's outputs.
    /// `chain` may differ from the prepared one in its scale factors and parameters. Resident inputs are those
    /// last uploaded. The only checks are for loops that a software driver cuts short, and of indirect counts.
    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), PathError>;

    /// Room for one more run to be in flight, if it can work while the host goes on. The resident
    /// inputs are the candidate's, and `chain` is as for [`Candidate::compute`].
    fn flight(&mut self, _chain: &Chain) -> Result<Option<Box<dyn Flight>>, PathError> {
        Ok(None)
    }

    /// Takes a job on its own apart. Each write takes the next of `data`, and each read gives bytes.
    fn perform(&mut self, _actions: &[Action], _data: &[Slice]) -> Result<Vec<Tensor>, PathError> {
        Err(runs_no_kernels())
    }

    /// How long each step of a job on its own takes, by the device's clock. Empty if it has no real one.
    fn time_steps(&mut self) -> Result<Vec<Duration>, PathError> {
        Ok(Vec::new())
    }

    /// Runs once, and gives what the simulator counted of each dispatch. Empty anywhere else.
    fn count_steps(&mut self) -> Result<Vec<PlannedEffort>, PathError> {
        Ok(Vec::new())
    }

    /// Submits the work and waits for it, some times over and with nothing in between. Gives the time
    /// of all. With `afresh` it is recorded anew each time.
    fn submit_repeatedly(&mut self, _afresh: bool, _times: u32) -> Result<Duration, PathError> {
        Err(runs_no_kernels())
    }

    /// Does the same under the simulator's eye. Only a worker that has the simulator can.
    fn observe(&mut self, _afresh: bool, _times: u32) -> Result<Option<Observed>, PathError> {
        Ok(None)
    }
}

fn runs_no_kernels() -> PathError {
    PathError::Unavailable("it runs no kernels".into())
}

/// A piece of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Readies the arrays.
    Begin,
    /// Runs the job's step with this index.
    Run(usize),
    /// Downloads some bytes.
    Read(Span),
    /// Uploads some bytes.
    Write(Span),
    /// Gathers the outputs, and puts the inputs back.
    End,
}

/// Real work as [`Candidate::compute`] does it, in steps of which only the last waits. It takes one
/// run at a time, any number of times.
pub trait Flight: Send {
    /// Takes in the inputs that are not resident.
    fn start_upload(&mut self, inputs: &[Slice]) -> Result<(), PathError>;
    /// Submits the work.
    fn start_kernels(&mut self) -> Result<(), PathError>;
    /// Has the last step's outputs brought to the host, unless that has been asked for already.
    fn start_download(&mut self) -> Result<(), PathError>;
    /// Starts the download, and says whether [`Flight::finish`] would return at once.
    fn has_ended(&mut self) -> Result<bool, PathError>;
    /// Starts the download, waits for it, and gives the outputs.
    fn finish(&mut self, outputs: &mut [SliceMut]) -> Result<(), PathError>;
}

/// How a candidate does its work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// The kernel's configuration.
    pub variant: String,
    /// Kernel launches in one run.
    pub dispatches: usize,
    /// Submissions in one run.
    pub submissions: usize,
    /// Barriers within them.
    pub barriers: usize,
    /// Launches that bind bytes which an earlier one writes, or the reverse, where their job allows no barrier.
    pub unordered: usize,
    /// What preparing it spent on translating and loading kernels. Those that the context had cost nothing.
    pub compile: Duration,
    /// What it spent on checking and recording launches.
    pub record: Duration,
}

/// The timing of one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// From submission to completion by the host's clock, with the data already in place.
    pub host: Duration,
    /// By the device's clock, if it has one.
    pub gpu: Option<Duration>,
    /// The sensors just after it, if the device has any.
    pub reading: Option<Reading>,
}

/// The time that one call spends on moving data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    /// The inputs that are not resident, in.
    pub upload: Duration,
    /// The last step's outputs, back.
    pub download: Duration,
}

impl Transfer {
    /// Both ways together.
    pub fn total(self) -> Duration {
        self.upload + self.download
    }
}

/// What a candidate computed.
#[derive(Clone, Debug, PartialEq)]
pub struct Outputs {
    /// Each step's outputs, as vectors.
    pub arrays: Vec<Tensor>,
    /// An array that was written past its end, by name.
    pub overrun: Option<String>,
}

/// The last of the runs of a [lead-in](Candidate::run). A short run is never the first, which finds
/// cold caches and sleeping threads.
pub(super) fn last_run<T>(
    lead_in: Duration,
    mut run: impl FnMut() -> Result<T, PathError>,
) -> Result<T, PathError> {
    let start = Instant::now();
    let mut last = run()?;
    if !lead_in.is_zero() && start.elapsed() < LONG_RUN {
        last = run()?;
    }
    while start.elapsed() < lead_in {
        last = run()?;
    }
    Ok(last)
}
