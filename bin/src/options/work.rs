//! What to compute, and its files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::Args;
use gpuderby::exec::capacity;
use gpuderby::job::Job;
use gpuderby::ops::FloatType;
use gpuderby::suggest;
use gpuderby::tensor::{self, DType, Tensor};
use gpuderby::work::{Operation, Request, Work};

use crate::failure::Failure;
use crate::output::{Destination, protect_inputs};
use crate::{console, sweep};

type Reader = fn(&Path) -> Result<Tensor, tensor::ReadError>;

#[derive(Args)]
#[command(next_help_heading = "The work")]
pub struct WorkOptions {
    /// An input array, as a .npy file, or FILE:NAME of a .npz or safetensors file. Without inputs, the data is random
    #[arg(long = "in", value_name = "NAME=FILE")]
    pub(super) inputs: Vec<OsString>,
    /// What an output of a job should be, as for --in
    #[arg(long = "expect", value_name = "NAME=FILE")]
    pub(super) expected: Vec<OsString>,
    /// Where an output goes, as a .npy file
    #[arg(long = "out", value_name = "NAME=FILE")]
    pub(super) outputs: Vec<OsString>,
    /// A folder where every other output goes, as NAME.npy
    #[arg(long, value_name = "FOLDER")]
    out_folder: Option<PathBuf>,
    /// Sizes of random data, such as m=512,n=512,k=512. probe also sweeps: m=64..2048:x2,n=m,k=m or n=1000/10000
    #[arg(long, value_name = "KEY=SIZE,...", value_delimiter = ',')]
    shape: Vec<String>,
    /// A parameter of the operation, such as stride=2
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// The type to compute in, f32 or f16 [default: f16 if every input is, or else f32]
    #[arg(long, value_name = "TYPE", value_parser = float_type)]
    pub dtype: Option<DType>,
    /// Seeds random data
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

fn float_type(name: &str) -> Result<DType, &'static str> {
    let is_offered = |dtype: &DType| FloatType::new(*dtype).is_some();
    name.parse()
        .ok()
        .filter(is_offered)
        .ok_or("the types are f32 and f16")
}

impl WorkOptions {
    pub fn has_files(&self) -> bool {
        self.has_outputs() || !(self.inputs.is_empty() && self.expected.is_empty())
    }

    pub fn has_outputs(&self) -> bool {
        !self.outputs.is_empty() || self.out_folder.is_some()
    }

    pub fn has_shape(&self) -> bool {
        !self.shape.is_empty()
    }

    /// The first option given that makes sense only for one operation.
    pub fn first_particular(&self) -> Option<&'static str> {
        let given = [
            ("--in", self.inputs.len()),
            ("--expect", self.expected.len()),
            ("--out", self.has_outputs().into()),
            ("--shape", self.shape.len()),
            ("--set", self.settings.len()),
        ];
        given.into_iter().find(|it| it.1 > 0).map(|it| it.0)
    }

    pub fn is_sweep(&self) -> bool {
        sweep::is_sweep(&self.shape)
    }

    /// The work at each size of a sweep. All are checked now, and their data is made when it is needed.
    pub fn sweep(&self, op: &str) -> Result<Vec<Operation>, Failure> {
        if self.has_files() {
            return Err(Failure::usage(
                "a sweep runs on random data, so it takes no --in, --out or --expect",
            ));
        }
        let shapes = sweep::shapes(&self.shape).map_err(Failure::usage)?;
        if Job::is_named_by(op.as_ref()) {
            return self.jobs(op.as_ref(), shapes);
        }
        let request = self.request(op, Vec::new(), tensor::read)?;
        let operation = |shape| {
            fitting(&Request {
                shape,
                ..request.clone()
            })
        };
        shapes.into_iter().map(operation).collect()
    }

    pub(super) fn settings(&self) -> Result<Vec<(String, String)>, Failure> {
        let pairs = self.settings.iter();
        pairs
            .map(|pair| split(pair, "--set", "KEY=VALUE"))
            .collect()
    }

    fn request(&self, op: &str, shape: sweep::Shape, read: Reader) -> Result<Request, Failure> {
        if Path::new(op).is_file() && op.contains('.') {
            if let Some(what) = gpuderby::kernel::source::describe_foreign(op.as_ref()) {
                return Err(Failure::usage(format!("{op} is not a job file: {what}")));
            }
            return Err(Failure::usage(format!(
                "{op} is not a job file, whose name ends in .toml: `gpuderby init {op}` writes one for a kernel"
            )));
        } else if !self.expected.is_empty() {
            return Err(Failure::usage(
                "--expect is for a job: a built-in operation has a reference of its own",
            ));
        }
        Ok(Request {
            op: op.to_owned(),
            shape,
            settings: self.settings()?,
            inputs: self
                .inputs
                .iter()
                .map(|pair| read_input(pair, read))
                .collect::<Result<_, _>>()?,
            dtype: self.dtype,
            seed: self.seed,
        })
    }

    pub fn work(&self, op: &str) -> Result<Work, Failure> {
        self.read_work(op, tensor::read)
    }

    /// The same with large inputs left in their files, for a command that goes through them once.
    pub fn mapped_work(&self, op: &str) -> Result<Work, Failure> {
        gpuderby::file::explain_bus_errors();
        self.read_work(op, |file| tensor::Mapper::default().map(file))
    }

    fn read_work(&self, op: &str, read: Reader) -> Result<Work, Failure> {
        if self.is_sweep() {
            return Err(Failure::usage(
                "only probe takes a sweep: give --shape one size for each key",
            ));
        }
        let mut shapes = sweep::shapes(&self.shape).map_err(Failure::usage)?;
        if Job::is_named_by(op.as_ref()) {
            let job = self.jobs(op.as_ref(), shapes)?.remove(0);
            return Ok(Work::random(job.into(), self.seed));
        }
        let request = self.request(op, shapes.remove(0), read)?;
        let read = fitting(&request)?.inputs();
        for ((name, given), pair) in request.inputs.iter().zip(&self.inputs) {
            let file = named_file(pair, "--in")?.1.to_string_lossy();
            match read
                .iter()
                .find(|array| array.name.eq_ignore_ascii_case(name))
            {
                None => console::note(format_args!(
                    "with these parameters, {op} does not read its input {name}"
                )),
                Some(array) => tensor::conversion_note(&file, given, array.dtype)
                    .map_err(Failure::usage)?
                    .into_iter()
                    .for_each(console::note),
            }
        }
        request.work().map_err(Failure::usage)
    }

    pub fn destinations(
        &self,
        operation: &Operation,
    ) -> Result<Vec<(usize, Destination)>, Failure> {
        let destination = |pair: &OsString| {
            let ((name, file), outputs) = (named_file(pair, "--out")?, operation.outputs());
            let known: Vec<_> = outputs.iter().map(|array| &*array.name).collect();
            let Some(position) = known.iter().position(|it| it.eq_ignore_ascii_case(&name)) else {
                let why = suggest::unknown("output", &name, known);
                return Err(Failure::usage(format!("{}: {why}", operation.name())));
            };
            Ok((position, Destination::for_array(file, true)?))
        };
        let mut all: Vec<_> = (self.outputs.iter().map(destination)).collect::<Result<_, _>>()?;
        let named = Vec::from_iter(all.iter().map(|given| given.0));
        for (position, array) in operation.outputs().iter().enumerate() {
            if let Some(folder) = self
                .out_folder
                .as_ref()
                .filter(|_| !named.contains(&position))
            {
                let name = array.name.replace('%', "%25").replace('/', "%2F");
                all.push((
                    position,
                    Destination::for_array(&folder.join(name + ".npy"), false)?,
                ));
            }
        }
        for (position, file) in operation.destinations() {
            if !named.contains(position) {
                all.push((*position, Destination::for_array(file, false)?));
            }
        }
        Ok(all)
    }
}

/// Checks a request, and that its work fits in memory.
pub fn fitting(request: &Request) -> Result<Operation, Failure> {
    let operation = request.operation().map_err(Failure::usage)?;
    capacity::check(&operation.clone().into())?;
    Ok(operation)
}

fn split(pair: &str, option: &str, form: &str) -> Result<(String, String), Failure> {
    let (key, value) = pair
        .split_once('=')
        .ok_or_else(|| Failure::usage(format!("{option} takes {form}, not `{pair}`")))?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Splits bytes rather than text, as a file's name need not be UTF-8.
pub(super) fn named_file<'a>(pair: &'a OsStr, option: &str) -> Result<(String, &'a Path), Failure> {
    let bytes = pair.as_bytes();
    match bytes
        .iter()
        .position(|&byte| byte == b'=')
        .filter(|at| at + 1 < bytes.len())
    {
        Some(at) => {
            let name = String::from_utf8_lossy(&bytes[..at]).trim().to_owned();
            Ok((name, Path::new(OsStr::from_bytes(&bytes[at + 1..]))))
        }
        None => Err(Failure::usage(format!(
            "{option} takes NAME=FILE, not `{}`",
            pair.display()
        ))),
    }
}

fn read_input(pair: &OsStr, read: Reader) -> Result<(String, Tensor), Failure> {
    let (name, file) = named_file(pair, "--in")?;
    protect_inputs([tensor::file_of(file)])?;
    Ok((name, read(file).map_err(Failure::usage)?))
}
