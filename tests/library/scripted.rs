//! Custom variants whose speed and vices a test decides.

use std::error::Error;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gpuderby::{Axpy, Builder, CustomVariant, Operation, Ran, Runtime, Slice, SliceMut};

type Script = dyn Fn(usize, &mut [f32]) -> Result<(), Box<dyn Error + Send + Sync>> + Send + Sync;

/// A right `axpy`, followed by a script that is given the number of the run and the output.
#[derive(Clone)]
pub struct Scripted {
    name: &'static str,
    pub version: &'static str,
    runs: Arc<AtomicUsize>,
    script: Arc<Script>,
}

impl Scripted {
    pub fn new(
        name: &'static str,
        script: impl Fn(usize, &mut [f32]) -> Result<(), Box<dyn Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self {
            name,
            version: "1",
            runs: Arc::default(),
            script: Arc::new(script),
        }
    }

    pub fn taking(name: &'static str, milliseconds: u64) -> Self {
        Self::new(name, move |_, _| pause(milliseconds))
    }

    pub fn runs(&self) -> usize {
        self.runs.load(Ordering::SeqCst)
    }
}

pub fn pause(milliseconds: u64) -> Result<(), Box<dyn Error + Send + Sync>> {
    std::thread::sleep(Duration::from_millis(milliseconds));
    Ok(())
}

impl CustomVariant for Scripted {
    fn name(&self) -> &str {
        self.name
    }

    fn version(&self) -> &str {
        self.version
    }

    fn supports(&self, operation: &Operation) -> bool {
        matches!(operation, Operation::Axpy(_))
    }

    fn run(
        &self,
        operation: &Operation,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let Operation::Axpy(axpy) = operation else {
            unreachable!()
        };
        let y = outputs[0].values::<f32>().unwrap();
        y.iter_mut()
            .zip(inputs[0].values::<f32>().unwrap())
            .for_each(|(y, x)| *y += axpy.alpha * x);
        (self.script)(self.runs.fetch_add(1, Ordering::SeqCst), y)
    }
}

/// A runtime in which only these variants race.
pub fn among(variants: &[&Scripted], store: &Path) -> Builder {
    let builder = Runtime::builder()
        .paths(&[])
        .store(store)
        .on_warning(|line| panic!("{line}"));
    variants.iter().fold(builder, |builder, &variant| {
        builder.variant(variant.clone())
    })
}

/// Collects a runtime's warnings.
pub fn listening(builder: Builder) -> (Runtime, Arc<Mutex<Vec<String>>>) {
    let warnings = Arc::<Mutex<Vec<String>>>::default();
    let heard = warnings.clone();
    (
        builder
            .on_warning(move |line| heard.lock().unwrap().push(line.into()))
            .open()
            .unwrap(),
        warnings,
    )
}

/// Updates `n` elements in place, and checks that it happened exactly once.
#[track_caller]
pub fn axpy(runtime: &Runtime, n: usize) -> Ran {
    let mut y = vec![60.0; n];
    let ran = runtime
        .run(Axpy::new(n, 2.0), &[&vec![1.25; n]], &mut y)
        .unwrap();
    assert_eq!(y, vec![62.5; n]);
    ran
}
