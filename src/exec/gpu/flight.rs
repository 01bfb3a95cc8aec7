//! A [`Flight`] on any [`Path`].

use std::sync::{Arc, Mutex};

use super::candidate::{GpuCandidate, bytes_of};
use super::device::{DeviceArray, Resources};
use crate::exec::Flight;
use crate::path::{HostAccess, Path, PathError, Port, Recording, Timing, lock};
use crate::tensor::{Slice, SliceMut};
use crate::trace::span;

/// It has passing inputs and results of its own. All else is the candidate's, which is sound
/// because the device takes one run after another.
pub struct GpuFlight<P: Path> {
    recordings: Vec<Recording<P>>,
    inputs: Vec<Port<P>>,
    results: Vec<Port<P>>,
    _arrays: Vec<DeviceArray<P>>,
    /// What the latest run has submitted. Each is waited for in turn, so each has its own deadline.
    events: Vec<P::Event>,
    is_downloading: bool,
    device: Arc<Mutex<Resources<P>>>,
}

impl<P: Path> GpuFlight<P> {
    pub(super) fn new(candidate: &GpuCandidate<P>) -> Result<Self, PathError> {
        let GpuCandidate {
            arrays,
            chain,
            limits,
            ..
        } = candidate;
        let device = &mut *lock(&candidate.device);
        let passing = chain.inputs - chain.resident;
        let places = (0..passing).chain(candidate.results.clone());
        let own = (places.clone())
            .map(|place| device.allocate(arrays[place].array.clone(), place >= passing, limits))
            .collect::<Result<Vec<_>, _>>()?;
        let mut bound = Vec::from_iter(arrays);
        places.zip(&own).for_each(|(place, own)| bound[place] = own);

        let mut batches = device.record(&candidate.work.plan.dispatches, &bound, limits, |_| {
            Timing::Off
        })?;
        batches.submit_as(&candidate.choice);

        let mut ports = |arrays: &[DeviceArray<P>], needs| {
            let port = |own: &DeviceArray<P>| {
                let (buffer, bytes) = (own.buffer().clone(), own.array.bytes());
                Port::new(&mut device.path, &device.pool, buffer, bytes, needs)
            };
            arrays.iter().map(port).collect::<Result<_, _>>()
        };
        Ok(Self {
            inputs: ports(&own[..passing], HostAccess::Write)?,
            results: ports(&own[passing..], HostAccess::ReadWrite)?,
            recordings: batches.all,
            _arrays: own,
            events: Vec::new(),
            is_downloading: false,
            device: candidate.device.clone(),
        })
    }
}

impl<P: Path> Flight for GpuFlight<P> {
    fn start_upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        let path = &mut lock(&self.device).path;
        let _span = span!("upload to", path.kind(), bytes = bytes_of(inputs));
        self.events.clear();
        for (port, input) in self.inputs.iter().zip(inputs) {
            self.events.extend(port.start_upload(path, input.bytes())?);
        }
        Ok(())
    }

    fn start_kernels(&mut self) -> Result<(), PathError> {
        let path = &mut lock(&self.device).path;
        self.is_downloading = false;
        for recording in &mut self.recordings {
            self.events.push(recording.submit(path)?);
        }
        Ok(())
    }

    fn start_download(&mut self) -> Result<(), PathError> {
        if !self.is_downloading {
            let path = &mut lock(&self.device).path;
            for port in &self.results {
                self.events.extend(port.start_download(path)?);
            }
            self.is_downloading = true;
        }
        Ok(())
    }

    fn has_ended(&mut self) -> Result<bool, PathError> {
        self.start_download()?;
        let has_ended = |&last| lock(&self.device).path.has_ended(last);
        self.events.last().map_or(Ok(true), has_ended)
    }

    fn finish(&mut self, outputs: &mut [SliceMut]) -> Result<(), PathError> {
        self.start_download()?;
        let device = &mut *lock(&self.device);
        let path = &mut device.path;
        let span = span!("wait for", path.kind());
        self.events.iter().try_for_each(|&event| path.wait(event))?;
        drop(span);
        device.report(&mut self.recordings)?;
        let path = &mut device.path;
        let _span = span!("download from", path.kind());
        (self.results.iter().zip(outputs))
            .try_for_each(|(port, output)| port.finish_download(path, output.bytes()))
    }
}
