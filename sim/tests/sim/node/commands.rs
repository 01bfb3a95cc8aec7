//! Packets, written out as literal words.

use super::client::{Client, GFX, halves};

/// `EVENT_WRITE` of `CS_PARTIAL_FLUSH`.
pub const WAIT_FOR_SHADERS: [u32; 2] = [0xc000_4600, 0x407];

/// The bits of `ACQUIRE_MEM` on GFX9, and from GFX10 on.
pub type CacheBits = [u32; 2];
pub const ALL_CACHES: CacheBits = [0x28c4_0000, 0xc3b1];
pub const SCALAR_AND_VECTOR: CacheBits = [0x0840_0000, 0x380];
pub const VECTOR: CacheBits = [0x0040_0000, 0x300];

pub fn acquire(client: &Client, [gfx9, later]: CacheBits) -> Vec<u32> {
    match client.generation() {
        9 => vec![0xc005_5800, gfx9, !0, 0xff_ffff, 0, 0, 0xa],
        _ => vec![0xc006_5800, 0, !0, 0xff_ffff, 0, 0, 0xa, later],
    }
}

pub fn barrier(client: &Client, caches: CacheBits) -> Vec<u32> {
    [&WAIT_FOR_SHADERS[..], &acquire(client, caches)].concat()
}

pub fn set_register(offset: u32, value: u32) -> Vec<u32> {
    vec![0xc001_7600, offset, value]
}

pub fn write_data(address: u64, value: u32) -> Vec<u32> {
    let [low, high] = halves(address);
    vec![0xc003_3700, 0x10_0500, low, high, value]
}

/// A `RELEASE_MEM` at the bottom of the pipe that writes `value`.
pub fn release(address: u64, value: u32) -> Vec<u32> {
    let [low, high] = halves(address);
    vec![0xc006_4900, 0x528, 0x2300_0000, low, high, value, 0, 0]
}

pub fn wait_until_equal(address: u64, value: u32) -> Vec<u32> {
    let [low, high] = halves(address);
    vec![0xc005_3c00, 0x13, low, high, value, !0, 4]
}

/// A `DMA_DATA` through L2, with `CP_SYNC`.
pub fn copy(from: u64, to: u64, bytes: u32) -> Vec<u32> {
    let ([from_low, from_high], [to_low, to_high]) = (halves(from), halves(to));
    vec![
        0xc005_5000,
        0xe030_0000,
        from_low,
        from_high,
        to_low,
        to_high,
        bytes,
    ]
}

/// What every submission starts with.
pub fn opening(client: &Client) -> Vec<u32> {
    let context_control: &[u32] = if client.ring == GFX {
        &[0xc001_2800, 1 << 31, 1 << 31]
    } else {
        &[]
    };
    [context_control, &barrier(client, ALL_CACHES)].concat()
}
