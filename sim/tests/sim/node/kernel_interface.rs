//! The kernel's own checks and error codes.

use libc::{EACCES, EBUSY, EFAULT, EINVAL, ENOENT, ENOMEM, EPERM, ETIME};

use super::client::*;
use super::commands::write_data;

const SYNCOBJ_CREATE: u64 = 0xc008_64bf;
const SYNCOBJ_WAIT: u64 = 0xc020_64c3;
const SYNCOBJ_TIMELINE_WAIT: u64 = 0xc028_64ca;
const SYNCOBJ_QUERY: u64 = 0xc018_64cb;

#[test]
fn a_mapping_is_checked_as_the_kernel_checks_it() {
    let client = Client::open("gfx1036");
    let (handle, base) = (client.create(8000, GTT, 0).unwrap(), 1 << 32);
    for (flags, address, bytes, why) in [
        (RWX, base, 128, "a size that is not whole pages"),
        (RWX, base + 128, 4096, "an address inside a page"),
        (RWX, base, 0, "no size"),
        (RWX, base, 12288, "more than the buffer"),
        (RWX, 0x8000, 4096, "the reserved bottom"),
        (RWX, 1 << 47, 4096, "the hole"),
        (RWX, 0xffff_ffff_ffc0_0000, 4096, "the reserved top"),
        (RWX, base, !4095, "a size that wraps"),
        (1 << 20, base, 4096, "an unknown flag"),
    ] {
        assert_eq!(
            client.map(handle, flags, address, bytes),
            Err(EINVAL),
            "{why}"
        );
    }
    assert_eq!(client.map(handle + 1, RWX, base, 4096), Err(ENOENT));
    assert_eq!(client.map(handle, RWX, base, 8192), Ok(()));
    assert_eq!(
        client.map(handle, RWX, base + 4096, 8192),
        Err(EINVAL),
        "an overlap"
    );
    assert_eq!(
        [base + 4096, base, base].map(|address| client.unmap(handle, address)),
        [Err(ENOENT), Ok(()), Err(ENOENT)]
    );
}

#[test]
fn clearing_the_middle_of_a_mapping_keeps_its_ends() {
    let client = Client::open("gfx1100");
    let buffer = client.buffer(&[0; 3072]);
    client
        .ioctl(GEM_VA, [0, 3, buffer.address + 4096, 0, 4096])
        .unwrap();
    client.run(&write_data(buffer.address + 8192, 7)).unwrap();
    assert_eq!(buffer.read(2049)[2048], 7);
    assert_breaks(
        client.run(&write_data(buffer.address + 4096, 7)),
        "unmapped-address",
        "WRITE_DATA",
    );
}

#[test]
fn buffers_are_checked_as_the_kernel_checks_them() {
    let client = Client::open("gfx1100");
    for coherent_or_uncached in [1 << 13, 1 << 14, 1 << 15] {
        assert_eq!(client.create(4096, GTT, coherent_or_uncached), Err(EINVAL));
    }
    assert_eq!(
        [1 << 40, u64::MAX].map(|bytes| client.create(bytes, VRAM, 0)),
        [Err(ENOMEM); 2]
    );
    let hidden = client.create(4096, VRAM, 2).unwrap();
    assert_eq!(
        [hidden, 99].map(|handle| client.ioctl(GEM_MMAP, [handle.into()])),
        [Err(EPERM), Err(ENOENT)]
    );
    assert_eq!(
        [(); 2].map(|()| client.close(hidden)),
        [Ok(()), Err(EINVAL)]
    );
}

#[test]
fn a_buffer_keeps_its_metadata_until_it_is_closed() {
    let client = Client::open("gfx1201");
    let tiling = |handle, operation, value| {
        let mut request = [0; 36];
        (request[0], request[2]) = (pair(handle, operation), value);
        Ok(client.ioctl(0xc120_6446, request)?[2])
    };
    let handle = client.create(4096, VRAM, 0).unwrap();
    assert_eq!([tiling(handle, 1, 7), tiling(handle, 2, 0)], [Ok(7); 2]);
    client.close(handle).unwrap();
    assert_eq!(tiling(handle, 2, 0), Err(ENOENT));
    assert_eq!(tiling(client.create(4096, VRAM, 0).unwrap(), 2, 0), Ok(0));
}

#[test]
fn a_submission_is_checked_as_the_kernel_checks_it() {
    let client = Client::open("gfx1100");
    let (ib, page) = (client.ib(&[]).1, client.create(4096, GTT, 0).unwrap());
    let with = |field: usize, value| {
        let mut chunk = ib.clone();
        chunk.1[field] = value;
        vec![chunk]
    };
    let fence = |handle, offset| (2, vec![handle, offset]);
    for (chunks, why) in [
        (vec![], "no chunk"),
        (vec![fence(page, 0)], "no command buffer"),
        (vec![ib.clone(), (99, vec![0])], "an unknown chunk"),
        (with(4, 4 << 20), "too long a command buffer"),
        (with(5, 2), "an engine with no ring"),
        (with(6, 1), "a second instance"),
        (with(7, 4), "a fifth compute ring"),
        (vec![ib.clone(); 126], "too many command buffers"),
        (vec![ib.clone(), fence(page, 4092)], "a fence past its page"),
        (
            vec![ib.clone(), fence(page, 0), fence(page, 8)],
            "two fences",
        ),
        (
            vec![ib.clone(), fence(client.create(8192, GTT, 0).unwrap(), 0)],
            "a fence in two pages",
        ),
        (
            vec![ib.clone(), fence(client.create(4096, VRAM, 0).unwrap(), 0)],
            "a fence in VRAM",
        ),
        (
            vec![ib.clone(), (5, vec![99])],
            "an unknown syncobj to signal",
        ),
    ] {
        assert_eq!(client.submit_chunks(&chunks), Err(EINVAL), "{why}");
    }
    let entry = [99_u32, 0];
    let [low, high] = halves(entry.as_ptr() as u64);
    assert_eq!(
        client.submit_chunks(&[ib.clone(), (6, vec![!0, !0, 1, 8, low, high])]),
        Err(ENOENT)
    );
    assert_eq!(client.ioctl(CS, [client.context.into(), 1, 0]), Err(EFAULT));
    assert_eq!(client.submit_chunks(&vec![ib; 125]), Ok(1));
    assert_eq!(client.wait(2, FOREVER), Err(EINVAL));
}

#[test]
fn the_thirty_third_job_waits_for_the_first() {
    let client = Client::open("gfx1100");
    let chunks = [client.ib(&[]).1];
    for sequence in 1..=33 {
        assert_eq!(client.submit_chunks(&chunks), Ok(sequence));
        assert_eq!(client.wait(1, 0), Ok(sequence == 33));
    }
}

#[test]
fn syncobjs_follow_their_jobs() {
    let client = Client::open("gfx1100");
    let handle = [client.ioctl(SYNCOBJ_CREATE, [0]).unwrap()[0] as u32];
    let handles = handle.as_ptr() as u64;
    let wait_for = |point: u64, deadline| {
        client
            .ioctl(
                SYNCOBJ_TIMELINE_WAIT,
                [handles, &raw const point as u64, deadline, 1, 0],
            )
            .map(drop)
    };
    let reached = || {
        let mut point = 0_u64;
        client
            .ioctl(SYNCOBJ_QUERY, [handles, &raw mut point as u64, 1])
            .unwrap();
        point
    };
    assert_eq!(
        client.ioctl(SYNCOBJ_WAIT, [handles, 0, 1, 0]),
        Err(EINVAL),
        "nothing was submitted"
    );
    client
        .submit_chunks(&[client.ib(&[]).1, (9, vec![handle[0], 0, 5, 0])])
        .unwrap();
    assert_eq!(
        (wait_for(5, 0), wait_for(6, 0), reached()),
        (Err(ETIME), Err(EINVAL), 0)
    );
    assert_eq!((wait_for(4, i64::MAX as u64), reached()), (Ok(()), 5));
}

#[test]
fn one_context_at_a_time_fixes_the_clocks() {
    let mut client = Client::open("gfx1100");
    assert_eq!(
        client.ioctl(CTX, [1, pair(0, 512)]),
        Err(EACCES),
        "high priority"
    );
    let first = client.context;
    client.new_context();
    let fix = |context: u32| client.ioctl(CTX, [pair(6, 1), context.into()]).map(drop);
    assert_eq!((fix(first), fix(client.context)), (Ok(()), Err(EBUSY)));
    client.ioctl(CTX, [2, first.into()]).unwrap();
    assert_eq!(fix(client.context), Ok(()));
}

#[test]
fn the_gpu_can_use_the_clients_own_pages() {
    #[repr(align(4096))]
    struct Page(std::cell::Cell<u32>);
    let (client, page) = (Client::open("gfx1100"), Box::new(Page(0.into())));
    let offer = |flags| client.ioctl(0xc018_6451, [page.0.as_ptr() as u64, 4096, flags]);
    assert_eq!(offer(0), Err(EACCES), "writable pages must be registered");
    assert_eq!(client.ioctl(0xc018_6451, [4096, !4095, 8]), Err(ENOMEM));
    let entry = [(offer(8).unwrap()[2] >> 32) as u32, 0];
    client.map(entry[0], RWX, 1 << 32, 4096).unwrap();
    let [low, high] = halves(entry.as_ptr() as u64);
    client
        .submit_chunks(&[
            client.ib(&write_data(1 << 32, 7)).1,
            (6, vec![!0, !0, 1, 8, low, high]),
        ])
        .unwrap();
    client.finish().unwrap();
    assert_eq!(page.0.get(), 7);
}

#[test]
fn null_mode_signals_at_once_and_executes_nothing() {
    let client = Client::open("gfx1100,null");
    let (target, fence) = (client.buffer(&[0]), client.buffer(&[0; 2]));
    let sequence = client.submit_chunks(&[
        client.ib(&write_data(target.address, 7)).1,
        (2, vec![fence.handle, 0]),
    ]);
    assert_eq!(
        (sequence, fence.read(1), target.read(1)),
        (Ok(1), vec![1], vec![0])
    );
    assert_eq!(client.wait(1, 0), Ok(true));
}

#[test]
fn counters_show_what_is_alive() {
    let client = Client::open("gfx1100");
    let alive = || {
        let counters = client.inspector.counters();
        (counters.buffers, counters.mappings, counters.contexts)
    };
    let buffer = client.buffer(&[0]);
    assert_eq!(alive(), (1, 1, 1));
    client.close(buffer.handle).unwrap();
    client.ioctl(CTX, [2, client.context.into()]).unwrap();
    assert_eq!(alive(), (0, 0, 0));
}
