//! The compute registers and their fields, under AMD's names (Mesa 25.0.7, `src/amd/registers/`).

use super::field::{Field, Span};
use crate::chip::Generation::{Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Register {
    pub name: &'static str,
    /// In bytes, as AMD's documents give it.
    pub address: u32,
    pub span: Span,
    pub fields: &'static [Field],
}

const ALL: Span = Span::ALL;
const RDNA: Span = Span::since(Gfx10_1);
const GFX12: Span = Span::since(Gfx12);

pub const COMPUTE_SHADER_EN: Field = Field::bit("COMPUTE_SHADER_EN", 0);
pub const FORCE_START_AT_000: Field = Field::bit("FORCE_START_AT_000", 2);
pub const ORDER_MODE: Field = Field::bit("ORDER_MODE", 6);
pub const CS_W32_EN: Field = Field::bit("CS_W32_EN", 15).only(RDNA);
const INITIATOR: &[Field] = &[
    COMPUTE_SHADER_EN,
    Field::bit("PARTIAL_TG_EN", 1),
    FORCE_START_AT_000,
    Field::bit("ORDERED_APPEND_ENBL", 3),
    Field::bit("USE_THREAD_DIMENSIONS", 5),
    ORDER_MODE,
    Field::bit("TUNNEL_ENABLE", 13).only(RDNA),
    CS_W32_EN,
];

pub const PRIV: Field = Field::bit("PRIV", 20);
const RSRC1: &[Field] = &[
    Field::new("VGPRS", 0, 5),
    Field::new("SGPRS", 6, 9),
    Field::new("PRIORITY", 10, 11),
    Field::new("FLOAT_MODE", 12, 19),
    PRIV,
    Field::bit("DX10_CLAMP", 21).only(Span::until(Gfx11)),
    Field::bit("WG_RR_EN", 21).only(GFX12),
    Field::bit("IEEE_MODE", 23).only(Span::until(Gfx11)),
    Field::bit("FP16_OVFL", 26),
    Field::bit("WGP_MODE", 29).only(RDNA),
    Field::bit("MEM_ORDERED", 30).only(RDNA),
    Field::bit("FWD_PROGRESS", 31).only(RDNA),
];

pub const SCRATCH_EN: Field = Field::bit("SCRATCH_EN", 0);
pub const USER_SGPR: Field = Field::new("USER_SGPR", 1, 5);
pub const TRAP_PRESENT: Field = Field::bit("TRAP_PRESENT", 6).only(Span::until(Gfx11));
pub const LDS_SIZE: Field = Field::new("LDS_SIZE", 15, 23);
const RSRC2: &[Field] = &[
    SCRATCH_EN,
    USER_SGPR,
    TRAP_PRESENT,
    Field::bit("DYNAMIC_VGPR", 6).only(GFX12),
    Field::bit("TGID_X_EN", 7),
    Field::bit("TGID_Y_EN", 8),
    Field::bit("TGID_Z_EN", 9),
    Field::bit("TG_SIZE_EN", 10),
    Field::new("TIDIG_COMP_CNT", 11, 12),
    LDS_SIZE,
    Field::new("EXCP_EN", 24, 30),
];

const RSRC3: &[Field] = &[
    Field::new("SHARED_VGPR_CNT", 0, 3),
    Field::new("INST_PREF_SIZE", 4, 9).only(Span::new(Gfx11, Gfx11)),
    Field::new("INST_PREF_SIZE", 4, 11).only(GFX12),
];

pub const WAVES_PER_SH: Field = Field::new("WAVES_PER_SH", 0, 9);
pub const SIMD_DEST_CNTL: Field = Field::bit("SIMD_DEST_CNTL", 22);
const RESOURCE_LIMITS: &[Field] = &[
    WAVES_PER_SH,
    Field::new("TG_PER_CU", 12, 15),
    SIMD_DEST_CNTL,
    Field::bit("FORCE_SIMD_DIST", 23),
    Field::new("CU_GROUP_COUNT", 24, 26),
];

pub const WAVES: Field = Field::new("WAVES", 0, 11);
pub const WAVESIZE: Field = Field::new("WAVESIZE", 12, 29).only(GFX12);
const TMPRING: &[Field] = &[
    WAVES,
    Field::new("WAVESIZE", 12, 24).only(Span::until(Gfx10_3)),
    Field::new("WAVESIZE", 12, 26).only(Span::new(Gfx11, Gfx11)),
    WAVESIZE,
];

macro_rules! registers {
    ($($name:ident = $address:literal, $span:expr $(, $fields:expr)?;)*) => {
        $(pub const $name: Register = Register {
            name: stringify!($name),
            address: $address,
            span: $span,
            fields: registers!(@fields $($fields)?),
        };)*
        pub const REGISTERS: &[Register] = &[$($name),*];
    };
    (@fields) => { &[] };
    (@fields $fields:expr) => { $fields };
}

registers! {
    COMPUTE_DISPATCH_INITIATOR = 0xB800, ALL, INITIATOR;
    COMPUTE_START_X = 0xB810, ALL;
    COMPUTE_START_Y = 0xB814, ALL;
    COMPUTE_START_Z = 0xB818, ALL;
    COMPUTE_NUM_THREAD_X = 0xB81C, ALL;
    COMPUTE_NUM_THREAD_Y = 0xB820, ALL;
    COMPUTE_NUM_THREAD_Z = 0xB824, ALL;
    COMPUTE_PIPELINESTAT_ENABLE = 0xB828, ALL;
    COMPUTE_PERFCOUNT_ENABLE = 0xB82C, ALL;
    COMPUTE_PGM_LO = 0xB830, ALL;
    COMPUTE_PGM_HI = 0xB834, ALL;
    COMPUTE_DISPATCH_PKT_ADDR_LO = 0xB838, ALL;
    COMPUTE_DISPATCH_PKT_ADDR_HI = 0xB83C, ALL;
    COMPUTE_DISPATCH_SCRATCH_BASE_LO = 0xB840, ALL;
    COMPUTE_DISPATCH_SCRATCH_BASE_HI = 0xB844, ALL;
    COMPUTE_PGM_RSRC1 = 0xB848, ALL, RSRC1;
    COMPUTE_PGM_RSRC2 = 0xB84C, ALL, RSRC2;
    COMPUTE_RESOURCE_LIMITS = 0xB854, ALL, RESOURCE_LIMITS;
    COMPUTE_STATIC_THREAD_MGMT_SE0 = 0xB858, ALL;
    COMPUTE_STATIC_THREAD_MGMT_SE1 = 0xB85C, ALL;
    COMPUTE_TMPRING_SIZE = 0xB860, ALL, TMPRING;
    COMPUTE_STATIC_THREAD_MGMT_SE2 = 0xB864, ALL;
    COMPUTE_STATIC_THREAD_MGMT_SE3 = 0xB868, ALL;
    COMPUTE_THREAD_TRACE_ENABLE = 0xB878, ALL;
    COMPUTE_STATIC_THREAD_MGMT_SE8 = 0xB88C, GFX12;
    COMPUTE_USER_ACCUM_0 = 0xB890, RDNA;
    COMPUTE_USER_ACCUM_1 = 0xB894, RDNA;
    COMPUTE_USER_ACCUM_2 = 0xB898, RDNA;
    COMPUTE_USER_ACCUM_3 = 0xB89C, RDNA;
    COMPUTE_PGM_RSRC3 = 0xB8A0, RDNA, RSRC3;
    COMPUTE_SHADER_CHKSUM = 0xB8A8, RDNA;
    COMPUTE_STATIC_THREAD_MGMT_SE4 = 0xB8AC, Span::since(Gfx11);
    COMPUTE_STATIC_THREAD_MGMT_SE5 = 0xB8B0, Span::since(Gfx11);
    COMPUTE_STATIC_THREAD_MGMT_SE6 = 0xB8B4, Span::since(Gfx11);
    COMPUTE_STATIC_THREAD_MGMT_SE7 = 0xB8B8, Span::since(Gfx11);
    COMPUTE_DISPATCH_INTERLEAVE = 0xB8BC, Span::since(Gfx11);
    COMPUTE_USER_DATA_0 = 0xB900, ALL;
    COMPUTE_USER_DATA_1 = 0xB904, ALL;
    COMPUTE_USER_DATA_2 = 0xB908, ALL;
    COMPUTE_USER_DATA_3 = 0xB90C, ALL;
    COMPUTE_USER_DATA_4 = 0xB910, ALL;
    COMPUTE_USER_DATA_5 = 0xB914, ALL;
    COMPUTE_USER_DATA_6 = 0xB918, ALL;
    COMPUTE_USER_DATA_7 = 0xB91C, ALL;
    COMPUTE_USER_DATA_8 = 0xB920, ALL;
    COMPUTE_USER_DATA_9 = 0xB924, ALL;
    COMPUTE_USER_DATA_10 = 0xB928, ALL;
    COMPUTE_USER_DATA_11 = 0xB92C, ALL;
    COMPUTE_USER_DATA_12 = 0xB930, ALL;
    COMPUTE_USER_DATA_13 = 0xB934, ALL;
    COMPUTE_USER_DATA_14 = 0xB938, ALL;
    COMPUTE_USER_DATA_15 = 0xB93C, ALL;
    COMPUTE_DISPATCH_TUNNEL = 0xB9F4, RDNA;
    CP_COHER_START_DELAY = 0x301EC, Span::new(Gfx9, Gfx10_3);
    TA_CS_BC_BASE_ADDR = 0x30E00, ALL;
    TA_CS_BC_BASE_ADDR_HI = 0x30E04, ALL;
}
