//! An open device, and short ways to use it.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{LazyLock, Mutex};

use gpuderby_pm4::*;
use gpuderby_sim::Inspector;

use crate::{clang, host};

pub const KERNELS: &str = include_str!("kernels.cl");

/// Compiles each object once.
pub fn object(source: &'static str, target: &'static str, flags: &'static [&str]) -> Vec<u8> {
    type Key = (&'static str, &'static str, &'static [&'static str]);
    static CACHE: LazyLock<Mutex<HashMap<Key, Vec<u8>>>> = LazyLock::new(Mutex::default);
    let mut cache = CACHE.lock().unwrap();
    cache
        .entry((source, target, flags))
        .or_insert_with(|| clang::compile(source, target, flags))
        .clone()
}

pub struct Rig(pub Device);

impl Deref for Rig {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.0
    }
}

/// Runs a conformance test on every ring of every GPU.
pub fn on_every_gpu(test: impl Fn(&Rig)) {
    for node in host::conforming() {
        for ring in [Ring::Compute, Ring::Gfx, Ring::Kfd] {
            let rig = Rig(Device::open(&node, DeviceOptions::default().ring(ring)).unwrap());
            eprintln!(
                "{} at {}, {ring} ring",
                rig.info().chip,
                node.path.display()
            );
            test(&rig);
            rig.check().unwrap();
            assert_eq!(
                Inspector::of(&rig.0)
                    .map(|inspector| inspector.violations())
                    .unwrap_or_default(),
                []
            );
        }
    }
}

/// Runs a test that must never reach hardware.
pub fn on_simulated(spec: &str, options: DeviceOptions, test: impl FnOnce(Rig, Inspector)) {
    if let Some(node) = host::simulated(spec) {
        let device = Device::open(&node, options).unwrap();
        let inspector = Inspector::of(&device).expect("a simulated GPU");
        test(Rig(device), inspector);
    }
}

impl Rig {
    pub fn kernel(&self, name: &str) -> Kernel {
        self.kernel_from(KERNELS, name).unwrap()
    }

    pub fn kernel_from(&self, source: &'static str, name: &str) -> Result<Kernel> {
        let target = self.info().chip.generation().generic_target();
        self.load(&CodeObject::parse(&object(source, target, &[]))?, name)
    }

    pub fn buffer(&self, memory: Memory, words: &[u32]) -> Buffer {
        let buffer = self
            .create_buffer(size_of_val(words) as u64, memory)
            .unwrap();
        buffer.write(0, bytemuck::cast_slice(words)).unwrap();
        buffer
    }

    pub fn batch(&self) -> Batch {
        self.create_batch(BatchOptions::default())
    }

    /// Submits one dispatch that writes `buffer`, whose address is its first argument.
    pub fn launch(&self, dispatch: Dispatch<'_>, buffer: &Buffer, second_argument: &[u8]) {
        let arguments = [&buffer.address().to_le_bytes(), second_argument].concat();
        let mut batch = self.batch();
        batch
            .dispatch(
                &dispatch
                    .arguments(&arguments)
                    .buffers(&[(buffer, Access::Write)]),
            )
            .unwrap();
        batch.submit().unwrap();
    }

    /// A batch that adds 1 to each word of a buffer of 64 zeros, and that buffer.
    pub fn counter(&self, memory: Memory) -> (Batch, Buffer) {
        let (mut batch, buffer) = (self.batch(), self.buffer(memory, &[0; 64]));
        record(&mut batch, &self.kernel("add"), &buffer, &buffer, 1);
        (batch, buffer)
    }
}

/// Where `add` and `broadcast` take their amount.
pub const AMOUNT_OFFSET: usize = 16;

/// Records `add` or `broadcast` over the whole of `to`.
pub fn record(
    batch: &mut Batch,
    kernel: &Kernel,
    from: &Buffer,
    to: &Buffer,
    amount: u32,
) -> DispatchId {
    let arguments = [from.address(), to.address(), amount.into()];
    let dispatch = Dispatch::new(kernel, [(to.size() / 256) as u32, 1, 1], [64, 1, 1]);
    let buffers = [(from, Access::Read), (to, Access::Write)];
    batch
        .dispatch(
            &dispatch
                .arguments(bytemuck::bytes_of(&arguments))
                .buffers(&buffers),
        )
        .unwrap()
}

pub fn try_words(buffer: &Buffer) -> Result<Vec<u32>> {
    let mut words = vec![0xDEAD_BEEF; buffer.size() as usize / 4];
    buffer
        .read(0, bytemuck::cast_slice_mut(&mut words))
        .map(|()| words)
}

pub fn words(buffer: &Buffer) -> Vec<u32> {
    try_words(buffer).unwrap()
}

#[track_caller]
pub fn assert_says(error: &Error, parts: &[&str]) {
    let message = error.to_string();
    assert!(
        message.lines().count() == 1 && parts.iter().all(|part| message.contains(part)),
        "{message}"
    );
}
