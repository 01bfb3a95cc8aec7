//! Mistakes in the form of packets and command buffers. Each test runs the right form first.

use super::client::{CHIPS, Client, GFX, assert_breaks, halves};
use super::commands::*;
use super::launch::{LEN, Launch, sums};

#[test]
fn an_opcode_in_the_low_byte_is_refused() {
    let client = Client::open("gfx1036");
    let launch = Launch::new(&client, "add");
    launch.assert_adds();
    let mut words = launch.job();
    let header = words.len() - 5;
    words[header] = 0xc003_0015;
    assert_breaks(client.run(&words), "unknown-packet", "header 0xc0030015");
}

#[test]
fn a_count_in_the_low_bits_is_refused() {
    for (header, rule) in [
        (0xc000_3703, "packet-length"),
        (0xc000_3704, "packet-header"),
    ] {
        let client = Client::open("gfx1100");
        let target = client.buffer(&[0]);
        let mut words = write_data(target.address, 7);
        client.run(&words).unwrap();
        assert_eq!(target.read(1), [7]);
        words[0] = header;
        assert_breaks(client.run(&words), rule, "WRITE_DATA");
    }
}

#[test]
fn a_command_buffer_that_cuts_its_last_packet_is_refused() {
    let client = Client::open("gfx1030");
    let launch = Launch::new(&client, "add");
    let mut words = launch.job();
    while words.len() % 8 != 1 {
        words.insert(0, 0xffff_1000);
    }
    client.run(&words).unwrap();
    assert_eq!(launch.y.read(LEN), sums(1));
    words.pop();
    assert_breaks(client.run(&words), "truncated-packet", "DISPATCH_DIRECT");
}

#[test]
fn a_command_buffer_must_be_padded_and_aligned() {
    for (field, change) in [(4, -4), (2, 4)] {
        let client = Client::open("gfx1030");
        let (_ib, mut chunk) = client.ib(&[]);
        client.submit_chunks(std::slice::from_ref(&chunk)).unwrap();
        client.finish().unwrap();
        chunk.1[field] = chunk.1[field].wrapping_add_signed(change);
        client.submit_chunks(&[chunk]).unwrap();
        assert_breaks(client.finish(), "ib-alignment", "command buffer");
    }
}

#[test]
fn a_chunk_in_libdrms_layout_runs_nothing_and_says_so() {
    let client = Client::open("gfx1100");
    let target = client.buffer(&[0]);
    let (ib, chunk) = client.ib(&write_data(target.address, 7));
    client.submit_chunks(&[chunk]).unwrap();
    client.finish().unwrap();
    assert_eq!(target.read(1), [7]);

    // `struct amdgpu_cs_ib_info`: flags, address, and a size in dwords.
    let [low, high] = halves(ib.address);
    let mut fields = vec![0, 0, low, high, 8, client.ring];
    assert_eq!(
        client.submit_chunks(&[(1, fields.clone())]),
        Err(libc::EINVAL)
    );
    fields.extend([0, 0]);
    client.submit_chunks(&[(1, fields)]).unwrap();
    assert_breaks(client.finish(), "ib-alignment", "has 2 dwords");
}

#[test]
fn the_shader_type_bit_is_refused_on_release_and_wait() {
    for (spoiled, name) in [(0, "RELEASE_MEM"), (8, "WAIT_REG_MEM")] {
        let client = Client::open("gfx1010");
        let flag = client.buffer(&[0]);
        let mut words = [release(flag.address, 1), wait_until_equal(flag.address, 1)].concat();
        client.run(&words).unwrap();
        words[spoiled] |= 2;
        assert_breaks(client.run(&words), "shader-type-bit", name);
    }
}

#[test]
fn a_wrong_event_number_is_refused() {
    for event in [0x404, 0x007] {
        let client = Client::open("gfx1036");
        client.run(&WAIT_FOR_SHADERS).unwrap();
        assert_breaks(
            client.run(&[0xc000_4600, event]),
            "unknown-event",
            "EVENT_WRITE",
        );
    }
}

#[test]
fn a_word_written_off_its_alignment_is_refused() {
    let client = Client::open("gfx1030");
    let target = client.buffer(&[0; 2]);
    client.run(&write_data(target.address + 4, 7)).unwrap();
    assert_breaks(
        client.run(&write_data(target.address + 2, 7)),
        "misaligned-address",
        "WRITE_DATA",
    );
}

#[test]
fn a_comparison_that_does_not_exist_is_refused() {
    let client = Client::open("gfx1030");
    let flag = client.buffer(&[1]);
    let mut words = wait_until_equal(flag.address, 1);
    client.run(&words).unwrap();
    words[1] |= 7;
    assert_breaks(client.run(&words), "packet-field", "WAIT_REG_MEM");
}

#[test]
fn another_generations_acquire_is_refused() {
    for [chip, other] in [["gfx900", "gfx1030"], ["gfx1100", "gfx900"]] {
        let client = Client::open(chip);
        client.run(&acquire(&client, ALL_CACHES)).unwrap();
        assert_breaks(
            client.run(&acquire(&Client::open(other), ALL_CACHES)),
            "packet-length",
            "ACQUIRE_MEM",
        );
    }
}

#[test]
fn cache_bits_in_another_layout_are_refused() {
    let client = Client::open("gfx1030");
    let flag = client.buffer(&[0]);
    let mut words = release(flag.address, 1);
    words[1] = 0x0660_3514;
    client.run(&words).unwrap();
    words[1] = 0x514 | 0xc3b0 << 12;
    assert_breaks(client.run(&words), "reserved-bits", "RELEASE_MEM");

    let client = Client::open("gfx900");
    assert_breaks(
        client.run(&acquire(&client, [0xc3b1; 2])),
        "reserved-bits",
        "CP_COHER_CNTL",
    );
}

#[test]
fn graphics_packets_are_refused_on_a_compute_ring() {
    let packets: [(&[u32], _); 3] = [
        (&[0xc001_2800, 1 << 31, 1 << 31], "CONTEXT_CONTROL"),
        (&[0xc000_1200, 0], "CLEAR_STATE"),
        (&[0xc000_4200, 0], "PFP_SYNC_ME"),
    ];
    for (words, name) in packets {
        Client::open("gfx1036").on(GFX).run(words).unwrap();
        assert_breaks(Client::open("gfx1036").run(words), "graphics-packet", name);
    }
}

#[test]
fn a_compute_ring_chains_command_buffers_but_does_not_call_them() {
    let jump = |client: Client, control: u32| {
        let target = client.buffer(&[0]);
        let [low, high] = halves(client.ib(&write_data(target.address, 7)).0.address);
        client.run(&[[0xffff_1000; 4], [0xc002_3f00, low, high, 8 | control]].concat())?;
        assert_eq!(target.read(1), [7]);
        Ok(())
    };
    let (chain, valid) = (1 << 20, 1 << 23);
    jump(Client::open("gfx1100"), chain | valid).unwrap();
    jump(Client::open("gfx1100").on(GFX), valid).unwrap();
    assert_breaks(
        jump(Client::open("gfx1100"), valid),
        "graphics-packet",
        "INDIRECT_BUFFER",
    );
}

#[test]
fn a_chain_that_loops_is_ended() {
    let client = Client::open("gfx1100");
    let (ib, chunk) = client.ib(&[]);
    let [low, high] = halves(ib.address);
    ib.write(4, &[0xc002_3f00, low, high, 8 | 1 << 20 | 1 << 23]);
    client.submit_chunks(&[chunk]).unwrap();
    assert_breaks(client.finish(), "endless-chain", "command buffers");
}

#[test]
fn a_wait_that_nothing_satisfies_is_a_hang() {
    let client = Client::open("gfx1100");
    assert_breaks(
        client.run(&wait_until_equal(client.buffer(&[0]).address, 1)),
        "endless-wait",
        "WAIT_REG_MEM",
    );
}

#[test]
fn no_damaged_command_buffer_crashes_the_simulator() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for round in 0..400 {
        let mut client = Client::open(CHIPS[round % CHIPS.len()]);
        // A release on GFX9's graphics ring would be refused in every round.
        if client.generation() > 9 && random.bool() {
            client = client.on(GFX);
        }
        client.inspector.set_watchdog(10_000);
        let (launch, spare) = (Launch::new(&client, "add"), client.buffer(&[0; 64]).address);
        let tail = [
            copy(launch.x.address, spare, 64),
            write_data(spare, 1),
            release(spare + 8, 1),
            wait_until_equal(spare + 8, 1),
        ];
        let mut words = [launch.job(), tail.concat()].concat();
        let index = random.usize(..words.len());
        words[index] =
            [words[index] ^ 1 << random.u32(..32), random.u32(..), 0, !0][random.usize(..4)];
        if let Err(violation) = client.run(&words) {
            assert_ne!(violation.rule, "simulator-bug", "round {round}");
            refused += 1;
        }
    }
    assert!(refused > 200, "{refused}");
}
