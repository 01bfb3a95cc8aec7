//! Compares the tables with Mesa's register data, and the decoder with packets that Mesa sent.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::field::Field;
use super::packets::{coher, data, dma, event, gcr};
use super::{decode, packets, registers};
use crate::chip::Generation::{self, *};

const FILES: [(&str, Generation); 6] = [
    ("gfx9", Gfx9),
    ("gfx10", Gfx10_1),
    ("gfx103", Gfx10_3),
    ("gfx11", Gfx11),
    ("gfx115", Gfx11),
    ("gfx12", Gfx12),
];

fn reference(folder: &str) -> Option<PathBuf> {
    let root = std::env::var_os("GPUDERBY_REFERENCE_DATA");
    if root.is_none() {
        eprintln!("skipped: GPUDERBY_REFERENCE_DATA is not set");
    }
    Some(PathBuf::from(root?).join(folder))
}

fn load(file: &str) -> Option<Value> {
    let text = fs::read(reference("registers")?.join(format!("{file}.json"))).unwrap();
    Some(serde_json::from_slice(&text).unwrap())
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
fn registers_and_their_fields_are_mesas() {
    for (file, generation) in FILES {
        let Some(database) = load(file) else { return };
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
fn packet_fields_and_events_are_mesas() {
    let Some((packet_data, gfx9)) = load("pkt3").zip(load("gfx9")) else {
        return;
    };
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

#[test]
fn every_captured_packet_and_compute_register_is_named_as_in_the_capture() {
    let Some(folder) = reference("captures") else {
        return;
    };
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
