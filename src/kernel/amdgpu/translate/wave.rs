//! Code that looks across the lanes of a wave. Masks of lanes have 64 bits, whatever its size.

use gpuderby_pm4::Generation;

use super::llvm::{
    Atomicity, Builder, FloatPredicate, IntOp, Ordering, Predicate, Scalar, Scope, Sign, Ty,
};
use super::variables::MAX_SHARED_BYTES;
use super::{Result, Translator, malformed, unsupported};

/// The lanes in each half of a wave of 64.
pub const HALF: u32 = 32;

// Values of `dpp_ctrl`, which moves data within rows of 16 lanes (LLVM, `SIDefines.h`).
pub const ROW_MIRROR: u32 = 0x140;
pub const ROW_HALF_MIRROR: u32 = 0x141;
const ROW_XMASK: u32 = 0x160;

#[derive(Clone, Copy)]
pub struct Wave<'t> {
    pub ir: &'t Builder,
    pub size: u32,
    pub generation: Generation,
    translator: &'t Translator<'t>,
}

impl Translator<'_> {
    pub(super) fn wave(&self) -> Wave<'_> {
        Wave {
            ir: self.ir,
            size: self.wave_size,
            generation: self.options.generation,
            translator: self,
        }
    }

    pub(super) fn check_room_for_shuffles(&self) -> Result<()> {
        let room = MAX_SHARED_BYTES - self.wave().exchange_bytes();
        match self.interface.exchange.get() {
            Some(_) if self.interface.shared_bytes > room => Err(unsupported(format!(
                "shuffles in subgroups of 64 beside more than {room} bytes of shared memory"
            ))),
            _ => Ok(()),
        }
    }
}

impl Wave<'_> {
    /// The waves of a work-group.
    pub fn count(self) -> u32 {
        (self.translator.group_size.iter().product::<u32>()).div_ceil(self.size)
    }

    /// Which of them this is. The hardware fills waves in the order of the local index.
    pub fn number(self) -> Scalar {
        let (ir, index) = (self.ir, self.translator.local_index());
        let number = ir.int(IntOp::UDiv, self.first(index), Scalar::u32(self.size));
        // Tells LLVM how large it can be.
        ir.int(IntOp::UMin, number, Scalar::u32(self.count() - 1))
    }

    pub fn lane(self) -> Scalar {
        let (ir, index) = (self.ir, self.translator.local_index());
        ir.and(index, Scalar::u32(self.size - 1))
    }

    pub fn all_lanes(self) -> Scalar {
        Ty::I64.constant(u64::MAX >> (64 - self.size))
    }

    pub fn lanes_below(self) -> Scalar {
        self.ir
            .not(self.ir.int(IntOp::Shl, Ty::I64.all_ones(), self.lane()))
    }

    pub fn lanes_up_to(self) -> Scalar {
        self.ir
            .not(self.ir.int(IntOp::Shl, Ty::I64.constant(!1), self.lane()))
    }

    /// SPIR-V holds a mask in four words.
    pub fn mask_to_vector(self, mask: Scalar) -> Vec<Scalar> {
        self.ir.repack(&[mask, Ty::I64.constant(0)], Ty::I32)
    }

    pub fn vector_to_mask(self, words: &[Scalar]) -> Result<Scalar> {
        match *self.ir.repack(words, Ty::I64) {
            [mask, _] => Ok(self.ir.and(mask, self.all_lanes())),
            _ => Err(malformed("a ballot is not four words")),
        }
    }

    pub fn ballot(self, vote: Scalar) -> Scalar {
        self.ir.expect(vote.ty == Ty::BOOL);
        self.ir.call(Ty::I64, "amdgcn.ballot.i64", &[vote])
    }

    pub fn active_lanes(self) -> Scalar {
        self.ballot(Scalar::TRUE)
    }

    pub fn any(self, vote: Scalar) -> Scalar {
        self.ir.is_nonzero(self.ballot(vote))
    }

    pub fn differs_from_first(self, value: Scalar) -> Scalar {
        let (ir, first) = (self.ir, self.first(value));
        match value.ty {
            Ty::Float(_) => ir
                .float(value)
                .compare(FloatPredicate::Une, ir.float(first)),
            _ => ir.compare(Predicate::Ne, value, first),
        }
    }

    /// Moves a value of any width between lanes, a word at a time.
    pub fn by_words(self, value: Scalar, fetch: impl Fn(Scalar) -> Scalar) -> Scalar {
        let (ir, ty) = (self.ir, value.ty);
        let padded = Ty::Int(ty.width().max(32));
        let words = ir.repack(
            &[ir.resize(ir.bitcast(value, ty.as_int()), padded, Sign::Unsigned)],
            Ty::I32,
        );
        let fetched: Vec<_> = words
            .into_iter()
            .map(|word| ir.freeze(fetch(word)))
            .collect();
        ir.bitcast(
            ir.resize(ir.repack(&fetched, padded)[0], ty.as_int(), Sign::Unsigned),
            ty,
        )
    }

    pub fn first(self, value: Scalar) -> Scalar {
        self.by_words(value, |word| {
            self.ir.call(Ty::I32, "amdgcn.readfirstlane.i32", &[word])
        })
    }

    /// `lane` must be the same in every lane.
    pub fn broadcast(self, value: Scalar, lane: Scalar) -> Scalar {
        self.by_words(value, |word| {
            self.ir.call(Ty::I32, "amdgcn.readlane.i32", &[word, lane])
        })
    }

    /// On GFX10 and GFX11, `ds_bpermute` stays in its half of a wave of 64.
    fn is_split(self) -> bool {
        self.size > HALF && (Generation::Gfx10_1..=Generation::Gfx11).contains(&self.generation)
    }

    pub fn shuffle(self, value: Scalar, lane: Scalar) -> Scalar {
        match self.is_split() {
            true => self.by_words(value, |word| self.exchange(word, lane)),
            false => self.shuffle_in_half(value, lane),
        }
    }

    /// `lane` must be in the same half of the wave.
    pub fn shuffle_in_half(self, value: Scalar, lane: Scalar) -> Scalar {
        let byte = self.ir.mul(lane, Scalar::u32(4));
        self.by_words(value, |word| {
            self.ir.call(Ty::I32, "amdgcn.ds.bpermute", &[byte, word])
        })
    }

    fn exchange_bytes(self) -> u64 {
        u64::from(4 * self.size * self.count())
    }

    /// Shuffles a word through shared memory.
    fn exchange(self, word: Scalar, lane: Scalar) -> Scalar {
        let (ir, own) = (self.ir, self.translator.local_index());
        let words = &self.translator.interface.exchange;
        let words = *words.get_or_init(|| ir.shared_bytes(self.exchange_bytes()));
        let meet = || {
            let (scope, ordering) = (Scope::Wavefront, Ordering::AcquireRelease);
            ir.fence(Atomicity { scope, ordering }, true);
            ir.call_void("amdgcn.wave.barrier");
        };
        let last = Scalar::u32(self.size - 1);
        let other = ir.or(ir.and(own, ir.not(last)), ir.and(lane, last));
        ir.store(ir.offset(words, own, 4), &word.into(), 4);
        meet();
        let fetched = ir.load(ir.offset(words, other, 4), Ty::I32.into(), 4);
        meet();
        ir.unpack(Ty::I32.into(), &fetched, 1)[0]
    }

    /// Takes the value of the lane whose number differs by the bits of `mask`.
    pub fn shuffle_xor(self, value: Scalar, mask: Scalar) -> Scalar {
        let ir = self.ir;
        if let Some(mask) = mask.bits() {
            return self.butterfly(value, mask as u32 % self.size);
        }
        // The usual mask is the counter of a loop, and is known once that has been unrolled.
        let known = ir.select(ir.is_constant(mask), mask, Scalar::u32(0));
        let masks = Vec::from_iter((0..self.size.ilog2()).map(|bit| 1 << bit));
        ir.choose(known, &masks, |known| match known {
            Some(mask) => self.butterfly(value, mask),
            None => self.shuffle(value, ir.xor(self.lane(), mask)),
        })
    }

    /// As [`shuffle_xor`](Self::shuffle_xor), without shared memory's unit where that can be.
    pub fn butterfly(self, value: Scalar, mask: u32) -> Scalar {
        let (ir, is_rdna) = (self.ir, self.generation > Generation::Gfx9);
        let lane = || ir.xor(self.lane(), Scalar::u32(mask));
        match mask {
            0..4 => self.dpp(value, (0..4).map(|lane| (lane ^ mask) << (2 * lane)).sum()),
            4..16 if is_rdna => self.dpp(value, ROW_XMASK | mask),
            16 if is_rdna => self.by_words(value, |word| {
                let [low, high] = [0x7654_3210, 0xfedc_ba98].map(Scalar::u32);
                let arguments = [word, word, low, high, Scalar::TRUE, Scalar::FALSE];
                self.permute("amdgcn.permlanex16.i32", &arguments)
            }),
            HALF if self.generation >= Generation::Gfx11 => {
                self.by_words(value, |word| self.permute("amdgcn.permlane64.i32", &[word]))
            }
            4..HALF => self.shuffle_in_half(value, lane()),
            _ => self.shuffle(value, lane()),
        }
    }

    fn permute(self, intrinsic: &str, arguments: &[Scalar]) -> Scalar {
        let (ir, word) = (self.ir, Ty::I32.into());
        let arguments = Vec::from_iter(arguments.iter().map(|&it| it.into()));
        ir.unpack(word, &ir.call_across_lanes(word, intrinsic, &arguments), 1)[0]
    }

    /// LLVM merges this move into the instruction that uses it.
    pub fn dpp(self, value: Scalar, control: u32) -> Scalar {
        self.by_words(value, |word| {
            let [old, control, all] = [0, control, 0xf].map(Scalar::u32);
            let arguments = [old, word, control, all, all, Scalar::TRUE];
            self.ir.call(Ty::I32, "amdgcn.update.dpp.i32", &arguments)
        })
    }
}
