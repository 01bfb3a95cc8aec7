//! A user's AMDGPU code object, and how it is launched.

use gpuderby_pm4::{CodeObject, KernelInfo};
use serde::{Deserialize, Serialize};

use super::Spec;
use super::buffer::{Buffer, Role};
use super::document::Entry;
use super::formula::Scope;
use super::number::Number;
use super::overrides;
use super::ranges::{Bytes, Declarations};
use super::signature::{Argument, Binding, arguments, write};
use super::source::{Levels, Mismatch};
use crate::kernel::{Native, Pointer};
use crate::suggest;

/// Suits every type that a pointer to shared memory can point at.
const SHARED_ALIGNMENT: u32 = 16;

#[derive(Serialize, Deserialize)]
pub struct Object {
    /// Among the job's code objects.
    index: usize,
    entry: String,
    pub target: String,
    arguments: Vec<Argument>,
    argument_bytes: usize,
    /// As the job gives it, or else as the kernel requires.
    workgroup: Result<Entry, [u32; 3]>,
    shared: Option<Entry>,
    pub static_shared_bytes: u32,
    pub registers: u32,
}

/// The kernel that `entry` names, or else the only one.
pub fn choose<'a>(object: &'a CodeObject, entry: Option<&str>) -> Result<&'a KernelInfo, String> {
    let names = Vec::from_iter(object.kernels().iter().map(|kernel| kernel.name.as_str()));
    match (entry, object.kernels()) {
        (Some(entry), all) => Ok(&all[overrides::find("kernel", entry, &names)?]),
        (None, [only]) => Ok(only),
        (None, _) => Err(format!(
            "`entry` must name one of its kernels: {}",
            suggest::choices(names)
        )),
    }
}

impl Object {
    pub fn new(
        (index, object): (usize, &CodeObject),
        levels: Levels,
        params: &[Entry],
        buffers: &mut Declarations,
    ) -> Result<Self, Mismatch> {
        let entry = levels.get("entry").map(Entry::text).transpose()?;
        let kernel = choose(object, entry).map_err(Mismatch::OfTheKernel)?;
        let no_size = || {
            Mismatch::OfTheKernel("`workgroup` is missing: the kernel does not fix its size".into())
        };
        let workgroup = match levels.get("workgroup") {
            Some(entry) => Ok(entry.clone()),
            None => Err(kernel.required_workgroup_size.ok_or_else(no_size)?),
        };
        let arguments = arguments(kernel, levels.get("args"), params, buffers)?;
        Ok(Self {
            entry: kernel.name.clone(),
            target: object.target().unwrap_or("an unknown target").into(),
            arguments,
            argument_bytes: kernel.argument_bytes as usize,
            workgroup,
            shared: levels.get("shared").cloned(),
            static_shared_bytes: kernel.static_lds_bytes,
            registers: kernel.vgprs,
            index,
        })
    }

    /// What the job takes as constant needs no barrier, and may be passed twice.
    pub fn learn_roles(&mut self, buffers: &[Buffer], ranges: &[Bytes]) {
        for argument in &mut self.arguments {
            if let Binding::Buffer { range, is_written } = &mut argument.holds {
                *is_written &= buffers[ranges[*range].buffer].role != Role::Constant;
            }
        }
    }

    pub fn parameters(&self) -> Vec<String> {
        let name = |argument: &Argument| match &argument.holds {
            Binding::Value(entry, _) => Some(entry.to_string()),
            _ => None,
        };
        self.arguments.iter().filter_map(name).collect()
    }

    /// The range for each pointer that is not null, and whether it may be written.
    pub fn ranges(&self) -> impl Iterator<Item = (usize, bool)> {
        self.arguments
            .iter()
            .filter_map(|argument| match argument.holds {
                Binding::Buffer { range, is_written } => Some((range, is_written)),
                _ => None,
            })
    }

    pub fn workgroup(&self, scope: &Scope) -> Result<[u32; 3], String> {
        let entry = match &self.workgroup {
            Ok(entry) => entry,
            Err(required) => return Ok(*required),
        };
        let size = scope.extent(entry)?;
        (!size.contains(&0))
            .then_some(size)
            .ok_or_else(|| entry.refusal("a work-group cannot be empty"))
    }

    /// The kernel, and its arguments with room left for the addresses.
    pub fn launch(
        &self,
        params: &[Entry],
        value: &dyn Fn(&Entry) -> Result<Vec<Number>, String>,
        scope: &Scope,
        spec: &Spec,
    ) -> Result<(Native, Vec<u8>), Mismatch> {
        let mut bytes = vec![0; self.argument_bytes.next_multiple_of(size_of::<u32>())];
        let parts = self
            .shared
            .iter()
            .flat_map(Entry::items)
            .map(|it| scope.count(it, 1 << 20));
        let mut parts = parts
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .map(|part| part as u32);
        let (mut pointers, mut shared_end) = (Vec::new(), self.static_shared_bytes);
        for Argument {
            offset,
            size,
            holds,
        } in &self.arguments
        {
            let place = &mut bytes[*offset..offset + size];
            match holds {
                Binding::Null => {}
                Binding::Buffer { range, is_written } => {
                    pointers.push(Pointer {
                        offset: *offset,
                        is_written: *is_written,
                        name: spec.ranges[*range].name(&spec.buffers),
                    });
                }
                Binding::Value(entry, dtype) => {
                    let given = params
                        .iter()
                        .rfind(|it| it.key == entry.to_string())
                        .unwrap_or(entry);
                    write(given, &value(given)?, *dtype, place)
                        .map_err(|why| given.refusal(why))?;
                }
                Binding::Shared => {
                    let missing = "`shared` must give the bytes for each pointer to shared memory";
                    let part = parts
                        .next()
                        .ok_or_else(|| Mismatch::OfTheKernel(missing.into()))?;
                    let start =
                        shared_end.saturating_add(SHARED_ALIGNMENT - 1) & !(SHARED_ALIGNMENT - 1);
                    place
                        .iter_mut()
                        .zip(start.to_le_bytes())
                        .for_each(|(to, from)| *to = from);
                    shared_end = start.saturating_add(part);
                }
            }
        }
        let native = Native {
            bytes: spec.objects[self.index].clone(),
            entry: self.entry.clone(),
            workgroup_size: self.workgroup(scope)?,
            dynamic_shared_bytes: parts
                .fold(shared_end - self.static_shared_bytes, u32::saturating_add),
            argument_bytes: bytes.len(),
            pointers,
        };
        Ok((native, bytes))
    }
}
