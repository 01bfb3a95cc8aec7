//! A job with other parameters for one call.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::document::{Entry, Value};
use super::source::Source;
use super::{Job, Spec};
use crate::suggest;

impl Spec {
    /// The steps that each parameter has a part in: their kernels take it, or their formulas name it.
    fn users(&self) -> &HashMap<String, Vec<usize>> {
        self.memo.users.get_or_init(|| {
            let mut users: HashMap<String, Vec<usize>> = HashMap::new();
            for (index, step) in self.steps.iter().enumerate() {
                for source in step.rivals() {
                    let constants = source.constants.iter().map(|it| &it.entry);
                    let formulas = source.params.iter().chain(constants).chain([&source.grid]);
                    let is_used = |key: &&String| {
                        source.is_object() || formulas.clone().any(|it| it.mentions(key))
                    };
                    let named = source
                        .params
                        .iter()
                        .map(|it| &it.key)
                        .filter(is_used)
                        .cloned();
                    let taken = source.names(&self.shaders, "params").into_iter();
                    let taken = taken.filter(|_| !source.is_object());
                    named
                        .chain(taken)
                        .for_each(|name| users.entry(name).or_default().push(index));
                }
            }
            users
        })
    }
}

impl Job {
    /// The same job with other values of some parameters, on top of those that it has.
    pub(crate) fn replacing(&self, values: &[(&str, f64)]) -> Result<Self, String> {
        let (spec, mut params) = (&self.spec, self.params.to_vec());
        for &(name, value) in values {
            if spec.in_layout.contains(name) {
                return Err(format!(
                    "{}: `{name}` shapes a buffer or a range, so only opening the job can set it",
                    spec.name
                ));
            } else if !spec.users().contains_key(name) {
                let known = BTreeSet::from_iter(spec.users().keys());
                return Err(format!(
                    "{}: {}",
                    spec.name,
                    suggest::unknown("parameter", name, known)
                ));
            }
            params.retain(|(known, _)| known != name);
            params.push((name.into(), value.to_bits()));
        }
        let job = Self {
            params: Arc::from(params),
            ..self.expecting_nothing()
        };
        job.rehearse().map(|()| job)
    }

    /// The job with the parameters of its file.
    pub(crate) fn with_own_params(&self) -> Self {
        match &self.data.example {
            Some(example) if !self.params.is_empty() => example.clone(),
            _ => Self {
                params: Arc::default(),
                ..self.clone()
            },
        }
    }

    pub(super) fn steps_with_new_params(&self) -> BTreeSet<usize> {
        let users = self.params.iter().map(|(name, _)| &self.spec.users()[name]);
        users.flatten().copied().collect()
    }

    pub(super) fn params_of(&self, source: &Source) -> Vec<Entry> {
        let mut params = source.params.clone();
        for (name, bits) in self.params.iter() {
            let (old, value) = (
                params.iter().position(|it| it.key == *name),
                f64::from_bits(*bits),
            );
            // A code object's argument may take its type from how its value is written.
            let is_float = old.is_some_and(|at| params[at].is_written_as_a_float());
            let new = Entry {
                key: name.clone(),
                origin: self.spec.name.clone(),
                value: match is_float
                    || value.fract() != 0.0
                    || bits == &(-0f64).to_bits()
                    || value.abs() > 1e30
                {
                    true => Value::Float(value),
                    false => Value::Integer(value as i128),
                },
            };
            match old {
                Some(at) => params[at] = new,
                None if source.names(&self.spec.shaders, "params").contains(name) => {
                    params.push(new)
                }
                None => {}
            }
        }
        params
    }
}
