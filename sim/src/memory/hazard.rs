//! The slow side of the checks on an access: deciding what is wrong, and saying it.

use super::line::Line;
use super::order::{Caches, Engine, Work};
use super::{Buffer, PageFlags};
use crate::shader::{LINE, MemoryFault};

pub(super) fn verb(need: PageFlags) -> &'static str {
    match need {
        PageFlags::WRITEABLE => "write to",
        PageFlags::EXECUTABLE => "fetch from",
        _ => "read of",
    }
}

/// The address of the first of `bytes` in the line of `address`.
fn first_of(bytes: u64, address: u64) -> u64 {
    address / LINE * LINE + u64::from(bytes.trailing_zeros())
}

/// Who did `action` before. A line remembers only its latest work.
fn culprit(work: Work, action: &str) -> String {
    match work.lane.engine {
        Engine::Shaders => format!(
            "an earlier dispatch {action} and nothing has waited for; dispatch {} was the last in this cache line",
            work.ordinal
        ),
        Engine::Dma => format!("an earlier DMA {action} and nothing has waited for"),
    }
}

#[cold]
pub(super) fn check_read(
    line: &Line,
    bytes: u64,
    caches: Caches,
    address: u64,
) -> Result<(), MemoryFault> {
    const REMEDIES: [&str; Caches::COUNT] = [
        "the instruction cache was last invalidated",
        "the scalar cache was last invalidated",
        "the vector cache was last invalidated",
        "GL1 was last invalidated",
        "L2 was last invalidated",
        "L2 was last written back, by a packet that bypasses L2",
    ];
    if bytes & line.earlier_writes.bytes != 0 {
        let address = first_of(bytes & line.earlier_writes.bytes, address);
        let writer = culprit(line.earlier_writes.work, "writes");
        let detail = format!("read of {address:#x}, which {writer}");
        return Err(MemoryFault {
            rule: "unfinished-write",
            address,
            detail,
        });
    }
    caches
        .indices()
        .find(|&index| line.stale[index] & bytes != 0)
        .map_or(Ok(()), |index| {
            let address = first_of(line.stale[index] & bytes, address);
            let detail = format!(
                "read of {address:#x}, which has changed since {}",
                REMEDIES[index]
            );
            Err(MemoryFault {
                rule: "stale-cache",
                address,
                detail,
            })
        })
}

/// One access to a byte is safe, and radeonsi's copies to staging buffers rely on that.
#[cold]
pub(super) fn check_order(
    line: &Line,
    bytes: u64,
    need: PageFlags,
    address: u64,
) -> Result<(), MemoryFault> {
    let earlier = line.written
        | if need == PageFlags::WRITEABLE {
            line.read
        } else {
            0
        };
    if bytes & earlier == 0 {
        return Ok(());
    }
    let address = first_of(bytes & earlier, address);
    let detail = format!(
        "{} {address:#x}, which is mapped uncached, may overtake this dispatch's earlier access to it",
        verb(need)
    );
    Err(MemoryFault {
        rule: "uncached-shader-data",
        address,
        detail,
    })
}

#[cold]
pub(super) fn write_race(line: &Line, bytes: u64, address: u64) -> MemoryFault {
    let (rule, earlier, action) = if bytes & line.earlier_writes.bytes != 0 {
        ("unfinished-write", line.earlier_writes, "writes")
    } else {
        ("unfinished-read", line.earlier_reads, "reads")
    };
    let address = first_of(bytes & earlier.bytes, address);
    let detail = format!(
        "write to {address:#x}, which {}",
        culprit(earlier.work, action)
    );
    MemoryFault {
        rule,
        address,
        detail,
    }
}

#[cold]
pub(super) fn past_the_end(need: PageFlags, address: u64, buffer: &Buffer) -> MemoryFault {
    let detail = format!(
        "{} {address:#x}, past the end of a buffer of {} bytes",
        verb(need),
        buffer.requested
    );
    MemoryFault {
        rule: "out-of-bounds",
        address,
        detail,
    }
}

#[cold]
pub(super) fn unflushed_hdp(address: u64) -> MemoryFault {
    MemoryFault {
        rule: "missing-hdp-flush",
        address,
        detail: format!(
            "access to {address:#x}, which the CPU has written through the BAR since HDP was last flushed"
        ),
    }
}
