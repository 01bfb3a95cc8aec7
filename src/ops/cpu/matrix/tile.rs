//! The inner loops of a product. A *tile* is a few rows by two vectors of columns, with every sum in a register.

use bytemuck::cast_slice;

use super::Matrix;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized};

/// The rows of a tile where there are 16 vector registers.
pub const TILE_ROWS: usize = 6;
/// How far beyond a line memory is asked for. That is a later term of a packed panel, or else later columns.
const BYTES_AHEAD: usize = 512;

/// Some terms of a right operand, as a tile reads them: for each term a line of its columns.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    values: &'a [f32],
    /// Where each term's line starts.
    offsets: &'a [u32],
    /// No offset is larger.
    reach: usize,
    /// So many columns of a line lie side by side. No vector may straddle two runs...
    run: usize,
    /// ...unless this step from one to the next is their length.
    pitch: usize,
}

impl<'a> Lines<'a> {
    /// `values` must go on to the end of the vector that holds the last column.
    pub fn new(values: &'a [f32], offsets: &'a [u32], [run, pitch]: [usize; 2]) -> Self {
        Self {
            values,
            offsets,
            reach: offsets.iter().fold(0, |most, &it| it.max(most)) as usize,
            run,
            pitch,
        }
    }

    /// The same layout over other values.
    pub fn over(self, values: &'a [f32]) -> Self {
        Self { values, ..self }
    }

    pub(super) fn of_terms(self, terms: std::ops::Range<usize>) -> Self {
        let offsets = &self.offsets[terms];
        Self { offsets, ..self }
    }

    pub(super) fn terms(&self) -> usize {
        self.offsets.len()
    }

    /// Where each vector of columns starts within a line.
    #[inline(always)]
    pub fn starts<L: Level>(&self) -> Starts {
        let gap = self
            .pitch
            .checked_sub(self.run)
            .expect("runs do not overlap");
        assert!(gap == 0 || self.run.is_multiple_of(Simd::<L>::LANES));
        Starts {
            next: 0,
            left: self.run,
            run: self.run,
            gap,
            lanes: Simd::<L>::LANES,
        }
    }

    #[inline(always)]
    pub fn load<L: Level>(&self, simd: Simd<L>, term: usize, start: usize) -> L::f32s {
        simd.load(&self.values[start + self.offsets[term] as usize..])
    }
}

pub struct Starts {
    next: usize,
    /// The columns from there to the end of their run.
    left: usize,
    run: usize,
    gap: usize,
    lanes: usize,
}

impl Starts {
    #[inline(always)]
    pub fn take(&mut self) -> usize {
        let start = self.next;
        (self.next, self.left) = (start + self.lanes, self.left.wrapping_sub(self.lanes));
        if self.left == 0 {
            (self.next, self.left) = (self.next + self.gap, self.run);
        }
        start
    }
}

/// Rows of a left operand, each with its terms side by side.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub values: &'a [f32],
    pub stride: usize,
}

/// Some terms of a product.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub lines: Lines<'a>,
    pub scale: f32,
    /// Whether its sums are added to their targets, rather than replacing them.
    pub adds: bool,
}

/// Where the rows of the next band lie, which are asked for during this one.
pub struct Prefetch {
    first: *const u8,
    stride: usize,
    bytes: usize,
}

impl Prefetch {
    pub fn of<T>(rows: Matrix<T>, terms: usize) -> Self {
        Self {
            first: rows.values.as_ptr().cast(),
            stride: rows.strides[0] * size_of::<T>(),
            bytes: usize::from(rows.strides[1] == 1) * terms * size_of::<T>(),
        }
    }
}

/// `N` rows of the left operand, to multiply by every column.
pub struct Band<'a, const N: usize> {
    pub pass: &'a Pass<'a>,
    pub rows: Rows<'a>,
    pub next: Prefetch,
    /// All equally long.
    pub targets: [&'a mut [f32]; N],
}

impl<const N: usize> Vectorized for Band<'_, N> {
    type Output = ();

    /// Bounds are checked once for the whole band. For each tile, that would leave the arithmetic units idle for 2% of the time.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indices of registers")]
    fn run<L: Level>(self, simd: Simd<L>) {
        let Self {
            pass,
            rows,
            next,
            mut targets,
        } = self;
        let Pass { lines, scale, adds } = *pass;
        let (lanes, width, columns) = (Simd::<L>::LANES, 2 * Simd::<L>::LANES, targets[0].len());
        let (mut starts, last) = (lines.starts::<L>(), (columns - 1) / lanes * lanes);
        let last_start = last / lines.run * lines.pitch + last % lines.run;
        let right = lines.values[..last_start + lines.reach + lanes].as_ptr();
        let left = rows.values[..(N - 1) * rows.stride + lines.terms()].as_ptr();
        let outputs = targets.each_mut().map(|it| it[..columns].as_mut_ptr());
        let (factor, zero) = (simd.splat_f32s(scale), simd.splat_f32s(0.0));
        for index in 0..columns / width {
            if index < N {
                simd::prefetch(next.first.wrapping_add(index * next.stride), next.bytes);
            }
            for row in 0..N {
                simd::prefetch(outputs[row].wrapping_add((index + 1) * width - 1), 1);
            }
            // SAFETY: the slices above hold `N` rows, every line of the last vector of columns, which lies
            // furthest in, and this tile's targets.
            unsafe {
                let vectors = [right.add(starts.take()), right.add(starts.take())];
                let sums = tile::<L, N>(simd, left, rows.stride, vectors, lines.offsets);
                for row in 0..N {
                    let target = outputs[row].add(index * width).cast::<[L::f32s; 2]>();
                    let start = if adds {
                        target.read_unaligned()
                    } else {
                        [zero; 2]
                    };
                    target.write_unaligned([
                        simd.mul_add_e_f32s(factor, sums[row][0], start[0]),
                        simd.mul_add_e_f32s(factor, sums[row][1], start[1]),
                    ]);
                }
            }
        }
        let rest = columns % width;
        if rest > 0 {
            let low = starts.take();
            let high = if rest > lanes { starts.take() } else { low };
            // SAFETY: as above.
            let sums = unsafe {
                tile::<L, N>(
                    simd,
                    left,
                    rows.stride,
                    [right.add(low), right.add(high)],
                    lines.offsets,
                )
            };
            for (target, sums) in targets.iter_mut().zip(&sums) {
                for (value, sum) in target[columns - rest..]
                    .iter_mut()
                    .zip(cast_slice::<_, f32>(sums))
                {
                    *value = scale * sum + if adds { *value } else { 0.0 };
                }
            }
        }
    }
}

/// `N` rows times two vectors of columns.
///
/// # Safety
/// `N` rows of `offsets.len()` values must lie at `left`, and a vector at each offset from `first` and from `second`.
#[inline(always)]
unsafe fn tile<L: Level, const N: usize>(
    simd: Simd<L>,
    left: *const f32,
    stride: usize,
    [first, second]: [*const f32; 2],
    offsets: &[u32],
) -> [[L::f32s; 2]; N] {
    let mut sums = [[simd.splat_f32s(0.0); 2]; N];

    #[cfg(target_arch = "x86_64")]
    if const { L::IS_AVX2 && N <= TILE_ROWS } {
        // SAFETY: `simd` proves the instructions, and the caller vouches for the rest.
        let found = unsafe { avx2::<N>(left, stride, [first, second], offsets) };
        let found: &[[L::f32s; 2]] = cast_slice(&found);
        sums.copy_from_slice(&found[..N]);
        return sums;
    }

    // Unrolled by hand, and with no iterator: a debug build would otherwise be ten times slower.
    macro_rules! add {
        ($term:ident, $line:ident, $($row:literal)*) => {$(
            if const { $row < N } {
                // SAFETY: the caller vouches for every term of every row.
                let factor = simd.splat_f32s(unsafe { *left.add($row * stride + $term) });
                let sums = &mut sums[$row];
                sums[0] = simd.mul_add_e_f32s(factor, $line[0], sums[0]);
                sums[1] = simd.mul_add_e_f32s(factor, $line[1], sums[1]);
            }
        )*};
    }
    const { assert!(N <= 2 * TILE_ROWS) };
    let mut term = 0;
    while term < offsets.len() {
        let offset = offsets[term] as usize;
        simd::prefetch(first.wrapping_add(offset).wrapping_byte_add(BYTES_AHEAD), 1);
        // SAFETY: the caller vouches for both vectors.
        let line: [L::f32s; 2] = unsafe {
            [
                first.add(offset).cast::<L::f32s>().read_unaligned(),
                second.add(offset).cast::<L::f32s>().read_unaligned(),
            ]
        };
        add!(term, line, 0 1 2 3 4 5 6 7 8 9 10 11);
        term += 1;
    }
    sums
}

/// The same in assembly, since it takes all 16 registers. The sums of rows from `N` on are zero.
///
/// # Safety
/// As for [`tile`].
#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2,fma")]
unsafe fn avx2<const N: usize>(
    left: *const f32,
    stride: usize,
    [first, second]: [*const f32; 2],
    offsets: &[u32],
) -> [[std::arch::x86_64::__m256; 2]; TILE_ROWS] {
    #[rustfmt::skip]
    macro_rules! row {
        ($row:literal, $address:expr, $term:literal, $factor:literal, $low:literal, $high:literal) => { concat!(
            ".if {rows} > ", $row, "\n",
            "vbroadcastss ymm", $factor, ", dword ptr [", $address, " + 4*", $term, "]\n",
            "vfmadd231ps ymm", $low, ", ymm0, ymm", $factor, "\n",
            "vfmadd231ps ymm", $high, ", ymm1, ymm", $factor, "\n",
            ".endif\n",
        )};
    }
    #[rustfmt::skip]
    macro_rules! terms {
        ($count:literal: $($term:literal)*) => { concat!(
            $(
                "mov {offset:e}, dword ptr [{offsets} + 4*", $term, "]\n",
                "vmovups ymm0, ymmword ptr [{first} + 4*{offset}]\n",
                "vmovups ymm1, ymmword ptr [{second} + 4*{offset}]\n",
                row!(0, "{upper}", $term, 2, 4, 5),
                row!(1, "{upper} + 4*{stride}", $term, 3, 6, 7),
                row!(2, "{upper} + 8*{stride}", $term, 2, 8, 9),
                "prefetcht0 [{first} + 4*{offset} + {ahead}]\n",
                row!(3, "{lower}", $term, 3, 10, 11),
                row!(4, "{lower} + 4*{stride}", $term, 2, 12, 13),
                row!(5, "{lower} + 8*{stride}", $term, 3, 14, 15),
            )*
            "add {offsets}, 4*", $count, "\n",
            "add {upper}, 4*", $count, "\n",
            "add {lower}, 4*", $count, "\n",
        )};
    }
    let mut sums = [[std::arch::x86_64::_mm256_setzero_ps(); 2]; TILE_ROWS];
    // SAFETY: it only reads what the caller vouches for, and names each register that it changes.
    unsafe {
        std::arch::asm!(
            "sub {count}, 4",
            "jb 3f",
            ".p2align 5",
            "2:",
            terms!(4: 0 1 2 3),
            "sub {count}, 4",
            "jae 2b",
            "3:",
            "add {count}, 4",
            "jz 5f",
            "4:",
            terms!(1: 0),
            "dec {count}",
            "jnz 4b",
            "5:",
            rows = const N,
            ahead = const BYTES_AHEAD,
            count = inout(reg) offsets.len() => _,
            offsets = inout(reg) offsets.as_ptr() => _,
            offset = out(reg) _,
            upper = inout(reg) left => _,
            lower = inout(reg) left.wrapping_add(3 * stride) => _,
            stride = in(reg) stride,
            first = in(reg) first,
            second = in(reg) second,
            out("ymm0") _, out("ymm1") _, out("ymm2") _, out("ymm3") _,
            inout("ymm4") sums[0][0], inout("ymm5") sums[0][1],
            inout("ymm6") sums[1][0], inout("ymm7") sums[1][1],
            inout("ymm8") sums[2][0], inout("ymm9") sums[2][1],
            inout("ymm10") sums[3][0], inout("ymm11") sums[3][1],
            inout("ymm12") sums[4][0], inout("ymm13") sums[4][1],
            inout("ymm14") sums[5][0], inout("ymm15") sums[5][1],
            options(nostack, readonly),
        );
    }
    sums
}
