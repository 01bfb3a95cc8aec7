//! Mistakes in loading a kernel and in the registers that launch it. Each test runs the right launch first.

use super::client::*;
use super::commands::{opening, set_register};
use super::launch::*;

#[test]
fn a_correct_launch_runs_on_both_rings_of_every_chip() {
    for (chip, ring) in CHIPS
        .into_iter()
        .flat_map(|chip| [(chip, COMPUTE), (chip, GFX)])
    {
        let client = Client::open(chip).on(ring);
        let launch = Launch::new(&client, "add");
        launch.assert_adds();
        let (state, counters) = (
            client.inspector.last_dispatch().unwrap(),
            client.inspector.counters(),
        );
        assert_eq!(
            (state.groups, state.registers()["COMPUTE_PGM_RSRC2"]),
            ([2, 1, 1], launch.registers[&RSRC2])
        );
        assert_eq!(
            (
                counters.calls("CS"),
                counters.dispatches,
                counters.shader.bytes_stored
            ),
            (1, 1, 4 * LEN as u64)
        );
    }
}

#[test]
fn a_program_address_at_an_invented_offset_is_missed() {
    let client = Client::open("gfx1036");
    let mut launch = Launch::new(&client, "add");
    launch.assert_adds();
    let address = launch.registers.remove(&PGM_LO).unwrap();
    launch.registers.insert(0x204, address);
    assert_breaks(launch.run(), "unwritten-register", "COMPUTE_PGM_LO");
}

#[test]
fn every_register_of_a_launch_must_be_set_again_in_each_submission() {
    let client = Client::open("gfx1100");
    // This chip has no engines 6 and 7.
    let needed =
        |offset: &u32| *offset < USER_DATA && ![0x22d, 0x22e].contains(offset) || *offset == 0x27d;
    for offset in Launch::new(&client, "add")
        .registers
        .into_keys()
        .filter(needed)
    {
        let client = Client::open("gfx1100");
        let mut launch = Launch::new(&client, "add");
        // Without TUNNEL_ENABLE, the last of them is not needed.
        launch.initiator |= 1 << 13;
        launch.assert_adds();
        launch.registers.remove(&offset);
        assert_breaks(launch.run(), "unwritten-register", "DISPATCH_DIRECT");
    }
}

#[test]
fn code_for_another_generation_is_refused() {
    // Both chips report family 143 and IP version 10.0.
    let client = Client::open("gfx1010");
    Launch::new(&client, "add").assert_adds();
    assert_breaks(
        Launch::of(&client, Image::new("gfx1030", "add")).run(),
        "wrong-target",
        "gfx1010",
    );

    let client = Client::open("gfx1100");
    assert_breaks(
        Launch::of(&client, Image::new("gfx1030", "add"))
            .bare()
            .run(),
        "unknown-instruction",
        "DISPATCH_DIRECT",
    );
}

#[test]
fn byte_swapped_code_is_refused() {
    let client = Client::open("gfx1036");
    let launch = Launch::new(&client, "add");
    launch.assert_adds();
    let swapped: Vec<_> = launch
        .code_words()
        .iter()
        .map(|word| word.swap_bytes())
        .collect();
    launch.code.write(launch.image.code.start, &swapped);
    assert_breaks(launch.run(), "unknown-instruction", "DISPATCH_DIRECT");
}

#[test]
fn a_file_offset_is_no_entry_point() {
    let client = Client::open("gfx1100");
    let mut launch = Launch::new(&client, "add");
    launch.assert_adds();
    launch.enter_at(launch.code.address + launch.image.file_offset);
    assert_breaks(launch.run(), "entry-point", "DISPATCH_DIRECT");
}

#[test]
fn an_address_used_as_a_file_offset_finds_no_code() {
    let client = Client::open("gfx1100");
    let launch = Launch::new(&client, "add");
    launch.assert_adds();
    let mut file = vec![0_u32; launch.image.words.len()];
    let bytes = code_object("gfx1100");
    let text_end = launch.image.file_offset as usize + 4 * launch.image.code.len();
    bytemuck::cast_slice_mut(&mut file)[..text_end].copy_from_slice(&bytes[..text_end]);
    launch.code.write(0, &file);
    assert_breaks(launch.run(), "unknown-instruction", "DISPATCH_DIRECT");
}

#[test]
fn lds_must_be_sized_by_the_client() {
    // Left 0, at the wrong shift, and above the limit; then left 0 with no descriptor to compare with.
    for (field, bare, rule) in [
        (0, false, "lds-size"),
        (1 << 14, false, "lds-size"),
        (129 << 15, false, "lds-size"),
        (0, true, "lds-bounds"),
    ] {
        let client = Client::open("gfx1030");
        let mut launch = Launch::new(&client, "reverse");
        launch.run().unwrap();
        assert_eq!(launch.y.read(1), [sums(1)[63]]);
        *launch.register(RSRC2) = launch.registers[&RSRC2] & !(0x1ff << 15) | field;
        assert_breaks(if bare { launch.bare() } else { launch }.run(), rule, "LDS");
    }
}

#[test]
fn the_wave_size_must_be_the_kernels() {
    for (chip, mention) in [("gfx900", "GFX9"), ("gfx1100", "compiled for 32 lanes")] {
        let client = Client::open(chip);
        let mut launch = Launch::new(&client, "add");
        launch.assert_adds();
        launch.initiator ^= WAVE32;
        assert_breaks(launch.run(), "wave-size", mention);
    }
}

#[test]
fn an_initiator_must_enable_the_shader_and_set_no_reserved_bit() {
    for (flipped, mention) in [(1, "COMPUTE_SHADER_EN"), (1 << 30, "reserved")] {
        let client = Client::open("gfx1100");
        let mut launch = Launch::new(&client, "add");
        launch.assert_adds();
        launch.initiator ^= flipped;
        assert_breaks(launch.run(), "dispatch-initiator", mention);
    }
}

#[test]
fn a_kernarg_pointer_always_put_first_fails_before_gfx11() {
    for chip in CHIPS {
        let client = Client::open(chip);
        let mut launch = Launch::new(&client, "add");
        launch.assert_adds();
        launch
            .registers
            .retain(|&offset, _| !(USER_DATA..USER_DATA + 16).contains(&offset));
        launch
            .registers
            .extend((USER_DATA..).zip(halves(launch.kernargs.address)));
        match client.generation() {
            11.. => launch.assert_adds(),
            _ => assert_breaks(launch.run(), "undefined-value", "s_load"),
        }
    }
}

#[test]
fn a_recomputed_user_sgpr_count_is_refused() {
    for (bare, rule, mention) in [
        (false, "user-sgpr-count", "gives 2"),
        (true, "undefined-value", "DISPATCH_DIRECT"),
    ] {
        let client = Client::open("gfx1100");
        let mut launch = Launch::new(&client, "add");
        launch.assert_adds();
        *launch.register(RSRC2) = launch.registers[&RSRC2] & !(0x1f << 1) | 2 << 1;
        assert_breaks(
            if bare { launch.bare() } else { launch }.run(),
            rule,
            mention,
        );
    }
}

#[test]
fn unfilled_hidden_arguments_are_refused() {
    for (first, mention) in [
        (6, "hidden_block_count_x is 0"),
        (9, "hidden_group_size_x is 0"),
    ] {
        let client = Client::open("gfx1100");
        let launch = Launch::new(&client, "add_any_size");
        launch.assert_adds();
        launch.kernargs.write(first, &[0; 2]);
        assert_breaks(launch.run(), "hidden-argument", mention);
    }
}

#[test]
fn guessed_gfx12_offsets_are_refused() {
    // TMPRING_SIZE at 0x216, and the masks at 0x230.
    for (offset, value, rule, mention) in [
        (0x216, 0, "engine-masked-off", "engine 0"),
        (0x230, !0, "unknown-register", "0x230"),
    ] {
        let client = Client::open("gfx1201");
        let mut launch = Launch::new(&client, "add");
        launch.assert_adds();
        launch.registers.insert(offset, value);
        assert_breaks(launch.run(), rule, mention);
    }
}

#[test]
fn registers_of_later_generations_are_refused() {
    for (chip, offset) in [
        ("gfx900", 0x224),
        ("gfx900", 0x228),
        ("gfx1030", 0x22b),
        ("gfx1100", 0x223),
    ] {
        assert_breaks(
            Client::open(chip).run(&set_register(offset, 0)),
            "unknown-register",
            "SET_SH_REG",
        );
    }
}

#[test]
fn four_masks_in_one_run_spill_into_the_scratch_size() {
    let client = Client::open("gfx1030");
    let mut launch = Launch::new(&client, "add");
    launch.assert_adds();
    launch
        .registers
        .retain(|offset, _| !(0x216..=0x21a).contains(offset));
    let words = [
        opening(&client),
        vec![0xc004_7600, 0x216, !0, !0, !0, !0],
        launch.packets(),
    ]
    .concat();
    assert_breaks(client.run(&words), "reserved-bits", "COMPUTE_TMPRING_SIZE");
}

#[test]
fn a_buffer_must_be_resident() {
    let client = Client::open("gfx1100");
    let (launch, y) = (
        Launch::new(&client, "add"),
        client.buffer_with(4096, GTT, 0, RWX),
    );
    launch.bind(launch.x.address, y.address);
    let entry = [y.handle, 0];
    let [low, high] = halves(entry.as_ptr() as u64);
    client
        .submit_chunks(&[
            client.ib(&launch.job()).1,
            (6, vec![!0, !0, 1, 8, low, high]),
        ])
        .unwrap();
    client.finish().unwrap();
    assert_eq!(y.read(LEN), sums(1));
    assert_breaks(launch.run(), "not-resident", "global_store");
}

#[test]
fn a_mapping_must_allow_the_access() {
    for (missing, mention) in [
        (READ, "read of"),
        (WRITE, "write to"),
        (EXECUTE, "fetch from"),
    ] {
        let client = Client::open("gfx1100");
        let mut launch = Launch::new(&client, "add");
        launch.assert_adds();
        let limited = client.buffer_with(4096, GTT, ALWAYS_VALID, RWX & !missing);
        limited.write(0, &launch.code_words());
        match missing {
            READ => launch.bind(limited.address, launch.y.address),
            WRITE => launch.bind(launch.x.address, limited.address),
            _ => launch.enter_at(limited.address),
        }
        assert_breaks(launch.run(), "page-permission", mention);
    }
}

#[test]
fn code_needs_mapped_bytes_after_it() {
    for chip in ["gfx1010", "gfx1100", "gfx1201"] {
        let client = Client::open(chip);
        let mut launch = Launch::new(&client, "add");
        let (page, code) = (client.buffer(&[0; 1024]), launch.code_words());
        page.write(0, &code);
        launch.enter_at(page.address);
        launch.assert_adds();
        let last = 1024 - code.len().next_multiple_of(64);
        page.write(last, &code);
        launch.enter_at(page.address + 4 * last as u64);
        assert_breaks(launch.run(), "instruction-prefetch", "not mapped");
    }
}

#[test]
fn a_kernel_that_uses_scratch_needs_a_ring_of_it() {
    // 33 units of 256 bytes hold a wave of the kernel, and the chip has six engines.
    let (ring, bytes) = (2 | 33 << 12, 2 * 33 * 256 * 6);
    for (spoiled, rule) in [
        (None, "unwritten-register"),
        (Some(0), "scratch-ring"),
        (Some(ring + 100), "scratch-ring"),
    ] {
        let client = Client::open("gfx1100");
        let (mut launch, scratch) = (
            Launch::new(&client, "spill"),
            client.buffer_with(bytes, VRAM, ALWAYS_VALID, RWX),
        );
        launch.registers.extend([
            (TMPRING_SIZE, ring),
            (0x210, (scratch.address >> 8) as u32),
            (0x211, 0),
        ]);
        launch.assert_adds();
        launch.registers.remove(&TMPRING_SIZE);
        launch
            .registers
            .extend(spoiled.map(|value| (TMPRING_SIZE, value)));
        assert_breaks(launch.run(), rule, "COMPUTE_TMPRING_SIZE");
    }
}

#[test]
fn a_store_past_the_requested_size_is_caught_inside_the_page() {
    let client = Client::open("gfx1100");
    let launch = Launch::new(&client, "add");
    launch.assert_adds();
    launch.bind(launch.x.address, client.buffer(&[0; LEN - 1]).address);
    assert_breaks(launch.run(), "out-of-bounds", "508 bytes");
}

#[test]
fn a_store_to_no_mapping_is_a_page_fault_that_the_kernel_reports() {
    let client = Client::open("gfx1030");
    let launch = Launch::new(&client, "add");
    launch.assert_adds();
    assert_eq!(client.info(0x23, [0; 2]), Ok([0; 4]));
    launch.bind(launch.x.address, 0x7000_1234);
    assert_breaks(launch.run(), "unmapped-address", "global_store");
    assert_eq!(client.info(0x23, [0; 2]), Ok([0x7000_1234, 0]));
}
