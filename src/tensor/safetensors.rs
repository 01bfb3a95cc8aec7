//! Safetensors files. Only the wanted array is read, however large the model.

use std::io::{self, Read, Seek, SeekFrom};

use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::read::{Plain, choose, claimed, elements, from_bfloat16, refusal, unsupported_type};
use super::{DType, MAX_BYTES_IN_PARTS, MAX_ELEMENTS, Tensor};

/// Enough for over 100,000 arrays.
const MAX_HEADER_BYTES: u64 = 16 << 20;

pub(super) fn is_in(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, _, _, 0, 0, b'{', ..])
}

/// A file's arrays, in the order of their names.
pub(super) struct Index {
    names: Vec<String>,
    arrays: Vec<TensorInfo>,
    data_offset: u64,
}

impl Index {
    pub fn new(mut source: impl Read + Seek, length: u64) -> io::Result<Self> {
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
        let (names, arrays) = (arrays
            .into_iter()
            .map(|(name, array)| (name, array.clone())))
        .unzip();
        Ok(Self {
            names,
            arrays,
            data_offset: 8 + header_bytes,
        })
    }

    /// An array of at most `most` elements, and whether they are the bits of `bfloat16`.
    fn find(&self, name: Option<&str>, most: usize) -> io::Result<(Plain, bool)> {
        let found =
            name.and_then(|name| self.names.binary_search_by_key(&name, String::as_str).ok());
        let array = &self.arrays[found.map_or_else(|| choose(&self.names, name), Ok)?];
        let plain = Plain {
            dtype: match array.dtype {
                Dtype::BOOL => DType::U8,
                Dtype::BF16 => DType::U16,
                other => (other.to_string().parse()).map_err(|_| unsupported_type(other))?,
            },
            shape: claimed(array.shape.clone(), most)?,
            offset: self.data_offset + array.data_offsets.0 as u64,
        };
        Ok((plain, array.dtype == Dtype::BF16))
    }

    /// An array, unless it needs converting.
    pub fn plain(&self, name: Option<&str>) -> io::Result<Option<Plain>> {
        let (plain, is_bfloat16) = self.find(name, MAX_BYTES_IN_PARTS)?;
        Ok((!is_bfloat16).then_some(plain))
    }

    pub fn read(&self, mut source: impl Read + Seek, name: Option<&str>) -> io::Result<Tensor> {
        let (array, is_bfloat16) = self.find(name, MAX_ELEMENTS)?;
        source.seek(SeekFrom::Start(array.offset))?;
        let tensor = elements(source, array.dtype, array.shape)?;
        Ok(if is_bfloat16 {
            from_bfloat16(&tensor)
        } else {
            tensor
        })
    }
}
