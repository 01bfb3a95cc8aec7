//! NumPy's `.npy` files.

use std::io::{self, Read, Write};

use npyz::{Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

use super::read::{
    Plain, claimed, elements, from_bfloat16, refusal, too_many_elements, unsupported_type,
};
use super::{DType, Element, MAX_BYTES_IN_PARTS, MAX_ELEMENTS, Shape, Tensor, with_element};

/// How every such file begins.
pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit on a header that it will parse.
const MAX_HEADER_BYTES: usize = 10_000;
/// A plain array's header has two. The parser's time grows exponentially with nesting.
const MAX_BRACKETS: usize = 8;

fn damaged(why: impl std::fmt::Display) -> io::Error {
    refusal(format!("damaged .npy header: {why}"))
}

/// How the array is stored.
struct Header {
    array: Plain,
    is_big_endian: bool,
    is_bfloat16: bool,
    order: Order,
}

/// Refuses an array of over `most` elements.
fn header(source: &mut impl Read, length: Option<u64>, most: usize) -> io::Result<Header> {
    let header_bytes = screened_header(source)?;
    let header = NpyHeader::from_reader(&header_bytes[..]).map_err(|error| {
        let why = error.to_string();
        damaged(why.split(char::is_control).next().unwrap_or_default())
    })?;
    let shape = claimed(
        header.shape().iter().map(|&axis| axis as usize).collect(),
        most,
    )?;
    let npyz::DType::Plain(element) = header.dtype() else {
        return Err(unsupported_type("record"));
    };
    let bits = element.size_field().saturating_mul(8);
    // NumPy has no code for ml_dtypes' bfloat16, and writes `<V2`. Its own raw bytes are `|V2`.
    let is_bfloat16 = element.type_char() == TypeChar::RawData
        && bits == 16
        && element.endianness() != Endianness::Irrelevant;
    let name = match element.type_char() {
        TypeChar::Float => format!("float{bits}"),
        TypeChar::Int => format!("int{bits}"),
        TypeChar::Uint | TypeChar::Bool => format!("uint{bits}"),
        TypeChar::RawData if is_bfloat16 => "uint16".into(),
        TypeChar::RawData => {
            return Err(refusal(format!(
                "its elements are {bits} bits of no stated type, as NumPy saves ml_dtypes' bfloat16 and float8 \
             (save the array as float32)"
            )));
        }
        TypeChar::Object => return Err(unsupported_type("object (pickled)")),
        _ => return Err(unsupported_type(element)),
    };
    let dtype: DType = name.parse().map_err(|_| unsupported_type(name))?;
    let needed = (shape.elements() * dtype.size()) as u64;
    let found = length.map(|length| length.saturating_sub(header_bytes.len() as u64));
    if let Some(found) = found.filter(|&found| found != needed) {
        return Err(refusal(format!(
            "damaged .npy file: the shape {shape} needs {needed} bytes of data, and it has {found}"
        )));
    }
    let offset = header_bytes.len() as u64;
    Ok(Header {
        array: Plain {
            dtype,
            shape,
            offset,
        },
        is_big_endian: element.endianness() == Endianness::Big,
        is_bfloat16,
        order: header.order(),
    })
}

/// The array of a file of this length, unless it needs converting.
pub(super) fn plain(source: &mut impl Read, length: u64) -> io::Result<Option<Plain>> {
    let it = header(source, Some(length), MAX_BYTES_IN_PARTS)?;
    Ok((!it.is_big_endian && !it.is_bfloat16 && it.order == Order::C).then_some(it.array))
}

/// Reads floats, integers or booleans, in either byte order and either axis order.
pub(super) fn read(mut source: impl Read, length: Option<u64>) -> io::Result<Tensor> {
    let header = header(&mut source, length, MAX_ELEMENTS)?;
    let Plain { dtype, shape, .. } = header.array;
    let mut tensor = elements(&mut source, dtype, shape)?;
    // Reading to the end is also what checks an archive's checksum.
    if source.read(&mut [0])? > 0 {
        return Err(refusal("damaged .npy file: data follows the array"));
    }
    if header.is_big_endian {
        let mut values = tensor.slice_mut();
        (values.bytes().chunks_exact_mut(dtype.size())).for_each(<[u8]>::reverse);
    }
    if header.is_bfloat16 {
        tensor = from_bfloat16(&tensor);
    }
    Ok(match header.order {
        Order::C => tensor,
        Order::Fortran => with_element!(tensor.dtype(), T => {
            from_column_major(tensor.shape().clone(), tensor.slice().of::<T>())
        }),
    })
}

/// All that comes before the data, unless `npyz` would allocate gigabytes, overflow or never finish
/// on it.
fn screened_header(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut take = |count: usize| {
        let mut bytes = Vec::new();
        if source.take(count as u64).read_to_end(&mut bytes)? < count {
            return Err(damaged("the file ends inside it"));
        }
        Ok(bytes)
    };
    let magic = take(8)?;
    let field = match magic.strip_prefix(MAGIC) {
        Some([1, _]) => take(2)?,
        Some([2 | 3, _]) => take(4)?,
        Some([major, _]) => return Err(damaged(format!("unknown version {major}"))),
        _ => return Err(damaged("it does not start as one does")),
    };
    let length = (field.iter().rev()).fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    if length > MAX_HEADER_BYTES {
        return Err(damaged(format!(
            "it claims {length} bytes, over {MAX_HEADER_BYTES}"
        )));
    }
    let mut header = take(length)?;
    if header.iter().filter(|byte| b"([{".contains(byte)).count() > MAX_BRACKETS {
        return Err(damaged(
            "it is nested more deeply than an array of numbers needs",
        ));
    }
    // Python 2 wrote long integers as `3L`.
    for at in 1..header.len() {
        if header[at] == b'L' && header[at - 1].is_ascii_digit() {
            header[at] = b' ';
        }
    }
    // Every number in the header, the element size among them, must multiply without overflow.
    let text = String::from_utf8_lossy(&header);
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(|c: char| c.is_ascii_digit()))
        .try_fold(1u64, |product, word| match word.parse::<u64>() {
            Ok(number) => (product.checked_mul(number.max(1))).ok_or_else(too_many_elements),
            Err(_) => Err(damaged(format!("`{word}` is not the length of an axis"))),
        })?;
    Ok([magic, field, header].concat())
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
pub fn write(tensor: &Tensor, mut destination: impl Write) -> io::Result<()> {
    let shape: Vec<u64> = tensor.shape().0.iter().map(|&axis| axis as u64).collect();
    write_header(tensor.dtype(), &shape, &mut destination)?;
    destination.write_all(tensor.slice().bytes())?;
    destination.flush()
}

/// Begins a file. The elements' bytes are to follow.
pub fn write_header(dtype: DType, shape: &[u64], destination: impl Write) -> io::Result<()> {
    with_element!(dtype, T => {
        let options = npyz::WriteOptions::new_header_only().dtype(<T as npyz::AutoSerialize>::default_dtype());
        options.shape(shape).writer(destination).write_header_only().map(drop)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> io::Result<Tensor> {
        crate::tensor::read_from(io::Cursor::new(bytes), Some(bytes.len() as u64), None)
    }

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
        let loaded = parse(&file("'>i2'", "True", "(2L, 3L)", &data)).unwrap();
        assert_eq!(loaded.slice().of::<i16>(), [1, 2, 3, 4, 5, -6]);
    }

    #[test]
    fn bfloat16_is_read_as_f32_and_other_raw_bytes_are_not_guessed_at() {
        let data = [0x00, 0x3f, 0x80, 0xbf, 0x00, 0x40, 0x60, 0x40];
        let loaded = parse(&file("'<V2'", "True", "(2, 2)", &data)).unwrap();
        assert_eq!(loaded.slice().of::<f32>(), [0.5, 2.0, -1.0, 3.5]);
        for (descr, shape) in [("'|V2'", "(4,)"), ("'<V1'", "(8,)")] {
            let refusal = parse(&file(descr, "False", shape, &data)).unwrap_err();
            assert!(refusal.to_string().contains("bfloat16"), "{refusal}");
        }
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
