//! NumPy's `.npz` files: zip archives of `.npy` files.

use std::io::{self, Read, Seek};

use zip::ZipArchive;

use super::read::{choose, refusal};
use super::{Tensor, npy};

/// An entry is taken for a zip bomb if it unpacks to more than this, at more than that ratio.
const SMALL_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 100;

pub(super) fn read(
    source: impl Read + Seek,
    length: u64,
    name: Option<&str>,
) -> io::Result<Tensor> {
    let damaged = |error| refusal(format!("damaged .npz file: {error}"));
    let mut archive = ZipArchive::new(source).map_err(damaged)?;
    let entries: Vec<String> = (archive.file_names_raw())
        .map(|entry| String::from_utf8_lossy(entry).into())
        .collect();
    if entries.iter().any(|entry| entry.ends_with("/data.pkl")) {
        return Err(refusal(
            "it is a PyTorch pickle, which could run any code (save it as safetensors)",
        ));
    }
    let (indices, names): (Vec<usize>, Vec<String>) = (entries.iter().enumerate())
        .filter_map(|(index, entry)| Some((index, entry.strip_suffix(".npy")?.to_owned())))
        .unzip();
    let name = name.map(|name| match name.strip_suffix(".npy") {
        Some(stem) if !names.iter().any(|it| it == name) => stem,
        _ => name,
    });
    let chosen = choose(&names, name)?;
    let entry = archive.by_index(indices[chosen]).map_err(damaged)?;
    let (packed, size) = (entry.compressed_size().min(length), entry.size());
    let tensor = if size > SMALL_BYTES.max(packed.saturating_mul(MAX_RATIO)) {
        Err(refusal(format!(
            "{packed} bytes would unpack to {size}, and over {} MiB the limit is {MAX_RATIO} to 1 (save it with numpy.savez)",
            SMALL_BYTES >> 20
        )))
    } else {
        npy::read(entry, Some(size))
    };
    tensor.map_err(|cause| refusal(format!("array {:?}: {cause}", names[chosen])))
}
