//! What is legal and not simulated is named, and is never the client's mistake.

use std::os::fd::AsRawFd;

use libc::{EACCES, EINVAL};

use super::client::*;
use super::commands::write_data;
use super::launch::Launch;

#[test]
fn a_request_that_the_simulator_lacks_is_named_once() {
    type Request = fn(&Client) -> Option<Errno>;
    let cases: [(&str, Request); 8] = [
        ("PRIME_HANDLE_TO_FD", |it| {
            it.ioctl(0xc010_642d, [0; 2]).err()
        }),
        ("GEM_OP", |it| it.ioctl(0xc010_6450, [0; 2]).err()),
        ("QUERY_STATE", |it| {
            it.ioctl(CTX, [3, it.context.into()]).err()
        }),
        ("VBIOS", |it| it.info::<1>(0x1b, [1, 0]).err()),
        ("CP_GFX_SHADOW", |it| {
            it.submit_chunks(&[(10, vec![0; 8])]).err()
        }),
        ("SDMA", |it| {
            it.submit_chunks(&[(1, vec![0, 0, 0, 0, 32, 2, 0, 0])])
                .err()
        }),
        ("gang", |it| {
            let other = (1, vec![0, 0, 0, 0, 32, GFX, 0, 0]);
            it.submit_chunks(&[it.ib(&[]).1, other]).err()
        }),
        ("another process", |it| {
            let (socket, _) = std::os::unix::net::UnixStream::pair().unwrap();
            it.ioctl(0xc010_64c2, [0, socket.as_raw_fd() as u64]).err()
        }),
    ];
    for (name, request) in cases {
        let client = Client::open("gfx1100");
        assert_eq!([(); 2].map(|()| request(&client)), [Some(EINVAL); 2]);
        let [violation] = client.inspector.violations().try_into().unwrap();
        assert_breaks(Err(violation), "not-simulated", name);
    }
}

#[test]
fn what_a_kernel_would_refuse_too_is_refused_quietly() {
    let client = Client::open("gfx1100");
    let (video_codecs, error_correction, unknown) = (0x21, 0x20, 0x7f);
    for query in [video_codecs, error_correction, unknown] {
        assert_eq!(client.info::<2>(query, [0, 0]), Err(EINVAL));
    }
    assert_eq!(client.ioctl(0xc040_64a0, [0; 8]), Err(EACCES), "displays");
    assert_eq!(client.ioctl(0xc008_647f, [0]), Err(EINVAL), "no such ioctl");
    assert_eq!(client.inspector.violations(), []);
}

#[test]
fn a_legal_packet_that_the_simulator_lacks_is_named() {
    let conditional_ib = [&[0xc00c_3f00][..], &[0; 13]].concat();
    for (ring, words, rule, mention) in [
        (GFX, &[0xc000_2f00, 1][..], "not-simulated", "NUM_INSTANCES"),
        (
            COMPUTE,
            &[0xc000_2f00, 1],
            "graphics-packet",
            "NUM_INSTANCES",
        ),
        (COMPUTE, &[0xc000_1e00, 0], "not-simulated", "ATOMIC_MEM"),
        (
            COMPUTE,
            &conditional_ib,
            "not-simulated",
            "COND_INDIRECT_BUFFER",
        ),
        (
            COMPUTE,
            &[0xc002_4600, 0x21e, 0, 0],
            "not-simulated",
            "SAMPLE_PIPELINESTAT",
        ),
        (
            COMPUTE,
            &[0xc001_7900, 0x342, 0],
            "not-simulated",
            "thread traces",
        ),
        (GFX, &[0xc000_a200, 0], "unknown-packet", "0xa2"),
    ] {
        assert_breaks(Client::open("gfx1100").on(ring).run(words), rule, mention);
    }
    let client = Client::open("gfx1030");
    let mut launch = Launch::new(&client, "add");
    launch.initiator |= 1 << 3;
    assert_breaks(launch.run(), "not-simulated", "ordered append");
}

#[test]
fn touching_a_hole_of_a_sparse_resource_is_no_mistake() {
    const SPARSE: u32 = 0x10;
    for (offset, rule) in [(0, "not-simulated"), (4096, "unmapped-address")] {
        let client = Client::open("gfx1100");
        client.map(0, SPARSE, 1 << 32, 4096).unwrap();
        let result = client.run(&write_data((1 << 32) + offset, 7));
        assert_breaks(result, rule, "WRITE_DATA");
    }
}
