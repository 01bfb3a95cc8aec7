//! What a client may legally send, and the command processor lacks.
//!
//! Numbers are from Mesa 25.0.7 (`sid.h`, `registers/`) and Linux 6.12 (`nvd.h`), and the rings from
//! AMD's packet tables. What only the kernel or a chip before GFX9 uses is left out.

use std::ops::Range;

use super::packet::{Kind, absent};
use crate::isa::Generation::{Gfx10_3, Gfx11};

#[rustfmt::skip]
pub(super) const PACKETS: &[Kind] = &[
    absent(0x13, "INDEX_BUFFER_SIZE").graphics(),
    absent(0x1d, "ATOMIC_GDS"),
    absent(0x1e, "ATOMIC_MEM"),
    absent(0x1f, "OCCLUSION_QUERY").graphics(),
    absent(0x21, "REG_RMW").graphics(),
    absent(0x23, "PRED_EXEC").graphics(),
    absent(0x24, "DRAW_INDIRECT").graphics(),
    absent(0x25, "DRAW_INDEX_INDIRECT").graphics(),
    absent(0x26, "INDEX_BASE").graphics(),
    absent(0x27, "DRAW_INDEX_2").graphics(),
    absent(0x2a, "INDEX_TYPE").graphics(),
    absent(0x2c, "DRAW_INDIRECT_MULTI").graphics(),
    absent(0x2d, "DRAW_INDEX_AUTO").graphics(),
    absent(0x2f, "NUM_INSTANCES").graphics(),
    absent(0x30, "DRAW_INDEX_MULTI_AUTO").graphics(),
    absent(0x33, "INDIRECT_BUFFER_CONST").graphics(),
    absent(0x34, "STRMOUT_BUFFER_UPDATE").graphics(),
    absent(0x35, "DRAW_INDEX_OFFSET_2").graphics(),
    absent(0x36, "DRAW_PREAMBLE").graphics(),
    absent(0x38, "DRAW_INDEX_INDIRECT_MULTI").graphics(),
    absent(0x39, "MEM_SEMAPHORE"),
    absent(0x45, "COND_WRITE"),
    absent(0x4a, "PREAMBLE_CNTL").graphics(),
    absent(0x4c, "DISPATCH_MESH_INDIRECT_MULTI").graphics().since(Gfx10_3),
    absent(0x4d, "DISPATCH_TASKMESH_GFX").graphics().since(Gfx10_3),
    absent(0x4e, "DISPATCH_MESH_DIRECT").graphics().since(Gfx11),
    absent(0x51, "CONTEXT_REG_RMW").graphics(),
    absent(0x59, "REWIND"),
    absent(0x5d, "PRIME_UTCL2"),
    absent(0x5e, "LOAD_UCONFIG_REG").graphics(),
    absent(0x5f, "LOAD_SH_REG").graphics(),
    absent(0x60, "LOAD_CONFIG_REG").graphics(),
    absent(0x61, "LOAD_CONTEXT_REG").graphics(),
    absent(0x68, "SET_CONFIG_REG"),
    absent(0x6a, "SET_CONTEXT_REG_INDEX").graphics(),
    absent(0x77, "SET_SH_REG_OFFSET").graphics(),
    absent(0x80, "LOAD_CONST_RAM").graphics(),
    absent(0x81, "WRITE_CONST_RAM").graphics(),
    absent(0x83, "DUMP_CONST_RAM").graphics(),
    absent(0x84, "INCREMENT_CE_COUNTER").graphics(),
    absent(0x85, "INCREMENT_DE_COUNTER").graphics(),
    absent(0x86, "WAIT_ON_CE_COUNTER").graphics(),
    absent(0x88, "WAIT_ON_DE_COUNTER_DIFF").graphics(),
    absent(0x91, "INDEX_ATTRIBUTES_INDIRECT").graphics(),
    absent(0x93, "WAIT_REG_MEM64"),
    absent(0x95, "HDP_FLUSH"),
    absent(0x9a, "DMA_DATA_FILL_MULTI"),
    absent(0x9b, "SET_SH_REG_INDEX").graphics(),
    absent(0x9e, "DUMP_CONST_RAM_OFFSET").graphics(),
    absent(0x9f, "LOAD_CONTEXT_REG_INDEX").graphics(),
    absent(0xa9, "DISPATCH_TASK_STATE_INIT").since(Gfx10_3),
    absent(0xaa, "DISPATCH_TASKMESH_DIRECT_ACE").since(Gfx10_3),
    absent(0xad, "DISPATCH_TASKMESH_INDIRECT_MULTI_ACE").since(Gfx10_3),
    absent(0xb1, "EVENT_WRITE_ZPASS").graphics().since(Gfx11),
    absent(0xba, "SET_SH_REG_PAIRS").graphics().since(Gfx11),
    absent(0xbb, "SET_SH_REG_PAIRS_PACKED").since(Gfx11),
    absent(0xbd, "SET_SH_REG_PAIRS_PACKED_N").since(Gfx11),
    absent(0xd0, "PROTECTED_FENCE_SIGNAL").since(Gfx11),
    absent(0xd1, "FENCE_WAIT_MULTI").since(Gfx11),
];

/// Events of `EVENT_WRITE` and `RELEASE_MEM`: type, name, and whether a compute ring knows it.
pub(super) const EVENTS: &[(u32, &str, bool)] = &[
    (0x01, "SAMPLE_STREAMOUTSTATS1", false),
    (0x02, "SAMPLE_STREAMOUTSTATS2", false),
    (0x03, "SAMPLE_STREAMOUTSTATS3", false),
    (0x04, "CACHE_FLUSH_TS", false),
    (0x06, "CACHE_FLUSH", false),
    (0x08, "VGT_STREAMOUT_SYNC", false),
    (0x12, "FLUSH_DFSM", false),
    (0x16, "CACHE_FLUSH_AND_INV_EVENT", false),
    (0x17, "PERFCOUNTER_START", true),
    (0x18, "PERFCOUNTER_STOP", true),
    (0x1b, "PERFCOUNTER_SAMPLE", true),
    (0x1e, "SAMPLE_PIPELINESTAT", true),
    (0x1f, "SO_VGTSTREAMOUT_FLUSH", false),
    (0x20, "SAMPLE_STREAMOUTSTATS", false),
    (0x2a, "DB_CACHE_FLUSH_AND_INV", false),
    (0x30, "PS_DONE", false),
    (0x31, "FLUSH_AND_INV_CB_PIXEL_DATA", false),
    (0x33, "THREAD_TRACE_START", true),
    (0x34, "THREAD_TRACE_STOP", true),
    (0x35, "THREAD_TRACE_MARKER", true),
    (0x37, "THREAD_TRACE_FINISH", true),
    (0x39, "PIXEL_PIPE_STAT_DUMP", false),
];

/// The UCONFIG registers that a profiler sets on a compute ring, by offset.
pub(super) const UCONFIG_REGISTERS: &[(Range<u32>, &str)] = &[
    (0x200..0x201, "GRBM_GFX_INDEX"),
    (0x330..0x34a, "thread traces"),
    (0x1000..0x2000, "performance counters"),
];
