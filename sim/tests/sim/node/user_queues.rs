//! `/dev/kfd`, and the mistakes that only a user queue can make. A mistake ends a process's queues on
//! its GPU, so each test has one to itself.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gpuderby_sim::Violation;

use super::client::*;
use super::commands::{copy, opening};

const CREATE_QUEUE: u64 = 0xc058_4b02;
const ACQUIRE_VM: u64 = 0x4008_4b15;
const ALLOCATE: u64 = 0xc028_4b16;
const MAP: u64 = 0xc018_4b18;
const UNMAP: u64 = 0xc018_4b19;

const HOST: u32 = 0xc600_0002;
const PUBLIC_VRAM: u32 = 0xa000_0001;
const MMIO_REMAP: u32 = 0x8400_0010;
/// The control stack, the save area, and that with the debugger's part, of a Navi 31 with 96 units.
const SAVE_AREA: [u64; 3] = [0xa000, 0x2be_a000, 0x2c0_2000];
const RING_DWORDS: u64 = 1024;

struct Process {
    client: Client,
    kfd: File,
    id: u32,
}

impl Process {
    fn on(spec: &str) -> Self {
        let (client, node) = (Client::open(spec), gpu(spec) + 1);
        let id = std::fs::read_to_string(format!(
            "/sys/devices/virtual/kfd/kfd/topology/nodes/{node}/gpu_id"
        ));
        let (id, kfd) = (
            id.unwrap().trim().parse().unwrap(),
            File::options().read(true).write(true).open("/dev/kfd"),
        );
        let process = Self {
            client,
            kfd: kfd.unwrap(),
            id,
        };
        process.acquire(&process.client).unwrap();
        process
    }

    fn acquire(&self, client: &Client) -> Result<(), Errno> {
        ioctl(
            &self.kfd,
            ACQUIRE_VM,
            [pair(client.file.as_raw_fd() as u32, self.id)],
        )
        .map(drop)
    }

    fn change(&self, request: u64, buffer: &Buffer) -> Result<(), Errno> {
        ioctl(
            &self.kfd,
            request,
            [pair(buffer.handle, self.id), &raw const self.id as u64, 1],
        )
        .map(drop)
    }

    fn buffer(&self, bytes: u64, flags: u32) -> Buffer {
        static NEXT: AtomicU64 = AtomicU64::new(1 << 36);
        let address = NEXT.fetch_add(1 << 30, Ordering::Relaxed);
        let [_, _, handle, offset, _] = ioctl(
            &self.kfd,
            ALLOCATE,
            [address, bytes, 0, 0, pair(self.id, flags)],
        )
        .unwrap();
        let file = if flags == MMIO_REMAP {
            &self.kfd
        } else {
            &self.client.file
        };
        let mut buffer = Buffer::mapped(file, offset, bytes);
        (buffer.handle, buffer.address) = (handle as u32, address);
        self.change(MAP, &buffer).unwrap();
        buffer
    }

    /// `spoil` may change the request first.
    fn queue(&self, spoil: impl FnOnce(&mut [u64; 11])) -> Result<Queue<'_>, Errno> {
        let [ring, pointers, fence, end_of_pipe] = [(); 4].map(|()| self.buffer(4096, HOST));
        let mut request = [
            ring.address,
            pointers.address,
            pointers.address + 128,
            0,
            pair(4 * RING_DWORDS as u32, self.id),
            pair(0, 100),
            7,
            end_of_pipe.address,
            4096,
            self.buffer(SAVE_AREA[2], HOST).address,
            pair(SAVE_AREA[1] as u32, SAVE_AREA[0] as u32),
        ];
        spoil(&mut request);
        let offset = ioctl(&self.kfd, CREATE_QUEUE, request)?[3];
        let doorbells = Buffer::mapped(&self.kfd, offset & !0x1fff, 0x2000);
        let doorbell = (offset & 0x1fff) as usize / 4;
        Ok(Queue {
            process: self,
            ring,
            pointers,
            fence,
            doorbells,
            doorbell,
            written: Cell::new(0),
        })
    }
}

struct Queue<'a> {
    process: &'a Process,
    ring: Buffer,
    pointers: Buffer,
    fence: Buffer,
    doorbells: Buffer,
    doorbell: usize,
    written: Cell<u64>,
}

impl Queue<'_> {
    /// Appends packets and a fence with an interrupt, and gives the new end of the ring.
    fn write(&self, words: &[u32], writes_back: bool) -> u64 {
        let ([low, high], start) = (halves(self.fence.address), self.written.get());
        let end = start + words.len() as u64 + 8;
        let event = 0x514 | u32::from(writes_back) << 21;
        let fence = [0xc006_4900, event, 0x2200_0000, low, high, end as u32, 0, 0];
        self.ring.write(start as usize, &[words, &fence].concat());
        self.written.set(end);
        end
    }

    /// Waits for the last fence, or for a broken rule.
    fn ring(&self, pointer: u64, doorbell: u64) -> Result<(), Violation> {
        self.pointers.publish(0, pointer);
        self.doorbells.publish(self.doorbell, doorbell);
        let (start, read_pointer) = (Instant::now(), || u64::from(self.pointers.read(33)[32]));
        while read_pointer() != self.written.get() {
            self.process
                .client
                .inspector
                .violations()
                .pop()
                .map_or(Ok(()), Err)?;
            assert!(
                start.elapsed() < Duration::from_secs(60),
                "the queue is stuck"
            );
            std::thread::sleep(Duration::from_millis(1));
        }
        assert_eq!(self.fence.read(1), [self.written.get() as u32]);
        Ok(())
    }

    fn run(&self, words: &[u32], writes_back: bool) -> Result<(), Violation> {
        let end = self.write(
            &[&opening(&self.process.client), words].concat(),
            writes_back,
        );
        self.ring(end, end)
    }
}

#[test]
fn queues_are_validated_as_the_kernel_does() {
    let process = Process::on("gfx1100,user-queues-only");
    assert_eq!(
        process.acquire(&Client::open("gfx1100,user-queues-only")),
        Err(libc::EBUSY)
    );
    let mistakes: [fn(&mut [u64; 11]); 6] = [
        |it| it[0] += 1 << 20,
        |it| it[1] = it[9],
        |it| it[4] += 4096,
        |it| it[8] = 8192,
        |it| it[10] -= 4096,
        |it| it[10] += 4096 << 32,
    ];
    for (index, mistake) in mistakes.into_iter().enumerate() {
        assert_eq!(
            process.queue(mistake).err(),
            Some(libc::EINVAL),
            "mistake {index}"
        );
    }
    let queue = process.queue(|_| {}).unwrap();
    assert_eq!(process.change(UNMAP, &queue.ring), Err(libc::EBUSY));
    queue.run(&[], true).unwrap();
}

#[test]
fn the_host_may_be_woken_only_after_a_write_back() {
    let process = Process::on("gfx1100");
    let (queue, [from, to]) = (
        process.queue(|_| {}).unwrap(),
        [(); 2].map(|()| process.buffer(4096, PUBLIC_VRAM)),
    );
    let packet = copy(from.address, to.address, 64);
    queue.run(&packet, true).unwrap();
    assert_breaks(queue.run(&packet, false), "missing-write-back", "L2");
}

#[test]
fn what_the_cpu_writes_to_video_memory_needs_a_flush() {
    let process = Process::on("gfx1100,drm=3.64");
    let (queue, register) = (
        process.queue(|_| {}).unwrap(),
        process.buffer(4096, MMIO_REMAP),
    );
    let (from, to) = (
        process.buffer(4096, PUBLIC_VRAM),
        process.buffer(4096, HOST),
    );
    let packet = copy(from.address, to.address, 4);
    for value in [1, 2] {
        from.write(0, &[value]);
        register.write(0, &[1]);
        queue.run(&packet, true).unwrap();
        assert_eq!(to.read(1), [value]);
    }
    from.write(0, &[3]);
    assert_breaks(queue.run(&packet, true), "missing-hdp-flush", "BAR");
}

#[test]
fn the_pointer_in_memory_must_not_lag_behind_the_doorbell() {
    let process = Process::on("gfx1100,wave-save");
    let queue = process.queue(|_| {}).unwrap();
    assert_breaks(
        queue.ring(0, queue.write(&[], true)),
        "write-pointer",
        "only 0",
    );
}

#[test]
fn a_ring_must_not_be_overrun() {
    let process = Process::on("gfx1100,full-barriers");
    let queue = process.queue(|_| {}).unwrap();
    let end = queue.write(&[], true) + RING_DWORDS;
    assert_breaks(queue.ring(end, end), "ring-overrun", "1032 dwords ahead");
}
