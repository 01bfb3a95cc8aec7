//! Safetensors files. Only the wanted array is read, however large the model.

use std::io::{self, Read, Seek, SeekFrom};

use safetensors::tensor::{Dtype, Metadata};

use super::read::{choose, claimed, elements, from_bfloat16, refusal, unsupported_type};
use super::{DType, Tensor};

/// Enough for over 100,000 arrays.
const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(super) fn read(
    mut source: impl Read + Seek,
    length: u64,
    name: Option<&str>,
) -> io::Result<Tensor> {
    let damaged = |why: String| refusal(format!("damaged safetensors file: {why}"));
    let mut prefix = [0; 8];
    source.rewind()?;
    source.read_exact(&mut prefix)?;
    let header_bytes = u64::from_le_bytes(prefix);
    if header_bytes > MAX_HEADER_BYTES.min(length.saturating_sub(8)) {
        return Err(damaged(format!(
            "its header claims {header_bytes} bytes, of a file of {length}, and the limit is {} MiB",
            MAX_HEADER_BYTES >> 20
        )));
    }
    let header: Metadata = serde_json::from_reader((&mut source).take(header_bytes))
        .map_err(|error| damaged(error.to_string()))?;
    let (needed, found) = (header.data_len() as u64, length - 8 - header_bytes);
    if needed != found {
        return Err(damaged(format!(
            "its arrays need {needed} bytes of data, and it has {found}"
        )));
    }

    let mut arrays: Vec<_> = header.tensors().into_iter().collect();
    arrays.sort_by(|a, b| a.0.cmp(&b.0));
    let (names, arrays): (Vec<_>, Vec<_>) = arrays.into_iter().unzip();
    let array = arrays[choose(&names, name)?];
    let dtype = match array.dtype {
        Dtype::BOOL => DType::U8,
        Dtype::BF16 => DType::U16,
        other => (other.to_string().parse()).map_err(|_| unsupported_type(other))?,
    };
    let start = 8 + header_bytes + array.data_offsets.0 as u64;
    source.seek(SeekFrom::Start(start))?;
    let tensor = elements(source, dtype, claimed(array.shape.clone())?)?;
    Ok(match array.dtype {
        Dtype::BF16 => from_bfloat16(&tensor),
        _ => tensor,
    })
}
