//! Values that fill outputs before a run, and the space after every array.

use crate::tensor::{DType, Slice, SliceMut, Tensor, find_all};

/// Poisoned elements after each array: more than any tile is wide.
pub const GUARD_ELEMENTS: usize = 1024;

/// For a float, a NaN that no arithmetic on other numbers produces. For a byte, the one value that
/// symmetric quantization never does.
fn pattern(dtype: DType) -> &'static [u8] {
    match dtype.size() {
        1 => &[0x80],
        2 => const { &0x7D5E_u16.to_ne_bytes() },
        4 => const { &0x7FDE_AD5E_u32.to_ne_bytes() },
        _ => const { &0x7FF7_DEAD_5EED_DEAD_u64.to_ne_bytes() },
    }
}

pub fn poison(mut values: SliceMut) {
    let pattern = pattern(values.as_slice().dtype());
    let bytes = values.bytes();
    let mut filled = pattern.len().min(bytes.len());
    bytes[..filled].copy_from_slice(&pattern[..filled]);
    while filled < bytes.len() {
        let more = filled.min(bytes.len() - filled);
        bytes.copy_within(..more, filled);
        filled += more;
    }
}

pub fn poisoned(dtype: DType, elements: usize) -> Tensor {
    let mut tensor = Tensor::zeros(dtype, [elements].into());
    poison(tensor.slice_mut());
    tensor
}

/// The first element that is poison.
pub fn find_poison(values: Slice) -> Option<usize> {
    fn find<const N: usize>(values: Slice) -> Option<usize> {
        let pattern: [u8; N] = pattern(values.dtype()).try_into().expect("its width");
        let elements = values.bytes().as_chunks::<N>().0;
        find_all(elements, |element| *element == pattern).next()
    }
    match values.dtype().size() {
        1 => find::<1>(values),
        2 => find::<2>(values),
        4 => find::<4>(values),
        _ => find::<8>(values),
    }
}

pub fn is_all_poison(values: Slice) -> bool {
    let pattern = pattern(values.dtype());
    (values.bytes().chunks(pattern.len())).all(|element| element == pattern)
}
