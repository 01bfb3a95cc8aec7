//! Which paths take part in a race on a device, and the workers that run them.

use std::collections::HashMap;

use gpuderby::ops::Work;
use gpuderby::path::{DeviceKind, Limits, PathError, PathKind};
use gpuderby::race::{self, Entry, Lane, Protocol, Results};

use crate::console::{self, Bar};
use crate::failure::Failure;
use crate::options::PathOptions;
use crate::site::Site;
use crate::worker;

/// With no GPU at all, `probe` checks the direct path on this chip...
const STAND_IN_CHIP: &str = "gfx1100";
/// ...if that takes at most this many operations, padding and memory traffic included.
const STAND_IN_BUDGET: u64 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Learning about the paths.
    Probe,
    /// Getting an answer.
    Run,
}

/// The paths of one device. A worker lives from race to race, unless its path goes wrong.
pub struct Field<'a> {
    site: Site,
    options: &'a PathOptions,
    purpose: Purpose,
    stand_in: Option<Site>,
    idle: HashMap<PathKind, Box<dyn Lane>>,
}

impl<'a> Field<'a> {
    pub fn new(site: Site, options: &'a PathOptions, purpose: Purpose) -> Result<Self, Failure> {
        if site.computes_nothing() {
            return Err(Failure::usage(
                "a null device computes nothing, so no answer could be right: leave out `,null`",
            ));
        }
        let needs_stand_in = site.for_want_of_a_gpu
            && purpose == Purpose::Probe
            && options.paths().contains(&PathKind::Direct);
        let stand_in = needs_stand_in
            .then(|| Site::simulated(STAND_IN_CHIP))
            .transpose()?;
        Ok(Self {
            site,
            options,
            purpose,
            stand_in,
            idle: HashMap::new(),
        })
    }

    /// With no protocol, paths are only checked.
    pub fn race(&mut self, work: &Work, protocol: Option<Protocol>) -> Results {
        let bar = Bar::new(work.operation.name().to_owned());
        let paths = self.options.paths();
        let enter = |path| {
            let stands_in = path == PathKind::Direct && self.stand_in.is_some();
            Entry {
                path,
                lane: self.lane(path, work),
                protocol: protocol.filter(|_| !stands_in),
            }
        };
        let mut entries: Vec<Entry> = paths.into_iter().map(enter).collect();
        let results = race::race(work, &mut entries, |progress| bar.show(progress));
        for (entry, outcome) in entries.into_iter().zip(&results.outcomes) {
            if let (Ok(lane), false) = (entry.lane, outcome.status.is_fault()) {
                self.idle.insert(entry.path, lane);
            }
        }
        results
    }

    fn lane(&mut self, path: PathKind, work: &Work) -> Result<Box<dyn Lane>, PathError> {
        let site = self
            .site_for(path, work)
            .map_err(PathError::Unavailable)?
            .clone();
        if let Some(lane) = self.idle.remove(&path) {
            return Ok(lane);
        }
        let mut options = self.options.lane_options();
        if path == PathKind::Direct
            && let Some(gate) = site.gate(&options.direct)?
        {
            let announce = || {
                console::note(
                    "the direct path is untried on this GPU, so doctor's steps come first",
                )
            };
            options.direct = gate.admit(announce)?;
        }
        worker::open(path, &site, &options)
    }

    /// Where a path runs this work, or why it may not.
    fn site_for(&self, path: PathKind, work: &Work) -> Result<&Site, String> {
        let named = self.options.paths.contains(&path);
        let kind = self.site.kind();
        if path != PathKind::Cpu
            && kind == DeviceKind::Simulated
            && self.purpose == Purpose::Run
            && !named
        {
            return Err("a simulated path runs your work only if --path names it".into());
        }
        if path != PathKind::Direct {
            return Ok(&self.site);
        }
        if let Some(stand_in) = &self.stand_in {
            let plan = work
                .operation
                .plan(&Limits::baseline(stand_in.gpu.as_ref()));
            if plan.iter().map(|dispatch| dispatch.work).sum::<u64>() > STAND_IN_BUDGET {
                return Err(format!(
                    "no GPU, and the work is over the simulator's budget of 2^{} operations: \
                     --device sim:{STAND_IN_CHIP} runs it anyway",
                    STAND_IN_BUDGET.ilog2()
                ));
            }
            return Ok(stand_in);
        }
        match &self.site.gpu {
            None => Err(format!(
                "it needs an AMD GPU, or a simulated one: --device sim:{STAND_IN_CHIP}"
            )),
            Some(_) => Ok(&self.site),
        }
    }
}
