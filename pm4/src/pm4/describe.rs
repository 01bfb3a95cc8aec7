//! Says what one packet does, with AMD's names for its registers and fields.
//!
//! It knows the packets and registers of compute work. Others are shown by number.

use super::field::Field;
use super::packets::{self, coher, data, dma, event, gcr, release, wait};
use super::registers::{COMPUTE_DISPATCH_INITIATOR, REGISTERS};
use crate::chip::Generation;

/// A packet's name, and one line for each thing that it sets or does.
pub(super) struct Description {
    pub name: String,
    pub details: Vec<String>,
}

/// Fails if the body's length is impossible for the opcode.
pub(super) fn describe(
    opcode: u32,
    body: &[u32],
    generation: Generation,
) -> Result<Description, String> {
    let name = packets::OPCODES.iter().find(|(_, code)| *code == opcode);
    let name = name.map_or_else(
        || format!("OPCODE_{opcode:#04x}"),
        |(name, _)| (*name).to_owned(),
    );
    let fields = |word, fields| fields_of(word, fields, generation);
    let details = match (opcode, body) {
        (packets::SET_SH_REG | packets::SET_SH_REG_INDEX, [offset, values @ ..])
            if !values.is_empty() =>
        {
            registers(packets::SH_REG_BASE, *offset, values, generation)
        }
        (packets::SET_UCONFIG_REG | packets::SET_UCONFIG_REG_INDEX, [offset, values @ ..])
            if !values.is_empty() =>
        {
            registers(packets::UCONFIG_REG_BASE, *offset, values, generation)
        }
        (packets::SET_CONTEXT_REG, [offset, values @ ..]) if !values.is_empty() => {
            registers(packets::CONTEXT_REG_BASE, *offset, values, generation)
        }
        (packets::DISPATCH_DIRECT, &[x, y, z, initiator]) => {
            vec![
                format!("groups {x} x {y} x {z}"),
                register(COMPUTE_DISPATCH_INITIATOR.address, initiator, generation),
            ]
        }
        (packets::EVENT_WRITE, &[word]) => vec![event_of(word)],
        (packets::EVENT_WRITE, &[word, low, high]) => {
            vec![format!("{} to {}", event_of(word), address(low, high))]
        }
        (packets::ACQUIRE_MEM, &[control, _, _, _, _, _]) if generation == Generation::Gfx9 => {
            vec![format!(
                "CP_COHER_CNTL = {}",
                fields(control, coher::FIELDS)
            )]
        }
        (packets::ACQUIRE_MEM, &[_, _, _, _, _, _, control]) if generation > Generation::Gfx9 => {
            vec![format!("GCR_CNTL = {}", fields(control, gcr::FIELDS))]
        }
        (packets::RELEASE_MEM, &[word, select, low, high, value_low, value_high, _]) => vec![
            event_of(word),
            format!(
                "select {}",
                fields(select, &[release::INT_SEL, release::DATA_SEL])
            ),
            format!(
                "value {} to {}",
                address(value_low, value_high),
                address(low, high)
            ),
        ],
        (packets::WRITE_DATA, &[control, low, high, ref values @ ..]) if !values.is_empty() => {
            vec![
                format!("control {}", fields(control, data::FIELDS)),
                format!("{values:x?} to {}", address(low, high)),
            ]
        }
        (packets::COPY_DATA, &[control, from_low, from_high, to_low, to_high]) => vec![
            format!("control {}", fields(control, data::FIELDS)),
            format!(
                "from {} to {}",
                address(from_low, from_high),
                address(to_low, to_high)
            ),
        ],
        (packets::WAIT_REG_MEM, &[control, low, high, reference, mask, _]) => vec![
            format!(
                "control {}",
                fields(control, &[wait::FUNCTION, wait::MEM_SPACE])
            ),
            format!("{} & {mask:#x} against {reference:#x}", address(low, high)),
        ],
        (packets::DMA_DATA, &[control, from_low, from_high, to_low, to_high, command]) => vec![
            format!(
                "control {}",
                fields(control, &[dma::DST_SEL, dma::SRC_SEL, dma::CP_SYNC])
            ),
            format!(
                "{} bytes from {} to {}",
                dma::BYTE_COUNT.decode(command),
                address(from_low, from_high),
                address(to_low, to_high)
            ),
        ],
        (packets::INDIRECT_BUFFER, &[low, high, control]) => {
            vec![format!(
                "{}, control {}",
                address(low, high),
                fields(control, packets::IB_CONTROL)
            )]
        }
        (
            packets::SET_SH_REG
            | packets::SET_SH_REG_INDEX
            | packets::SET_UCONFIG_REG
            | packets::SET_UCONFIG_REG_INDEX
            | packets::SET_CONTEXT_REG
            | packets::DISPATCH_DIRECT
            | packets::EVENT_WRITE
            | packets::ACQUIRE_MEM
            | packets::RELEASE_MEM
            | packets::WRITE_DATA
            | packets::COPY_DATA
            | packets::WAIT_REG_MEM
            | packets::DMA_DATA
            | packets::INDIRECT_BUFFER,
            _,
        ) => {
            return Err(format!(
                "{name} cannot have a body of {} dwords on {generation}",
                body.len()
            ));
        }
        _ => Vec::new(),
    };
    Ok(Description { name, details })
}

fn registers(base: u32, offset: u32, values: &[u32], generation: Generation) -> Vec<String> {
    let first = base + 4 * packets::REG_OFFSET.decode(offset);
    values
        .iter()
        .zip((first..).step_by(4))
        .map(|(&value, address)| register(address, value, generation))
        .collect()
}

fn register(address: u32, value: u32, generation: Generation) -> String {
    match REGISTERS
        .iter()
        .find(|register| register.address == address && register.span.contains(generation))
    {
        Some(register) => format!(
            "{} = {}",
            register.name,
            fields_of(value, register.fields, generation)
        ),
        None => format!("register {address:#x} = {value:#x}"),
    }
}

/// The word, then its fields that are not zero, then any bits that no field accounts for.
fn fields_of(word: u32, fields: &[Field], generation: Generation) -> String {
    let mut parts = vec![format!("{word:#x}")];
    let mut unnamed = word;
    for field in fields
        .iter()
        .filter(|field| field.span.contains(generation))
    {
        unnamed &= !field.mask();
        match field.decode(word) {
            0 => {}
            1 if field.max() == 1 => parts.push(field.name.to_owned()),
            value => parts.push(format!("{}={value}", field.name)),
        }
    }
    if unnamed != 0 && !fields.is_empty() {
        parts.push(format!("other={unnamed:#x}"));
    }
    parts.join(" ")
}

fn event_of(word: u32) -> String {
    let event_type = event::EVENT_TYPE.decode(word);
    let name = event::NAMES.iter().find(|(_, code)| *code == event_type);
    let name = name.map_or_else(
        || format!("EVENT_{event_type:#04x}"),
        |(name, _)| (*name).to_owned(),
    );
    format!("{name} EVENT_INDEX={}", event::EVENT_INDEX.decode(word))
}

fn address(low: u32, high: u32) -> String {
    format!("{:#x}", u64::from(high) << 32 | u64::from(low))
}
