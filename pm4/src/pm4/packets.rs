//! Opcodes, events and the fields of packets (Mesa 25.0.7, `sid.h` and `registers/pkt3.json`).

use super::field::Field;

/// The first dword of a packet.
pub mod header {
    use super::Field;

    pub const SHADER_TYPE: Field = Field::bit("SHADER_TYPE", 1);
    pub const OPCODE: Field = Field::new("OPCODE", 8, 15);
    /// The length of the body, less one. Its largest value stands for no body.
    pub const COUNT: Field = Field::new("COUNT", 16, 29);
    pub const TYPE: Field = Field::new("TYPE", 30, 31);
}

macro_rules! opcodes {
    ($($name:ident = $code:literal,)*) => {
        $(pub const $name: u32 = $code;)*
        pub const OPCODES: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

opcodes! {
    NOP = 0x10,
    SET_BASE = 0x11,
    CLEAR_STATE = 0x12,
    DISPATCH_DIRECT = 0x15,
    DISPATCH_INDIRECT = 0x16,
    ATOMIC_MEM = 0x1E,
    COND_EXEC = 0x22,
    CONTEXT_CONTROL = 0x28,
    WRITE_DATA = 0x37,
    WAIT_REG_MEM = 0x3C,
    INDIRECT_BUFFER = 0x3F,
    COPY_DATA = 0x40,
    PFP_SYNC_ME = 0x42,
    EVENT_WRITE = 0x46,
    RELEASE_MEM = 0x49,
    DMA_DATA = 0x50,
    ACQUIRE_MEM = 0x58,
    SET_CONTEXT_REG = 0x69,
    SET_SH_REG = 0x76,
    SET_UCONFIG_REG = 0x79,
    SET_UCONFIG_REG_INDEX = 0x7A,
    SET_SH_REG_INDEX = 0x9B,
    SET_CONTEXT_REG_PAIRS = 0xB8,
    SET_CONTEXT_REG_PAIRS_PACKED = 0xB9,
    SET_SH_REG_PAIRS = 0xBA,
    SET_SH_REG_PAIRS_PACKED = 0xBB,
}

/// A `SET_*_REG` packet names its first register in dwords from one of these byte addresses.
pub const SH_REG_BASE: u32 = 0xB000;
pub const CONTEXT_REG_BASE: u32 = 0x28000;
pub const UCONFIG_REG_BASE: u32 = 0x30000;
pub const REG_OFFSET: Field = Field::new("REG_OFFSET", 0, 15);
/// Beside the offset in `SET_SH_REG_INDEX`.
pub const REG_INDEX: Field = Field::new("INDEX", 28, 31);
pub const INTERLEAVE_SHADOW: u32 = 2;

/// The last dword of `INDIRECT_BUFFER`.
pub const IB_CONTROL: &[Field] = &[IB_SIZE, Field::bit("CHAIN", 20), IB_VALID];
pub const IB_SIZE: Field = Field::new("IB_SIZE", 0, 19);
pub const IB_VALID: Field = Field::bit("VALID", 23);

/// The first dword of `EVENT_WRITE` and `RELEASE_MEM`.
pub mod event {
    use super::Field;

    pub const EVENT_TYPE: Field = Field::new("EVENT_TYPE", 0, 5);
    pub const EVENT_INDEX: Field = Field::new("EVENT_INDEX", 8, 11);

    /// A type, with the index that says how the command processor handles it.
    pub type Event = (u32, u32);
    pub const CS_PARTIAL_FLUSH: Event = (0x07, 4);
    pub const CACHE_FLUSH_AND_INV_TS_EVENT: Event = (0x14, 5);
    pub const ZPASS_DONE: Event = (0x15, 1);
    pub const BOTTOM_OF_PIPE_TS: Event = (0x28, 5);

    pub const NAMES: &[(&str, u32)] = &[
        ("CS_PARTIAL_FLUSH", CS_PARTIAL_FLUSH.0),
        ("BREAK_BATCH", 0x0E),
        ("VS_PARTIAL_FLUSH", 0x0F),
        ("PS_PARTIAL_FLUSH", 0x10),
        (
            "CACHE_FLUSH_AND_INV_TS_EVENT",
            CACHE_FLUSH_AND_INV_TS_EVENT.0,
        ),
        ("ZPASS_DONE", ZPASS_DONE.0),
        ("PIPELINESTAT_START", 0x19),
        ("PIPELINESTAT_STOP", 0x1A),
        ("VGT_FLUSH", 0x24),
        ("BOTTOM_OF_PIPE_TS", BOTTOM_OF_PIPE_TS.0),
        ("CS_DONE", 0x2F),
    ];
}

/// `RELEASE_MEM`: the cache actions beside its event (Linux 6.12, `soc15d.h` and `nvd.h`), then its second dword.
pub mod release {
    use super::Field;

    pub const TC_WB_ACTION_EN: Field = Field::bit("TC_WB_ACTION_EN", 15);
    pub const TCL1_ACTION_EN: Field = Field::bit("TCL1_ACTION_EN", 16);
    pub const TC_ACTION_EN: Field = Field::bit("TC_ACTION_EN", 17);
    pub const TC_MD_ACTION_EN: Field = Field::bit("TC_MD_ACTION_EN", 21);
    pub const GLM_WB: Field = Field::bit("GLM_WB", 12);
    pub const GLM_INV: Field = Field::bit("GLM_INV", 13);
    pub const GL2_WB: Field = Field::bit("GL2_WB", 21);
    pub const SEQ: Field = Field::new("SEQ", 22, 23);
    pub const CACHE_POLICY: Field = Field::new("CACHE_POLICY", 25, 26);
    pub const BYPASS: u32 = 3;

    pub const INT_SEL: Field = Field::new("INT_SEL", 24, 26);
    pub const DATA_SEL: Field = Field::new("DATA_SEL", 29, 31);

    pub const INTERRUPT_AFTER_WRITE_CONFIRM: u32 = 2;
    pub const AFTER_WRITE_CONFIRM: u32 = 3;
    pub const VALUE_32BIT: u32 = 1;
    pub const VALUE_64BIT: u32 = 2;
    pub const TIMESTAMP: u32 = 3;
}

/// The first dword of `WRITE_DATA` and `COPY_DATA`.
pub mod data {
    use super::Field;

    pub const SRC_SEL: Field = Field::new("SRC_SEL", 0, 3);
    pub const DST_SEL: Field = Field::new("DST_SEL", 8, 11);
    pub const COUNT_SEL: Field = Field::bit("COUNT_SEL", 16);
    pub const WR_CONFIRM: Field = Field::bit("WR_CONFIRM", 20);
    pub const FIELDS: &[Field] = &[SRC_SEL, DST_SEL, COUNT_SEL, WR_CONFIRM];

    pub const MEMORY: u32 = 5;
    pub const TIMESTAMP: u32 = 9;
}

/// The first dword of `WAIT_REG_MEM`.
pub mod wait {
    use super::Field;

    pub const FUNCTION: Field = Field::new("FUNCTION", 0, 2);
    pub const MEM_SPACE: Field = Field::bit("MEM_SPACE", 4);

    pub const EQUAL: u32 = 3;
}

/// The first and last dwords of `DMA_DATA`.
pub mod dma {
    use super::Field;

    pub const DST_SEL: Field = Field::new("DST_SEL", 20, 21);
    pub const SRC_SEL: Field = Field::new("SRC_SEL", 29, 30);
    pub const CP_SYNC: Field = Field::bit("CP_SYNC", 31);
    pub const BYTE_COUNT: Field = Field::new("BYTE_COUNT", 0, 25);

    pub const ADDRESS_THROUGH_L2: u32 = 3;
}

/// `CP_COHER_CNTL`, the first dword of `ACQUIRE_MEM`. After GFX9 only the engine is left in it.
pub mod coher {
    use super::Field;

    pub const TC_WB_ACTION_ENA: Field = Field::bit("TC_WB_ACTION_ENA", 18);
    pub const TCL1_ACTION_ENA: Field = Field::bit("TCL1_ACTION_ENA", 22);
    pub const TC_ACTION_ENA: Field = Field::bit("TC_ACTION_ENA", 23);
    pub const SH_KCACHE_ACTION_ENA: Field = Field::bit("SH_KCACHE_ACTION_ENA", 27);
    pub const SH_ICACHE_ACTION_ENA: Field = Field::bit("SH_ICACHE_ACTION_ENA", 29);
    /// On the graphics ring: act in the engine that waited for the shaders, not in the prefetcher.
    pub const ENGINE_ME: Field = Field::bit("ENGINE_ME", 31);
    pub const FIELDS: &[Field] = &[
        TC_WB_ACTION_ENA,
        TCL1_ACTION_ENA,
        TC_ACTION_ENA,
        SH_KCACHE_ACTION_ENA,
        SH_ICACHE_ACTION_ENA,
        ENGINE_ME,
    ];
}

/// `GCR_CNTL`, the last dword of `ACQUIRE_MEM` from GFX10 on.
pub mod gcr {
    use super::Field;

    pub const GLI_INV: Field = Field::new("GLI_INV", 0, 1);
    pub const GLM_WB: Field = Field::bit("GLM_WB", 4);
    pub const GLM_INV: Field = Field::bit("GLM_INV", 5);
    pub const GLK_INV: Field = Field::bit("GLK_INV", 7);
    pub const GLV_INV: Field = Field::bit("GLV_INV", 8);
    pub const GL1_INV: Field = Field::bit("GL1_INV", 9);
    pub const GL2_INV: Field = Field::bit("GL2_INV", 14);
    pub const GL2_WB: Field = Field::bit("GL2_WB", 15);
    pub const FIELDS: &[Field] = &[
        GLI_INV, GLM_WB, GLM_INV, GLK_INV, GLV_INV, GL1_INV, GL2_INV, GL2_WB,
    ];
}
