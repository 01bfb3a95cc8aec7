//! A runtime with one set of options, whose slow work another thread can watch and stop.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use gpuderby::ops::Few;
use gpuderby::race::Progress;
use gpuderby::{Builder, Error, Fusion, Objective, PathKind, Ran, Runtime};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::buffers::Borrowed;
use crate::plan::Plan;
use crate::{invalid, raise};

thread_local! {
    static LAST: RefCell<Option<Ran>> = const { RefCell::new(None) };
}

/// What unwinds the work of a session that has been stopped. None of it reaches the store.
struct Stopped;

#[derive(Default)]
struct News {
    /// The share of the timing that is done, and what is going on.
    progress: (f64, String),
    warnings: Vec<String>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    device: String,
    paths: Vec<String>,
    threads: Option<NonZeroUsize>,
    fusion: String,
    objective: String,
    max_time: Option<f64>,
    max_age: Option<f64>,
    store: Option<PathBuf>,
    label: Option<String>,
    retry: bool,
}

#[pyclass(frozen, module = "gpuderby._native")]
pub struct Session {
    builder: Mutex<Option<Builder>>,
    runtime: OnceLock<Result<Runtime, Error>>,
    stop: Arc<AtomicBool>,
    news: Arc<Mutex<News>>,
    has_warnings: Arc<AtomicBool>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn one_of<T: Copy>(option: &str, given: &str, known: &[(&str, T)]) -> PyResult<T> {
    let found = known.iter().find(|it| it.0.eq_ignore_ascii_case(given));
    let names = || Vec::from_iter(known.iter().map(|it| it.0)).join(", ");
    found
        .map(|it| it.1)
        .ok_or_else(|| invalid(format!("{option} is one of {}, not `{given}`", names())))
}

impl Options {
    fn builder(self) -> PyResult<Builder> {
        let seconds = |option, seconds| {
            Duration::try_from_secs_f64(seconds)
                .map_err(|_| invalid(format!("{option} must be a time from 0")))
        };
        let fusions = [
            ("auto", Fusion::Auto),
            ("on", Fusion::On),
            ("off", Fusion::Off),
        ];
        let objectives = [("time", Objective::Time), ("energy", Objective::Energy)];
        let paths: Vec<PathKind> = self
            .paths
            .iter()
            .map(|it| it.parse().map_err(invalid))
            .collect::<PyResult<_>>()?;
        let mut builder = Runtime::builder()
            .device(&self.device)
            .fusion(one_of("fusion", &self.fusion, &fusions)?)
            .objective(one_of("objective", &self.objective, &objectives)?);
        if !paths.is_empty() {
            builder = builder.paths(&paths);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if let Some(time) = self.max_time {
            builder = builder.max_probe_time(seconds("max_time", time)?);
        }
        if let Some(hours) = self.max_age {
            builder = builder.max_age(seconds("max_age", 3600.0 * hours)?);
        }
        if let Some(store) = self.store {
            builder = builder.store(store);
        }
        if let Some(label) = self.label {
            builder = builder.label(label);
        }
        // As in the program, whoever names one path alone is trying it again.
        Ok(if self.retry || paths.len() == 1 {
            builder.retry_blamed()
        } else {
            builder
        })
    }
}

#[pymethods]
impl Session {
    /// Opens nothing yet. In the child of a `fork`, the process's shared threads are gone.
    #[new]
    fn new(program: PathBuf, options: Options, is_forked: bool) -> PyResult<Self> {
        let (stop, has_warnings) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
        let news = Arc::<Mutex<News>>::default();
        let (stopped, shown, told, flag) = (
            stop.clone(),
            news.clone(),
            news.clone(),
            has_warnings.clone(),
        );
        let show = move |progress: Progress| {
            if stopped.load(Ordering::Relaxed) {
                resume_unwind(Box::new(Stopped));
            }
            let (share, message) = &mut lock(&shown).progress;
            let (new_share, new_message) = progress.describe().unwrap_or_default();
            (*share, *message) = (new_share.unwrap_or(*share), new_message);
        };
        let warn = move |line: &str| {
            lock(&told).warnings.push(line.into());
            flag.store(true, Ordering::Relaxed);
        };
        let builder = options.builder()?.workers(program).on_warning(warn);
        Ok(Self {
            builder: Mutex::new(Some(builder.embedded(
                Arc::new(show),
                stop.clone(),
                is_forked,
            ))),
            runtime: OnceLock::new(),
            stop,
            news,
            has_warnings,
        })
    }

    /// Computes, if that will be brief and the arrays need no copy. Says whether it has.
    fn try_run(
        &self,
        plan: &Plan,
        inputs: &Bound<PyList>,
        outputs: &Bound<PyList>,
    ) -> PyResult<bool> {
        let Some(Ok(runtime)) = self
            .runtime
            .get()
            .filter(|_| plan.is_brief && !self.has_warnings.load(Ordering::Relaxed))
        else {
            return Ok(false);
        };
        let ran = compute(plan, inputs, outputs, |inputs, outputs| {
            runtime.run_if_on_host(&plan.operation, inputs, outputs)
        })?;
        Ok(ran.flatten().map(|ran| LAST.set(Some(ran))).is_some())
    }

    /// Computes, however long that takes. None if the session was stopped first.
    fn run(
        &self,
        plan: &Plan,
        inputs: &Bound<PyList>,
        outputs: &Bound<PyList>,
    ) -> PyResult<Option<Answered>> {
        let ran = compute(plan, inputs, outputs, |inputs, outputs| {
            let open = || {
                lock(&self.builder)
                    .take()
                    .expect("it is opened once")
                    .open()
            };
            let run = || {
                self.runtime
                    .get_or_init(open)
                    .as_ref()
                    .map_err(Error::clone)?
                    .run_mixed(plan.operation.clone(), inputs, outputs)
            };
            match catch_unwind(AssertUnwindSafe(run)) {
                Ok(Err(_)) if self.stop.load(Ordering::Relaxed) => Ok(None),
                Ok(ran) => ran.map(Some),
                Err(cause) if cause.is::<Stopped>() => Ok(None),
                Err(cause) => resume_unwind(cause),
            }
        })?;
        Ok(ran
            .ok_or_else(|| invalid("an array is not contiguous"))?
            .map(Answered))
    }

    /// Ends its workers and any race. It is of no further use.
    fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    fn progress(&self) -> (f64, String) {
        lock(&self.news).progress.clone()
    }

    fn take_warnings(&self) -> Vec<String> {
        self.has_warnings.store(false, Ordering::Relaxed);
        std::mem::take(&mut lock(&self.news).warnings)
    }
}

/// How a slow call went, on its way to the thread that asked for it.
#[pyclass(frozen, module = "gpuderby._native")]
pub struct Answered(Ran);

#[pymethods]
impl Answered {
    /// Makes it this thread's last call.
    fn adopt(&self) {
        LAST.set(Some(self.0.clone()));
    }
}

/// Calls `run` without the interpreter's lock. None if an array cannot be borrowed as it is.
#[inline]
fn compute<T: Send>(
    plan: &Plan,
    inputs: &Bound<PyList>,
    outputs: &Bound<PyList>,
    run: impl FnOnce(&[gpuderby::Slice], &mut [gpuderby::SliceMut]) -> Result<T, Error> + Send,
) -> PyResult<Option<T>> {
    let arrays = inputs.iter().chain(outputs).zip(&plan.arrays);
    let borrowed = arrays.map(|(array, &(dtype, length))| Borrowed::new(&array, dtype, length));
    let Some(mut borrowed) = borrowed.collect::<Option<Few<_>>>() else {
        return Ok(None);
    };
    let (given, made) = borrowed.split_at_mut(plan.inputs.len());
    let mut given = Few::from_iter(given.iter().map(Borrowed::slice));
    let mut made = Few::from_iter(made.iter_mut().map(Borrowed::slice_mut));
    let answer = inputs.py().detach(|| {
        // The library would update it in place.
        if let Some(updated) = plan.operation.updated_input() {
            made[0]
                .bytes()
                .copy_from_slice(given.remove(updated).bytes());
        }
        run(&given, &mut made)
    });
    answer.map(Some).map_err(raise)
}

/// The path, the kind of device, whether the answer was checked, the variant, and why there was a race.
type Call = (String, String, bool, String, Option<String>);

/// How this thread's last call was answered.
#[pyfunction]
pub fn last_call() -> Option<Call> {
    LAST.with_borrow(|last| {
        let Ran {
            path,
            device_kind,
            checked,
            variant,
            probed,
            ..
        } = last.as_ref()?;
        Some((
            path.to_string(),
            device_kind.to_string(),
            *checked,
            variant.to_string(),
            probed.map(|it| it.to_string()),
        ))
    })
}
