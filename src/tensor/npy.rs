//! NumPy's `.npy` files.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use npyz::{NpyFile, Order, TypeChar, WriterBuilder};

use super::{DType, Element, MAX_ELEMENTS, Shape, Tensor, with_element};

/// NumPy's own limit on a header that it will parse.
const MAX_HEADER_BYTES: usize = 10_000;
/// A plain array's header has two. The parser's time grows exponentially with nesting.
const MAX_BRACKETS: usize = 8;

/// Why a file could not be read as an array.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NpyError {
    /// The file could not be read at all.
    #[error(transparent)]
    Io(io::Error),
    /// It does not start as a `.npy` file does.
    #[error("not a .npy file (write one with numpy.save)")]
    NotNpy,
    /// The header is cut short or makes no sense.
    #[error("damaged .npy header: {0}")]
    Header(String),
    /// The data is not as long as the header says.
    #[error(
        "damaged .npy file: the shape {shape} needs {needed} bytes of data, and it has {found}"
    )]
    Length {
        /// The shape in the header.
        shape: Shape,
        /// The bytes that it implies.
        needed: usize,
        /// The bytes after the header.
        found: usize,
    },
    /// The elements are neither floats nor integers.
    #[error("elements of type {0} are not supported (save the array as float32)")]
    Type(String),
    /// The array is beyond [`MAX_ELEMENTS`].
    #[error("the shape in its header is over the limit of {MAX_ELEMENTS} elements")]
    TooLarge,
}

/// Reads a file of floats or integers, in either byte order and either axis order.
pub fn read(path: &Path) -> Result<Tensor, NpyError> {
    parse(&std::fs::read(path).map_err(NpyError::Io)?)
}

fn parse(bytes: &[u8]) -> Result<Tensor, NpyError> {
    let data_bytes = screen_header(bytes)?;
    let header_error = |error: io::Error| {
        NpyError::Header(
            error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned(),
        )
    };
    let file = NpyFile::new(bytes).map_err(header_error)?;
    let shape = Shape(file.shape().iter().map(|&axis| axis as usize).collect());
    if shape.elements() > MAX_ELEMENTS {
        return Err(NpyError::TooLarge);
    }
    let npyz::DType::Plain(element) = file.dtype() else {
        return Err(NpyError::Type("record".into()));
    };
    let (kind, size) = (element.type_char(), element.size_field());
    let name = match kind {
        TypeChar::Float => format!("float{}", 8 * size),
        TypeChar::Int => format!("int{}", 8 * size),
        TypeChar::Uint => format!("uint{}", 8 * size),
        TypeChar::Object => return Err(NpyError::Type("object (pickled)".into())),
        _ => return Err(NpyError::Type(element.to_string())),
    };
    let needed = shape.elements() * size as usize;
    if needed != data_bytes {
        return Err(NpyError::Length {
            shape,
            needed,
            found: data_bytes,
        });
    }

    let (order, dtype) = (file.order(), name.parse::<DType>());
    with_element!(dtype.map_err(|_| NpyError::Type(name))?, T => {
        let values = file.into_vec::<T>().map_err(header_error)?;
        Ok(match order {
            Order::C => Tensor::new(shape, values),
            Order::Fortran => from_column_major(shape, &values),
        })
    })
}

/// Refuses headers on which `npyz` would allocate gigabytes, overflow or never finish.
/// Returns the number of bytes after the header.
fn screen_header(bytes: &[u8]) -> Result<usize, NpyError> {
    let damaged = |why: &str| NpyError::Header(why.to_owned());
    let (length, rest) = match bytes.strip_prefix(b"\x93NUMPY").ok_or(NpyError::NotNpy)? {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        [major @ (0 | 4..), ..] => return Err(damaged(&format!("unknown version {major}"))),
        _ => return Err(damaged("the file ends inside it")),
    };
    let length = length as usize;
    if length > MAX_HEADER_BYTES {
        return Err(damaged(&format!(
            "it claims {length} bytes, over {MAX_HEADER_BYTES}"
        )));
    }
    let header = rest
        .get(..length)
        .ok_or_else(|| damaged("the file ends inside it"))?;
    if header.iter().filter(|byte| b"([{".contains(byte)).count() > MAX_BRACKETS {
        return Err(damaged(
            "it is nested more deeply than an array of numbers needs",
        ));
    }
    // Every number in the header, the element size among them, must multiply without overflow.
    let text = String::from_utf8_lossy(header);
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(|c: char| c.is_ascii_digit()))
        .try_fold(1u64, |product, word| match word.parse::<u64>() {
            Ok(number) => product.checked_mul(number.max(1)).ok_or(NpyError::TooLarge),
            Err(_) => Err(damaged(&format!("`{word}` is not the length of an axis"))),
        })?;
    Ok(rest.len() - length)
}

fn from_column_major<T: Element>(shape: Shape, stored: &[T]) -> Tensor {
    let value = |mut index| {
        let mut at = 0;
        for axis in shape.0.iter().rev() {
            at = at * axis + index % axis;
            index /= axis;
        }
        stored[at]
    };
    let values = (0..stored.len()).map(value).collect();
    Tensor::new(shape, values)
}

/// Writes an array in NumPy's format.
pub fn write(tensor: &Tensor, destination: impl Write) -> io::Result<()> {
    let shape: Vec<u64> = tensor.shape().0.iter().map(|&axis| axis as u64).collect();
    let mut buffered = BufWriter::new(destination);
    with_element!(tensor.dtype(), T => {
        let options = npyz::WriteOptions::<T>::new().default_dtype().shape(&shape);
        let mut writer = options.writer(&mut buffered).begin_nd()?;
        writer.extend(tensor.slice().of::<T>().iter().copied())?;
        writer.finish()?;
    });
    buffered.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header =
            format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}}}\n");
        let length = (header.len() as u16).to_le_bytes();
        [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat()
    }

    #[test]
    fn what_is_written_reads_back_for_scalars_empty_arrays_and_vectors() {
        for shape in [
            Shape::from([]),
            [0].into(),
            [3].into(),
            [2, 0, 3].into(),
            [2, 3].into(),
        ] {
            let tensor = Tensor::from_fn(DType::F16, shape, |index| index as f64 - 1.5);
            let mut bytes = Vec::new();
            write(&tensor, &mut bytes).unwrap();
            assert_eq!(parse(&bytes).unwrap(), tensor);
        }
    }

    #[test]
    fn big_endian_integers_in_fortran_order_become_row_major() {
        let data: Vec<u8> = [1i16, 4, 2, 5, 3, -6]
            .iter()
            .flat_map(|x| x.to_be_bytes())
            .collect();
        let loaded = parse(&file("'>i2'", "True", "(2, 3)", &data)).unwrap();
        assert_eq!(loaded.slice().of::<i16>(), [1, 2, 3, 4, 5, -6]);
    }

    #[test]
    fn a_file_cut_anywhere_is_refused() {
        let whole = file("'<f4'", "False", "(2,)", &[0; 8]);
        assert!(parse(&whole).is_ok());
        for length in 0..whole.len() {
            assert!(parse(&whole[..length]).is_err(), "cut at {length}");
        }
    }

    #[test]
    fn each_kind_of_bad_header_names_its_cause() {
        let huge = "(4294967296, 4294967296, 4294967296)";
        let cases = [
            (file("'<f4'", "False", huge, &[]), "over the limit"),
            (
                file("'<f4'", "False", "(1000000000000,)", &[]),
                "over the limit",
            ),
            (
                file("'<f4'", "False", "(0xffffffffffffffff, 7)", &[]),
                "not the length",
            ),
            (
                file("'<f4'", "False", "(1000000,)", &[0; 4]),
                "needs 4000000 bytes",
            ),
            (file("'|O'", "False", "(1,)", &[0; 8]), "pickled"),
            (file("'<c8'", "False", "(1,)", &[0; 8]), "<c8"),
            (file("'<f16'", "False", "(1,)", &[0; 16]), "float128"),
            (file("[('a', '<f4')]", "False", "(1,)", &[0; 4]), "record"),
            (file(&"[".repeat(500), "False", "(1,)", &[]), "nested"),
            (
                file("'<f4'", "Maybe", "(1,)", &[0; 4]),
                "damaged .npy header",
            ),
            (
                b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(),
                "claims 4294967295 bytes",
            ),
            (b"1,2,3\n".to_vec(), "not a .npy file"),
        ];
        for (bytes, cause) in cases {
            let message = parse(&bytes).unwrap_err().to_string();
            assert!(
                message.contains(cause) && !message.contains('\n'),
                "{message}"
            );
        }
    }
}
