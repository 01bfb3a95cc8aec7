//! Whole kernels from clang, on every generation and wave size.

use gpuderby_sim::isa::Generation;
use object::{Object, ObjectSegment, ObjectSymbol};

use super::decoder::text_section;
use super::disassembler::assert_agreement;
use super::machine::{CODE, DATA, Machine, awkward_bits};
use super::{Target, llvm};

pub const ARGUMENTS: u64 = DATA;
pub const BUFFERS: [u64; 3] = [DATA + 0x100, DATA + 0x1_0100, DATA + 0x2_0100];
const SCRATCH: u64 = DATA + 0x3_0100;

/// Compiles the one kernel of `source`.
pub fn load(target: Target, source: &str) -> Machine {
    let object = llvm::compile(target, source);
    assert!(assert_agreement(target, &text_section(&object), "the compiled code") > 100);
    load_object(target, &object, "")
}

/// Sets the launch of the kernel `name`, or of any, up as LLVM's `AMDGPUUsage` describes.
pub fn load_object(target: Target, object: &[u8], name: &str) -> Machine {
    let file = object::File::parse(object).unwrap();
    let mut machine = Machine::new(target, &[]);
    for segment in file.segments() {
        machine.write(CODE + segment.address(), segment.data().unwrap());
    }
    let symbol = file
        .symbols()
        .find(|symbol| {
            let kernel = symbol.name().unwrap().strip_suffix(".kd");
            kernel.is_some_and(|kernel| name.is_empty() || kernel == name)
        })
        .unwrap();
    let descriptor: Vec<u32> = machine.read(CODE + symbol.address(), 16);
    let (lds_bytes, scratch_bytes, properties) = (descriptor[0], descriptor[1], descriptor[14]);

    let halves = |address: u64| vec![address as u32, (address >> 32) as u32];
    let swizzled = (target.lanes() as u32 / 32 + 1) << 21 | 1 << 23;
    let format = if target.generation == Generation::Gfx9 {
        0
    } else {
        0x3101_6000
    };
    let user_sgprs = [
        [halves(SCRATCH | 1 << 63), vec![!0, swizzled | format]].concat(),
        halves(0),
        halves(0),
        halves(ARGUMENTS),
        halves(0),
        halves(SCRATCH),
    ];
    let wanted = (0..)
        .zip(user_sgprs)
        .filter(|(bit, _)| properties >> bit & 1 != 0);
    let dispatch = &mut machine.dispatch;
    dispatch.user_data = [None; 16];
    for (slot, value) in dispatch
        .user_data
        .iter_mut()
        .zip(wanted.flat_map(|(_, values)| values))
    {
        *slot = Some(value);
    }
    dispatch.program =
        (CODE + symbol.address()).wrapping_add_signed(descriptor[4].cast_signed().into());
    (dispatch.rsrc1, dispatch.rsrc2) = (
        descriptor[12],
        descriptor[13] | lds_bytes.div_ceil(512) << 15,
    );
    let scratch_unit = if target.generation >= Generation::Gfx11 {
        256
    } else {
        1024
    };
    dispatch.tmpring_size =
        Some((scratch_bytes * target.lanes() as u32).div_ceil(scratch_unit) << 12 | 4);
    dispatch.scratch_base = Some(SCRATCH);
    machine.write(ARGUMENTS, &BUFFERS);
    machine
}

#[test]
fn a_tiled_product_is_exact_on_small_integers() {
    const N: usize = 128;
    let mut random = fastrand::Rng::with_seed(5);
    let [a, b] = [(); 2].map(|()| {
        (0..N * N)
            .map(|_| f32::from(random.i8(-9..9)))
            .collect::<Vec<_>>()
    });
    let product = |at: usize| (0..N).map(|k| a[at / N * N + k] * b[k * N + at % N]).sum();
    let wanted: Vec<f32> = (0..N * N).map(product).collect();
    for target in Target::all() {
        let mut machine = load(target, include_str!("sgemm.cl"));
        machine.write(ARGUMENTS + 24, &[N as u32]);
        machine.write(BUFFERS[0], &a);
        machine.write(BUFFERS[1], &b);
        machine.dispatch.num_thread = [16, 16, 1];
        let (counters, findings) = machine.check();
        assert_eq!(findings, [], "{target:?}");
        let counters = counters.unwrap_or_else(|error| panic!("{target:?}: {error}"));
        assert!(
            machine.read::<f32>(BUFFERS[2], N * N) == wanted,
            "{target:?}"
        );
        assert_eq!(
            [counters.multiply_adds, counters.bytes_stored],
            [N * N * N, 4 * N * N].map(|n| n as u64)
        );
    }
}

fn sequences(id: u64, a: u64, b: u64) -> [u64; 8] {
    let [x, y] = [a, b].map(|bits| f32::from_bits(bits as u32));
    let collatz = |&value: &u64| {
        (value > 1).then(|| {
            if value % 2 == 1 {
                3 * value + 1
            } else {
                value / 2
            }
        })
    };
    [
        (a as u32 / (b as u32 | 1)).into(),
        (a as i32 % (b as i32 & !1 | 2)) as u64,
        a / (b >> (a % 64) | 1),
        (x / y).to_bits().into(),
        (f64::from_bits(a) / f64::from_bits(b)).to_bits(),
        x.sqrt().to_bits().into(),
        std::iter::successors(Some(a % 100), collatz).count() as u64 - 1,
        12 + ((a % 20).pow(2) + id) * if id % 2 == 1 { 10 } else { 1 },
    ]
}

#[test]
fn division_loops_calls_scratch_and_flat_addresses_match_the_host() {
    const ITEMS: usize = 1024;
    let mut random = fastrand::Rng::with_seed(6);
    let without_nan_bits = |mut row: [u64; 8]| {
        for column in [3, 5] {
            row[column] *= u64::from(!f32::from_bits(row[column] as u32).is_nan());
        }
        row[4] *= u64::from(!f64::from_bits(row[4]).is_nan());
        row
    };
    for target in Target::all() {
        let inputs: Vec<_> = (0..ITEMS)
            .map(|_| [(); 2].map(|()| awkward_bits(&mut random)))
            .collect();
        let mut machine = load(target, include_str!("sequences.cl"));
        machine.write(BUFFERS[0], &inputs);
        (machine.dispatch.num_thread, machine.dispatch.groups) =
            ([128, 1, 1], [ITEMS as u32 / 128, 1, 1]);
        assert_eq!(machine.findings(), [], "{target:?}");
        for ((id, [a, b]), got) in (0..).zip(inputs).zip(machine.read(BUFFERS[1], ITEMS)) {
            let (got, wanted) = (without_nan_bits(got), without_nan_bits(sequences(id, a, b)));
            assert!(
                got == wanted,
                "{target:?}: {a:#x}, {b:#x} gave {got:x?}, not {wanted:x?}"
            );
        }
    }
}
