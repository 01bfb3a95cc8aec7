//! An array from `FILE` or `FILE:NAME`, in whichever format the file's first bytes show.

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::mapped::LEAST_BYTES;
use super::{
    DType, FileRange, MAX_BYTES_IN_PARTS, MAX_ELEMENTS, Shape, Tensor, npy, npz, safetensors,
    with_element,
};
use crate::{file, suggest};

/// NumPy's own limit.
const MAX_AXES: usize = 64;

/// Why a file gave no array.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct ReadError {
    file: PathBuf,
    cause: io::Error,
}

/// Reads a `.npy` file, or one array of a `.npz` or safetensors file. The name may be left out if
/// there is only one. `bool` becomes `u8`, and `bfloat16` becomes `f32`.
pub fn read(spec: &Path) -> Result<Tensor, ReadError> {
    open(spec, |_, source, about, name| {
        read_from(source, about.is_file().then_some(about.len()), name)
    })
}

fn open(
    spec: &Path,
    read: impl FnOnce(&Path, BufReader<File>, &Metadata, Option<&str>) -> io::Result<Tensor>,
) -> Result<Tensor, ReadError> {
    let (path, name) = split(spec);
    let opened = file::open(path).and_then(|opened| {
        let about = opened.metadata()?;
        read(path, BufReader::new(opened), &about, name.as_deref())
    });
    opened.map_err(|cause| ReadError {
        file: path.into(),
        cause,
    })
}

/// An array that its file holds exactly as memory would.
pub(super) struct Plain {
    pub dtype: DType,
    pub shape: Shape,
    pub offset: u64,
}

/// Maps arrays from their files. It reads a safetensors file's index once, however many it is asked for.
#[derive(Default)]
pub struct Mapper {
    indexes: HashMap<PathBuf, safetensors::Index>,
}

impl Mapper {
    /// As [`read`], but a large array that needs no conversion stays in its file, which must not be
    /// written over while the array lives. It may have up to [`MAX_BYTES_IN_PARTS`].
    pub fn map(&mut self, spec: &Path) -> Result<Tensor, ReadError> {
        open(spec, |path, mut source, about, name| {
            if !about.is_file() {
                return read_from(source, None, name);
            }
            let map = |plain: Option<Plain>| {
                let plain = plain.filter(|it| it.offset.is_multiple_of(it.dtype.size() as u64))?;
                let bytes = plain.shape.elements().saturating_mul(plain.dtype.size());
                let range = FileRange::new(path, about, plain.offset, bytes);
                let range =
                    range.filter(|_| (LEAST_BYTES..=MAX_BYTES_IN_PARTS).contains(&bytes))?;
                Some(Tensor::map(range, plain.dtype).ok()?.reshaped(plain.shape))
            };
            let start = source.fill_buf()?;
            if safetensors::is_in(start) {
                let index = match self.indexes.entry(path.into()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        new.insert(safetensors::Index::new(&mut source, about.len())?)
                    }
                };
                return map(index.plain(name)?).map_or_else(|| index.read(source, name), Ok);
            } else if start.starts_with(npy::MAGIC)
                && name.is_none()
                && let Some(mapped) = map(npy::plain(&mut source, about.len())?)
            {
                return Ok(mapped);
            }
            source.rewind()?;
            read_from(source, Some(about.len()), name)
        })
    }
}

/// As [`read`], from a stream. One with no `length` is a pipe, and is not asked to seek.
pub fn read_from(
    mut source: impl Read + Seek,
    length: Option<u64>,
    name: Option<&str>,
) -> io::Result<Tensor> {
    let mut start = Vec::new();
    (&mut source).take(9).read_to_end(&mut start)?;
    let whole = || length.ok_or_else(|| refusal("only .npy can come through a pipe"));
    match (&start[..], name) {
        ([0x93, b'N', b'U', b'M', b'P', b'Y', ..], None) => {
            npy::read(start.as_slice().chain(source), length)
        }
        ([0x93, b'N', b'U', b'M', b'P', b'Y', ..], Some(name)) => Err(refusal(format!(
            "a .npy file has one array, with no name: leave out `:{name}`"
        ))),
        ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => npz::read(source, whole()?, name),
        ([b'G', b'G', b'U', b'F', ..], _) => Err(refusal(
            "it is a GGUF model, which is not read (take the tensor out with the gguf package's \
             GGUFReader and quants.dequantize, and write it with numpy.save)",
        )),
        (start, _) if safetensors::is_in(start) => {
            safetensors::Index::new(&mut source, whole()?)?.read(source, name)
        }
        ([], _) => Err(refusal("it is empty")),
        ([0x80, 2..=5, ..], _) => Err(refusal(
            "it is a pickle, which could run any code (write the array with numpy.save)",
        )),
        // ONNX has no magic. A model begins with the protobuf field `ir_version`, and then one of
        // its producer's name or version, its domain, its own version, its description or its graph.
        ([0x08, 1..=0x7f, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..], _) => Err(refusal(
            "it is an ONNX model, which is not read (take the tensor out with \
             onnx.numpy_helper.to_array, and write it with numpy.save)",
        )),
        // A tensor begins with its `dims`, and then its `data_type`.
        ([0x08, rest @ ..], _) if rest.contains(&0x10) || rest.contains(&0x08) => Err(refusal(
            "it looks like an ONNX tensor, which is not read (load it with onnx.load_tensor and \
             numpy_helper.to_array, and write it with numpy.save)",
        )),
        _ => Err(refusal(
            "not a .npy file, nor .npz or safetensors (write one with numpy.save)",
        )),
    }
}

/// The `FILE` of `FILE:NAME`.
pub fn file_of(spec: &Path) -> &Path {
    split(spec).0
}

/// Both a file's name and an array's may have colons, so the file system decides.
fn split(spec: &Path) -> (&Path, Option<String>) {
    let bytes = spec.as_os_str().as_bytes();
    let head = |end: usize| Path::new(OsStr::from_bytes(&bytes[..end]));
    let mut colons = (0..bytes.len()).filter(|&at| bytes[at] == b':');
    match colons.find(|&at| head(at).is_file()) {
        Some(at) if !spec.exists() => {
            let name = String::from_utf8_lossy(&bytes[at + 1..]);
            (head(at), (!name.is_empty()).then(|| name.into()))
        }
        _ => (spec, None),
    }
}

pub(super) fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::other(why.into())
}

/// The position of the wanted array among those of a file.
pub(super) fn choose(names: &[String], wanted: Option<&str>) -> io::Result<usize> {
    match (wanted, names.len()) {
        (_, 0) => Err(refusal("it holds no arrays")),
        (None, 1) => Ok(0),
        (None, _) => Err(refusal(format!(
            "name one of its arrays, as FILE:NAME: {}",
            suggest::choices(names)
        ))),
        (Some(wanted), _) => (names.iter().position(|name| name == wanted))
            .ok_or_else(|| refusal(suggest::unknown("array", wanted, names))),
    }
}

pub(super) fn too_many_elements() -> io::Error {
    refusal(format!(
        "the shape in its header is over the limit of {MAX_ELEMENTS} elements"
    ))
}

pub(super) fn unsupported_type(name: impl std::fmt::Display) -> io::Error {
    refusal(format!(
        "elements of type {name} are not supported (save the array as float32)"
    ))
}

/// The shape that a header claims, if it has at most `most` elements.
pub(super) fn claimed(axes: Vec<usize>, most: usize) -> io::Result<Shape> {
    if axes.len() > MAX_AXES {
        return Err(refusal(format!("the shape has over {MAX_AXES} axes")));
    }
    let not_empty = Shape(axes.iter().map(|&axis| axis.max(1)).collect());
    if not_empty.elements() > most {
        return Err(too_many_elements());
    }
    Ok(Shape(axes))
}

/// Reads elements straight into their array, whose pages take memory only as data arrives.
pub(super) fn elements(mut source: impl Read, dtype: DType, shape: Shape) -> io::Result<Tensor> {
    let mut tensor = with_element!(dtype, T => {
        let values = bytemuck::try_zeroed_vec::<T>(shape.elements());
        let values = values.map_err(|()| refusal(format!("there is no memory for {shape}")))?;
        Tensor::new(shape, values)
    });
    match source.read_exact(tensor.slice_mut().bytes()) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(refusal("it is cut short: the data ends inside the array"))
        }
        result => result.map(|()| tensor),
    }
}

/// Widens the bits of `bfloat16`, which loses nothing.
pub(super) fn from_bfloat16(bits: &Tensor) -> Tensor {
    let values =
        (bits.slice().of::<u16>().iter()).map(|&bits| half::bf16::from_bits(bits).to_f32());
    Tensor::new(bits.shape().clone(), values.collect())
}
