//! The packets that move data and read the clock.

use super::client::*;
use super::commands::*;
use super::launch::{LEN, Launch, inputs, sums};

#[test]
fn dma_feeds_a_dispatch_and_takes_its_result_on_every_chip() {
    for chip in CHIPS {
        let client = Client::open(chip);
        let (launch, staging) = (Launch::new(&client, "add"), client.buffer(&inputs()));
        launch.x.write(0, &[0; LEN]);
        let bytes = 4 * LEN as u32;
        let upload = copy(staging.address, launch.x.address, bytes);
        let download = copy(launch.y.address, staging.address, bytes);
        client
            .run(&[upload, launch.job(), barrier(&client, ALL_CACHES), download].concat())
            .unwrap();
        assert_eq!(staging.read(LEN), sums(1), "{chip}");
    }
}

#[test]
fn dma_copies_any_bytes_and_fills_dwords() {
    let client = Client::open("gfx1030");
    let (from, to) = (client.buffer(&[0x4433_2211]), client.buffer(&[0; 3]));
    let mut fill = copy(0xffff_ffff, to.address, 8);
    fill[1] = 0xc030_0000;
    client
        .run(&[fill, copy(from.address + 1, to.address + 3, 2)].concat())
        .unwrap();
    assert_eq!(to.read(3), [0x22ff_ffff, 0xffff_ff33, 0]);
}

#[test]
fn dma_runs_beside_later_packets_until_it_is_waited_for() {
    let unsynced = |ring, then_dispatch: bool| {
        let client = Client::open("gfx1030").on(ring);
        let launch = Launch::new(&client, "add");
        let mut words = copy(client.buffer(&inputs()).address, launch.x.address, 64);
        words[1] &= !(1 << 31);
        words.extend(if then_dispatch {
            launch.job()
        } else {
            Vec::new()
        });
        client.run(&words)
    };
    assert_breaks(unsynced(GFX, true), "unfinished-write", "earlier DMA");
    assert_breaks(unsynced(GFX, false), "unfinished-dma", "CP_SYNC");
    // A compute ring always waits.
    unsynced(COMPUTE, true).unwrap();
    unsynced(COMPUTE, false).unwrap();
}

#[test]
fn one_dma_is_limited_from_gfx11_on() {
    let run = |chip, bytes| {
        let client = Client::open(chip);
        client.run(&copy(
            client.buffer(&[1; 8192]).address,
            client.buffer(&[0; 8192]).address,
            bytes,
        ))
    };
    run("gfx1030", 32_768).unwrap();
    run("gfx1100", 32_736).unwrap();
    assert_breaks(run("gfx1100", 32_768), "dma-size", "DMA_DATA");
}

#[test]
fn timestamps_lie_between_two_readings_of_the_kernels_clock() {
    let client = Client::open("gfx900");
    let stamps = client.buffer(&[0; 4]);
    let [low, high] = halves(stamps.address);
    let mut at_end = release(stamps.address + 8, 0);
    at_end[2] = 0x6300_0000;
    let now = || {
        client
            .info(0x05, [0; 2])
            .map(|[low, high]| pair(low, high))
            .unwrap()
    };
    let before = now();
    client
        .run(
            &[
                vec![0xc004_4000, 0x11_0509, 0, 0, low, high],
                Launch::new(&client, "add").job(),
                at_end,
            ]
            .concat(),
        )
        .unwrap();
    let words = stamps.read(4);
    assert!(
        [
            before,
            pair(words[0], words[1]),
            pair(words[2], words[3]),
            now()
        ]
        .is_sorted_by(|a, b| a < b)
    );
}

#[test]
fn an_indirect_dispatch_reads_its_size_from_memory() {
    for (chip, ring) in CHIPS
        .into_iter()
        .flat_map(|chip| [(chip, COMPUTE), (chip, GFX)])
    {
        let client = Client::open(chip).on(ring);
        let launch = Launch::new(&client, "add");
        let [low, high] = halves(client.buffer(&[0, 1, 1, 1]).address);
        let dispatch = match ring {
            COMPUTE => vec![0xc002_1602, low + 4, high, launch.initiator],
            _ => vec![0xc002_1102, 1, low, high, 0xc001_1602, 4, launch.initiator],
        };
        client
            .run(&[opening(&client), launch.register_packets(), dispatch].concat())
            .unwrap();
        assert_eq!(launch.y.read(LEN), [&sums(1)[..64], &[0; 64]].concat());
    }
}

#[test]
fn registers_can_be_set_from_memory() {
    for ring in [COMPUTE, GFX] {
        let client = Client::open("gfx1030").on(ring);
        let launch = Launch::new(&client, "add");
        let (register, pointer) = (launch.kernarg_register, halves(launch.kernargs.address));
        let [low, high] = halves(client.buffer(&pointer).address);
        for packet in [
            vec![0xc004_4000, 0x11_0001, low, high, 0x2c00 + register, 0],
            vec![0xc003_6300, low, high, register, 2],
            vec![0xc004_3700, 0, 0x2c00 + register, 0, pointer[0], pointer[1]],
        ] {
            launch.y.write(0, &[0; LEN]);
            let before = [opening(&client), launch.register_packets()].concat();
            let spoil = vec![0xc002_7600, register, 0, 0];
            let words = [before, spoil, packet, launch.dispatch_packet()].concat();
            client.run(&words).unwrap();
            assert_eq!(launch.y.read(LEN), sums(1));
        }
    }
}

#[test]
fn a_value_in_memory_decides_whether_a_packet_runs() {
    for value in [0, 5] {
        let client = Client::open("gfx1100").on(GFX);
        let target = client.buffer(&[0; 5]);
        let [low, high] = halves(client.buffer(&[value]).address);
        let write = |index: u64, predicate| {
            let mut words = write_data(target.address + 4 * index, 1);
            words[0] |= predicate;
            words
        };
        let words = [
            vec![0xc003_2200, low, high, 0, 5],
            write(0, 0),
            vec![0xc002_2000, 0x4_0100, low, high],
            write(1, 1),
            write(2, 0),
            vec![0xc002_2000, 0x4_0000, low, high],
            write(3, 1),
            vec![0xc002_2000, 0, 0, 0],
            write(4, 1),
        ];
        client.run(&words.concat()).unwrap();
        let is_set = u32::from(value != 0);
        assert_eq!(target.read(5), [is_set, is_set, 1, 1 - is_set, 1]);
    }
}
