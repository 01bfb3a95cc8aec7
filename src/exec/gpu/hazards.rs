//! Tells what the simulator saw in a job's own words: its steps, buffers, variables and lines.

use super::device::DeviceArray;
use crate::exec::spy::Hazard;
use crate::kernel::amdgpu::Origin;
use crate::ops::{Dispatch, Finding};
use crate::path::{Path, code};

/// `dispatches` are those that the simulator watched. Hazards between the same lines become one finding,
/// since an unrolled loop has many instructions for each.
pub fn explain<P: Path>(
    hazards: Vec<Hazard>,
    dispatches: &[Dispatch],
    arrays: &[DeviceArray<P>],
    chip: &str,
) -> Vec<Finding> {
    let (mut findings, mut keys) = (Vec::<Finding>::new(), Vec::new());
    for hazard in hazards {
        let dispatch = hazard.dispatch.and_then(|index| dispatches.get(index));
        let origins = origins(&hazard, dispatch, chip);
        let mut lines = Vec::from_iter(
            origins
                .iter()
                .map(|it| it.line.as_ref().map(ToString::to_string)),
        );
        let step = dispatch.map(|it| it.shader.module().to_owned());
        let mut finding = Finding {
            details: details(&hazard, &origins, arrays),
            source: lines.iter().rev().flatten().next().cloned(),
            step,
            ..hazard.finding
        };
        if let Some(place) = finding.source.as_ref().or(finding.step.as_ref()) {
            finding.summary = format!("{place}: {}", finding.summary);
        }
        lines.sort();
        let is_placed = !lines.is_empty() && lines.iter().all(Option::is_some);
        let key = is_placed.then(|| (finding.rule.clone(), finding.severity, lines));
        match keys.iter().position(|it| key.is_some() && *it == key) {
            Some(index) => findings[index].count += finding.count,
            None => {
                keys.push(key);
                findings.push(finding);
            }
        }
    }
    findings
}

/// One for each access. They are empty unless we compiled the kernel.
fn origins(hazard: &Hazard, dispatch: Option<&Dispatch>, chip: &str) -> Vec<Origin> {
    let offsets = hazard.accesses.iter().map(|access| access.offset);
    let known = || {
        let kernel = dispatch?.shader.kernel().ok()?;
        let (origins, object) = (kernel.sites()?.origins(), code::code_object(&kernel, chip)?);
        Some(Vec::from_iter(
            offsets.clone().map(|it| origins.at(&object, it)),
        ))
    };
    known().unwrap_or_else(|| vec![Origin::default(); offsets.len()])
}

fn details<P: Path>(hazard: &Hazard, origins: &[Origin], arrays: &[DeviceArray<P>]) -> Vec<String> {
    let in_array = |resident: &DeviceArray<P>| {
        let offset = hazard
            .address?
            .checked_sub(P::address(resident.buffer())?)?;
        let array = &resident.array;
        (offset < array.bytes() as u64).then(|| format!("at byte {offset} of `{}`", array.name))
    };
    let variable = origins.iter().find_map(|it| it.variable.as_ref());
    let elsewhere = hazard.place.as_ref().map(|place| match variable {
        Some(name) => format!("in `{name}`, at {place}"),
        None => format!("at {place}"),
    });
    let accesses =
        (hazard.accesses.iter().zip(origins)).map(|(access, origin)| match &origin.line {
            Some(line) => format!("{} at {line}", access.deed),
            None => format!("{} ({})", access.deed, access.instruction),
        });
    let place = arrays.iter().find_map(in_array).or(elsewhere);
    place.into_iter().chain(accesses).collect()
}
