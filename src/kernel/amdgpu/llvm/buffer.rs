//! Accesses through buffer descriptors, whose bounds the hardware checks at no cost.

use std::cell::RefCell;

use gpuderby_pm4::Generation;

use super::{Builder, EMPTY_NODE, IntOp, Packed, Scalar, Shape, Sign, Ty};

/// Describes a buffer to the hardware.
#[derive(Debug)]
pub struct Descriptor {
    words: Packed,
    /// The same, as the vector unit's intrinsics take it.
    pointer: Packed,
    /// Whether nothing writes the buffer, which is known only at the end.
    is_constant: Scalar,
    /// The lines that depend on that: the one that defines it, and the loads.
    answer: usize,
    loads: RefCell<Vec<usize>>,
}

/// The last word of a descriptor of raw bytes, as in Mesa's `ac_build_raw_buffer_descriptor`.
fn descriptor_flags(generation: Generation) -> u32 {
    const DST_SEL_XYZW: u32 = 4 | 5 << 3 | 6 << 6 | 7 << 9;
    const GFX9_FORMAT_32_FLOAT: u32 = 7 << 12 | 4 << 15;
    const FORMAT_32_FLOAT: u32 = 22 << 12;
    const RESOURCE_LEVEL: u32 = 1 << 24;
    const OOB_SELECT_RAW: u32 = 3 << 28;
    DST_SEL_XYZW
        | match generation {
            Generation::Gfx9 => GFX9_FORMAT_32_FLOAT,
            Generation::Gfx10_1 | Generation::Gfx10_3 => {
                FORMAT_32_FLOAT | RESOURCE_LEVEL | OOB_SELECT_RAW
            }
            _ => FORMAT_32_FLOAT | OOB_SELECT_RAW,
        }
}

/// The integers that move this many bytes, if one instruction can.
pub fn carrier(bytes: u64) -> Option<Shape> {
    let (ty, count) = match bytes {
        1 | 2 => (Ty::Int(8 * bytes as u32), 1),
        4 | 8 | 12 | 16 => (Ty::I32, bytes as u32 / 4),
        _ => return None,
    };
    Some(Shape { ty, count })
}

impl Builder {
    /// Built from its words, as the intrinsic for that differs between releases of LLVM.
    pub fn descriptor(
        &self,
        address: Scalar,
        length: Scalar,
        generation: Generation,
    ) -> Descriptor {
        let address = self.assign(Ty::I64, format_args!("ptrtoint {address} to i64"));
        let base = self.repack(&[address], Ty::I32);
        let words = [
            base[0],
            self.int(IntOp::And, base[1], Scalar::u32(0xffff)),
            self.resize(length, Ty::I32, Sign::Unsigned),
            Scalar::u32(descriptor_flags(generation)),
        ];
        let words = self.pack(
            Shape {
                ty: Ty::I32,
                count: 4,
            },
            &words,
        );
        let bits = self.recast(&words, "i128");
        Descriptor {
            words,
            pointer: self.assign_packed(
                "ptr addrspace(8)",
                format_args!("inttoptr {bits} to ptr addrspace(8)"),
            ),
            is_constant: self.assign(Ty::BOOL, "freeze i1 false"),
            answer: self.last_line(),
            loads: RefCell::default(),
        }
    }

    fn last_line(&self) -> usize {
        self.body.borrow().len() - 1
    }

    /// Lets LLVM move the buffer's loads past stores and barriers, and give some to the scalar unit.
    pub fn declare_constant(&self, descriptor: &Descriptor) {
        let mut body = self.body.borrow_mut();
        body[descriptor.answer] = body[descriptor.answer].replace("false", "true");
        for line in descriptor.loads.take() {
            body[line] += &format!(" memory(none), !invariant.load !{EMPTY_NODE}");
        }
    }

    pub fn buffer_load(
        &self,
        descriptor: &Descriptor,
        offset: Scalar,
        carrier: Shape,
        is_aligned_to_words: bool,
    ) -> Packed {
        let name = |unit| format!("amdgcn.{unit}.buffer.load.{}", carrier.suffix());
        let by_lane = self.call_packed(carrier, &name("raw.ptr"), &place(descriptor, offset));
        descriptor.loads.borrow_mut().push(self.last_line());
        if carrier.ty != Ty::I32 || !is_aligned_to_words {
            return by_lane;
        }
        // LLVM would itself turn this one into the other where lanes differ. But it then moves a large
        // constant out of the offset, and a sum with a negative index would no longer wrap into range.
        let arguments = [
            descriptor.words.clone(),
            offset.into(),
            Scalar::u32(0).into(),
        ];
        let for_all = self.call_packed(carrier, &name("s"), &arguments);
        let may_share = self.and(descriptor.is_constant, self.is_uniform(offset));
        self.select_packed(may_share, &for_all, by_lane)
    }

    /// Whether LLVM proves a word to be the same in every lane. Release 22 then drops this move between
    /// lanes, and earlier ones do not try. Either way nothing of it reaches the code.
    fn is_uniform(&self, word: Scalar) -> Scalar {
        if word.bits().is_some() {
            return Scalar::TRUE;
        }
        let moved = self.call(Ty::I32, "amdgcn.permlane64.i32", &[word]);
        self.is_constant(self.sub(word, moved))
    }

    pub fn buffer_store(
        &self,
        descriptor: &Descriptor,
        offset: Scalar,
        carrier: Shape,
        data: Packed,
    ) {
        let name = format!("amdgcn.raw.ptr.buffer.store.{}", carrier.suffix());
        let arguments = [&[data][..], &place(descriptor, offset)].concat();
        self.emit(self.packed_call_text("void", &name, &arguments));
    }
}

/// With no scalar offset, which is not always checked, and the usual cache policy.
fn place(descriptor: &Descriptor, offset: Scalar) -> [Packed; 4] {
    let zero = || Scalar::u32(0).into();
    [descriptor.pointer.clone(), offset.into(), zero(), zero()]
}
