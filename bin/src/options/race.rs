//! All that a command tells the engine.

use clap::Args;
use gpuderby::Fusion;
use gpuderby::engine::{Engine, Options, Retry};
use gpuderby::exec::Workers;
use gpuderby::race::Protocol;

use super::{PathOptions, StoreOptions, TimingOptions};
use crate::failure::Failure;
use crate::{console, device};

#[derive(Args)]
pub struct RaceOptions {
    #[command(flatten)]
    pub paths: PathOptions,
    #[command(flatten)]
    timing: TimingOptions,
    #[command(flatten)]
    pub memory: StoreOptions,
}

impl RaceOptions {
    /// The options that were given, over a command's usual rules.
    pub fn for_engine(&self, usual: Protocol, only_measures: bool) -> Result<Options, Failure> {
        let mut options = Options {
            protocol: self.timing.protocol(usual),
            only_measures,
            runs_doctor: true,
            label: self.memory.label.clone(),
            progress: Some(std::sync::Arc::new(console::show)),
            ..Options::default()
        };
        self.paths.apply(&mut options)?;
        options.max_age = self.memory.max_age.unwrap_or(options.max_age);
        options.retry = match (self.memory.retry, options.forced()) {
            (true, _) => Retry::Everything,
            // Whoever types one path alone is trying it again.
            (false, Some(_)) => Retry::Blamed,
            (false, None) => Retry::Nothing,
        };
        Ok(options)
    }

    /// The engine of a command that works on one device.
    pub fn engine(&self, usual: Protocol, only_measures: bool) -> Result<Engine, Failure> {
        if self.paths.fusion() == Fusion::Compare {
            return Err(Failure::usage("only probe takes --fusion compare"));
        }
        let device = device::one(self.paths.device_name())?;
        self.paths.direct.start_dump()?;
        let is_idle = device.kind() == gpuderby::DeviceKind::Simulated
            && self.paths.paths.is_empty()
            && !only_measures;
        let mut options = self.for_engine(usual, only_measures)?;
        options.answers_once = !only_measures;
        if let Some(workers) = &mut options.exec.workers {
            // To a worker and back, a real answer's arrays would be copied. But only there can it be given up on.
            workers.take_cpu = only_measures || workers.deadline < Workers::USUAL_DEADLINE;
        }
        let engine = Engine::new(options, device, self.memory.open())?;
        if is_idle {
            console::note("a simulated path runs your work only if --path names it");
        }
        Ok(engine)
    }
}
