//! Compares the tables with Mesa's register data, our packets with AMD's tables, and the decoder with
//! packets that Mesa sent.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::field::Field;
use super::packets::{coher, data, dma, event, gcr, header};
use super::{
    Barrier, ComputeState, Pipeline, Ring, Stream, Target, UserData, decode, packets, registers,
};
use crate::chip::Generation::{self, *};
use crate::quirks::Quirks;

const FILES: [(&str, Generation); 6] = [
    ("gfx9", Gfx9),
    ("gfx10", Gfx10_1),
    ("gfx103", Gfx10_3),
    ("gfx11", Gfx11),
    ("gfx115", Gfx11),
    ("gfx12", Gfx12),
];

fn reference(folder: &str) -> PathBuf {
    let root = std::env::var_os("GPUDERBY_REFERENCE_DATA").expect("GPUDERBY_REFERENCE_DATA");
    PathBuf::from(root).join(folder)
}

fn load(file: &str) -> Value {
    let text = fs::read(reference("registers").join(format!("{file}.json"))).unwrap();
    serde_json::from_slice(&text).unwrap()
}

fn assert_fields(database: &Value, register_type: &str, fields: &[Field], generation: Generation) {
    for field in fields
        .iter()
        .filter(|field| field.span.contains(generation))
    {
        let known = database["register_types"][register_type]["fields"]
            .as_array()
            .unwrap();
        let found = known
            .iter()
            .find(|known| known["name"] == field.name)
            .map(|known| &known["bits"]);
        assert_eq!(
            found,
            Some(&json!([field.low, field.high])),
            "{register_type}.{} on {generation}",
            field.name
        );
    }
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn registers_and_their_fields_are_mesas() {
    for (file, generation) in FILES {
        let database = load(file);
        for register in registers::REGISTERS {
            // From GFX10 on, the first four masks have a second name.
            let alias = register
                .name
                .replace("STATIC_THREAD_MGMT", "DESTINATION_EN");
            let mappings = database["register_mappings"].as_array().unwrap();
            let found = mappings.iter().find(|known| {
                known["map"]["at"] == register.address
                    && (known["name"] == register.name || known["name"] == alias)
            });
            assert_eq!(
                found.is_some(),
                register.span.contains(generation),
                "{} in {file}",
                register.name
            );
            if let Some(found) = found {
                assert_fields(
                    &database,
                    found["type_ref"].as_str().unwrap_or_default(),
                    register.fields,
                    generation,
                );
            }
        }
    }
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn packet_fields_and_events_are_mesas() {
    let (packet_data, gfx9) = (load("pkt3"), load("gfx9"));
    assert_fields(&packet_data, "GCR_CNTL", gcr::FIELDS, Gfx11);
    assert_fields(&packet_data, "IB_CONTROL", packets::IB_CONTROL, Gfx11);
    assert_fields(
        &packet_data,
        "CONTROL_cik",
        &[data::DST_SEL, data::WR_CONFIRM],
        Gfx11,
    );
    assert_fields(
        &packet_data,
        "DMA_DATA_WORD0_gfx9",
        &[dma::DST_SEL, dma::SRC_SEL, dma::CP_SYNC],
        Gfx11,
    );
    assert_fields(&packet_data, "COMMAND_gfx9", &[dma::BYTE_COUNT], Gfx11);
    assert_fields(
        &packet_data,
        "RELEASE_MEM_OP",
        &[event::EVENT_TYPE, event::EVENT_INDEX],
        Gfx11,
    );
    // The engine bit is the packet's own, not the register's.
    let caches: Vec<_> = coher::FIELDS
        .iter()
        .copied()
        .filter(|field| field.name != coher::ENGINE_ME.name)
        .collect();
    assert_fields(&gfx9, "CP_COHER_CNTL", &caches, Gfx9);

    let events = gfx9["enums"]["VGT_EVENT_TYPE"]["entries"]
        .as_array()
        .unwrap();
    for (name, value) in event::NAMES {
        assert!(
            events.contains(&json!({"name": name, "value": value})),
            "{name}"
        );
    }
}

/// Every packet that this crate can send to a ring.
fn every_packet(generation: Generation, ring: Ring) -> Stream {
    const ADDRESS: u64 = 0x7F12_3456_7800;
    let mut target = Target {
        generation,
        ring,
        quirks: Quirks::default(),
        shader_engines: 6,
        compute_units_per_array: 8,
        work_page: ADDRESS,
    };
    let pipeline = Pipeline {
        scratch: None,
        entry: ADDRESS,
        resources: [0; 3],
        lds_bytes: 512,
        workgroup_size: [64, 1, 1],
        wave32: true,
    };
    let (mut stream, mut arguments) = (Stream::default(), UserData::default());
    arguments.push_address(ADDRESS);
    target.begin(&mut stream);
    target.reset_registers(&mut stream);
    stream.copy_clock(ADDRESS);
    ComputeState::default().dispatch(&mut stream, &target, &pipeline, &arguments, [9; 3]);
    target.barrier(&mut stream, Barrier::Light);
    target.quirks.partial_flush_returns_early = true;
    target.barrier(&mut stream, Barrier::Full);
    target.timestamp_at_end(&mut stream, ADDRESS);
    target.copy(&mut stream, ADDRESS, ADDRESS + 0x10_0000, 40_000);
    stream.nop();
    stream
}

/// The bits that one layout of a dword gives a meaning.
fn defined_bits(layout: &Value) -> u32 {
    let fields = layout.as_object().unwrap().iter();
    let mask = |(_, field): (_, &Value)| {
        let bits = field["bits"].as_str().unwrap();
        let (high, low) = bits.split_once(':').unwrap_or((bits, bits));
        Field::new("", low.parse().unwrap(), high.parse().unwrap()).mask()
    };
    (fields.filter(|(name, _)| !name.starts_with("reserved")))
        .map(mask)
        .fold(0, |all, mask| all | mask)
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn no_packet_sets_a_bit_that_amd_reserves_on_its_ring() {
    let folder = reference("packets");
    // The prefetch parser hands most of the graphics ring's packets on to the micro engine.
    let engines = [(Ring::Compute, &["mec"][..]), (Ring::Gfx, &["pfp", "meg"])];
    for (file, generation) in [("gfx11", Gfx11), ("gfx12", Gfx12)] {
        let text = fs::read(folder.join(format!("cp_pm4_table_data_{file}.json"))).unwrap();
        let tables: Value = serde_json::from_slice(&text).unwrap();
        for (ring, engines) in engines {
            let stream = every_packet(generation, ring);
            let mut rest = stream.words();
            while let Some((&first, after)) = rest.split_first() {
                let body;
                (body, rest) = after.split_at(header::COUNT.decode(first) as usize + 1);
                let opcode = header::OPCODE.decode(first);
                let (name, _) = packets::OPCODES.iter().find(|it| it.1 == opcode).unwrap();
                let what = format!("{name} {body:x?} on the {ring} ring of {file}");
                let words = (engines.iter())
                    .find_map(|engine| tables["pm4_packets"][engine][name]["word"].as_object())
                    .expect(&what);
                for (number, word) in (2..).zip(body) {
                    // The last dword of a packet of any length stands for all that follow.
                    let layouts = words[&words.len().min(number).to_string()].as_object();
                    let fits = |layout| word & !defined_bits(layout) == 0;
                    assert!(
                        layouts.unwrap().values().any(fits),
                        "dword {number} of {what}"
                    );
                }
            }
        }
    }
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn every_captured_packet_and_compute_register_is_named_as_in_the_capture() {
    let folder = reference("captures");
    let packets = |text: &str| -> Vec<(String, String)> {
        let lines = text.lines().filter(|line| !line.starts_with(['#', ' ']));
        let name = |remark: &str| remark.split([' ', '(']).next().unwrap().to_owned();
        lines
            .filter_map(|line| line.split_once("  ; "))
            .map(|(words, remark)| (words.to_owned(), name(remark)))
            .collect()
    };
    let mut registers_seen = 0;
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let capture = fs::read_to_string(&path).unwrap();
        let decoded = decode(capture.as_bytes(), None)
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        assert_eq!(packets(&decoded), packets(&capture), "{}", path.display());
        for write in capture
            .split_whitespace()
            .filter(|word| word.starts_with("COMPUTE_"))
        {
            let expected = write
                .replace("DESTINATION_EN", "STATIC_THREAD_MGMT")
                .replace('=', " = ");
            assert!(
                decoded.contains(&expected),
                "{expected} in {}",
                path.display()
            );
            registers_seen += 1;
        }
    }
    assert!(registers_seen > 0);
}
