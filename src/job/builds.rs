//! A file of AMDGPU code: one code object, or a bundle with one for each of several chips.

use gpuderby_pm4::{Chip, CodeObject, Generation};
use serde::{Deserialize, Serialize};

use super::buffer::Buffer;
use super::document::Entry;
use super::object::{Object, choose};
use super::ranges::{Bytes, Declarations};
use super::source::{Levels, Mismatch};
use crate::kernel::bundle;
use crate::path::Limits;

/// One kernel, as it was built for each target.
#[derive(Serialize, Deserialize)]
pub struct Builds {
    /// At least one.
    objects: Vec<Object>,
    /// All that the file was compiled for, for messages.
    targets: String,
}

/// A file's code objects with their bytes, and all that it was compiled for.
pub struct Unbundled {
    /// One for each target that the direct path can run, or else any one.
    pub objects: Vec<(Vec<u8>, CodeObject)>,
    pub targets: String,
}

fn is_driven(target: &str) -> bool {
    Chip::named(target).is_some()
        || Generation::ALL
            .iter()
            .any(|it| it.generic_target() == target)
}

fn parse(bytes: Vec<u8>) -> Result<(Vec<u8>, CodeObject), String> {
    let has = |mark: &[u8]| bytes.windows(mark.len()).any(|it| it == mark);
    match CodeObject::parse(&bytes) {
        Ok(object) => Ok((bytes, object)),
        Err(_) if bytes.starts_with(b"BC") => {
            Err("it holds LLVM bitcode: compile without -fgpu-rdc".into())
        }
        Err(_) if has(b".hip_fatbin\0") => {
            Err("it is host code with HIP kernels inside: compile with --cuda-device-only".into())
        }
        Err(why) => Err(why.to_string()),
    }
}

impl Unbundled {
    pub fn new(bytes: Vec<u8>) -> Result<Self, String> {
        let (mut objects, mut targets) = (Vec::new(), Vec::new());
        if bundle::is_in(&bytes) {
            let mut entries = bundle::entries(&bytes)?;
            // Retries of page faults are off for us, and code for ECC is right without it too.
            entries.sort_by_key(|it| {
                ["xnack+", "sramecc-"].map(|feature| it.features.contains(feature))
            });
            entries.sort_by_key(|it| !is_driven(&it.target));
            for bundle::Entry { target, bytes, .. } in entries {
                if !targets.contains(&target) {
                    if is_driven(&target) || objects.is_empty() {
                        objects.push(parse(bytes).map_err(|why| format!("for {target}, {why}"))?);
                    }
                    targets.push(target);
                }
            }
        } else {
            let (_, only) = objects.push_mut(parse(bytes)?);
            targets.push(
                only.target()
                    .unwrap_or("a chip that the direct path does not know")
                    .into(),
            );
        }
        let mut targets = targets.join(", ");
        if objects[0].1.cdna_target().is_some() {
            targets += " (CDNA, which the direct path does not drive)";
        }
        Ok(Self { objects, targets })
    }

    /// Refuses a file that no GPU could run.
    pub fn runnable(self) -> Result<CodeObject, String> {
        let driven = self
            .objects
            .into_iter()
            .map(|it| it.1)
            .find(|it| it.target().is_some_and(is_driven));
        driven.ok_or(format!(
            "it was compiled for {}: compile it for a Radeon, with -mcpu or --offload-arch",
            self.targets
        ))
    }
}

impl Builds {
    /// Whether a file is a code object, or something that is meant to hold one.
    pub fn are_in(bytes: &[u8]) -> bool {
        bytes.starts_with(b"\x7fELF") || bundle::is_in(bytes)
    }

    /// `first` is the index of the file's first code object among the job's.
    pub fn new(
        (first, file): (usize, &Unbundled),
        levels: Levels,
        params: &[Entry],
        buffers: &mut Declarations,
    ) -> Result<Self, Mismatch> {
        let objects = (first..).zip(file.objects.iter().map(|it| &it.1));
        let mut targets = file.targets.clone();
        // `#if` may leave a kernel out of some of them.
        let entry = levels.get("entry").map(Entry::text).transpose()?;
        let (having, lacking): (Vec<_>, Vec<_>) =
            objects.partition(|it| choose(it.1, entry).is_ok());
        if !having.is_empty() && !lacking.is_empty() {
            targets = Vec::from_iter(having.iter().filter_map(|it| it.1.target())).join(", ");
        }
        let objects = if having.is_empty() { lacking } else { having };
        let object = |it| Object::new(it, levels, params, buffers);
        let objects = objects.into_iter().map(object).collect::<Result<_, _>>()?;
        Ok(Self { objects, targets })
    }

    /// The chip's own build, or else its generation's.
    fn find(&self, chip: Chip) -> Option<&Object> {
        let built_for = |target| self.objects.iter().find(|it| it.target == target);
        built_for(chip.name()).or(built_for(chip.generation().generic_target()))
    }

    /// The build for a chip, or any where none fits.
    pub fn on(&self, chip: Option<&str>) -> &Object {
        let fitting = chip.and_then(Chip::named).and_then(|chip| self.find(chip));
        fitting.unwrap_or(&self.objects[0])
    }

    /// Why the device cannot run it, to follow its name.
    pub fn misfit(&self, limits: &Limits) -> Option<String> {
        let targets = &self.targets;
        let Some(chip) = limits.chip.as_deref().and_then(Chip::named) else {
            return Some(format!(
                "was compiled for {targets}, and this is no AMD GPU"
            ));
        };
        let generic = chip.generation().generic_target();
        self.find(chip).is_none().then(|| {
            format!(
                "was compiled for {targets}, but this GPU runs {chip} or {generic}: \
             compile it with -mcpu={chip} or --offload-arch={chip}"
            )
        })
    }

    pub fn learn_roles(&mut self, buffers: &[Buffer], ranges: &[Bytes]) {
        self.objects
            .iter_mut()
            .for_each(|it| it.learn_roles(buffers, ranges));
    }

    pub fn parameters(&self) -> Vec<String> {
        self.objects.iter().flat_map(Object::parameters).collect()
    }
}
