//! From names, files and options to checked work.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::operation::from_arguments;
use super::{NAMES, Operation, Work};
use crate::ops::RequestError;
use crate::ops::builtin::arguments::Arguments;
use crate::suggest;
use crate::tensor::{DType, Shape, Tensor};

/// Work as a user describes it. Names and values may be in any letter case.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The operation's name.
    pub op: String,
    /// Input arrays by name. With none, they are random.
    pub inputs: Vec<(String, Tensor)>,
    /// Sizes by letter. Those that neither this nor an input gives have defaults.
    pub shape: Vec<(String, usize)>,
    /// Parameters by name.
    pub settings: Vec<(String, String)>,
    /// The type to compute in. With none, the inputs decide.
    pub dtype: Option<DType>,
    /// Seeds the random inputs.
    pub seed: u64,
}

impl Request {
    /// Checks the request, and converts its inputs to the types needed or makes some up.
    pub fn work(self) -> Result<Work, RequestError> {
        let operation = self.operation()?;
        if self.inputs.is_empty() {
            return Ok(Work::random(operation.into(), self.seed));
        }
        let mut inputs = by_name(self.inputs, "input")?;
        let inputs = operation
            .inputs()
            .into_iter()
            .filter_map(|array| Some(inputs.remove(&*array.name)?.convert(array.dtype)));
        Ok(Work {
            inputs: inputs.collect(),
            chain: operation.into(),
        })
    }

    /// Checks the request.
    pub fn operation(&self) -> Result<Operation, RequestError> {
        let arrays = self
            .inputs
            .iter()
            .map(|(name, array)| (name.clone(), (array.dtype(), array.shape().clone())));
        self.operation_on(arrays.collect())
    }

    /// The same for inputs of these types and shapes, in place of its own.
    pub fn operation_on(
        &self,
        arrays: Vec<(String, (DType, Shape))>,
    ) -> Result<Operation, RequestError> {
        let name = self.op.trim().to_lowercase();
        let mut arguments = Arguments {
            op: name.clone(),
            arrays: by_name(arrays, "input")?,
            dtype: self.dtype,
            sizes: (by_name(self.shape.clone(), "size")?.into_iter())
                .map(|(letter, size)| (letter, (size, "--shape".to_owned())))
                .collect(),
            settings: by_name(self.settings.clone(), "parameter")?,
        };
        let operation = from_arguments(&name, &mut arguments)
            .unwrap_or_else(|| Err(RequestError(suggest::unknown("operation", &self.op, NAMES))))?;
        if let Some(dtype) = self.dtype.filter(|&it| it != operation.element_type()) {
            return Err(arguments.refusal(format!("it does not compute in {dtype}")));
        }
        operation.check()?;
        Ok(operation)
    }
}

/// The same work on random data.
impl From<&Operation> for Request {
    fn from(operation: &Operation) -> Self {
        let (sizes, settings) = (
            operation.dimensions().into_iter(),
            operation.settings().into_iter(),
        );
        Self {
            op: operation.name().into(),
            shape: sizes.map(|(letter, size)| (letter.into(), size)).collect(),
            settings: settings.map(|(name, value)| (name.into(), value)).collect(),
            dtype: Some(operation.element_type()),
            ..Self::default()
        }
    }
}

/// Random work from words such as `gemm m=3 n=4 k=5 alpha=2 dtype=f16`. A key of one letter is a size.
impl FromStr for Request {
    type Err = RequestError;

    fn from_str(words: &str) -> Result<Self, RequestError> {
        let mut words = words.split_whitespace();
        let mut request = Self {
            op: words.next().unwrap_or_default().into(),
            ..Self::default()
        };
        for word in words {
            let malformed = || RequestError(format!("`{word}` is neither a size nor a parameter"));
            match word.split_once('=').ok_or_else(malformed)? {
                (letter, size) if letter.len() == 1 => {
                    request
                        .shape
                        .push((letter.into(), size.parse().map_err(|_| malformed())?));
                }
                ("dtype", name) => request.dtype = Some(name.parse().map_err(RequestError)?),
                (name, value) => request.settings.push((name.into(), value.into())),
            }
        }
        Ok(request)
    }
}

fn by_name<T>(pairs: Vec<(String, T)>, what: &str) -> Result<BTreeMap<String, T>, RequestError> {
    let mut named = BTreeMap::new();
    for (name, value) in pairs {
        if named.insert(name.trim().to_lowercase(), value).is_some() {
            return Err(RequestError(format!("the {what} `{name}` is given twice")));
        }
    }
    Ok(named)
}
