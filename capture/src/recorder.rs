//! Writes a recording: which submissions and pages to keep, and when the disk says to stop.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::fstatvfs;
use xxhash_rust::xxh3::xxh3_64;

use crate::recording::{Command, DATA_FILE, Extent, LOG_FILE, Outline, Record, STOP_FILE};
use crate::repetition::Sampler;
use crate::{SETTINGS_FILE, Settings};

pub const PAGE: u64 = 4096;
const GIB: u64 = 1 << 30;
/// Beyond one copy of the program's memory, unless the user gives a limit.
const ROOM_FOR_CHANGES: u64 = 4 * GIB;
/// More than this between two dispatches is a model being loaded, and no part of the work.
const MAX_TRANSFER_BYTES: u64 = 64 << 20;
const MAX_SUBMISSIONS: usize = 1_000_000;
const STOP_BYTES: usize = 512;

pub struct Recorder {
    settings: Settings,
    log: File,
    data: File,
    /// Made at its full length, so that it can still be written on a full disk.
    stop: File,
    data_bytes: u64,
    written: u64,
    /// The most memory that the program has held.
    pub peak_memory: u64,
    submissions: usize,
    sampler: Sampler,
    /// Since the last dispatch, if that was kept.
    transferred: Option<u64>,
    described: HashSet<u64>,
}

impl Recorder {
    pub fn create(parent: &Path, device: String) -> io::Result<Self> {
        let settings = serde_json::from_slice(&fs::read(parent.join(SETTINGS_FILE))?)?;
        let mut number = 0;
        let folder = loop {
            let folder = parent.join(number.to_string());
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                other => break other.map(|()| folder)?,
            }
        };
        let mut recorder = Self {
            settings,
            log: File::create_new(folder.join(LOG_FILE))?,
            data: File::create_new(folder.join(DATA_FILE))?,
            stop: File::create_new(folder.join(STOP_FILE))?,
            data_bytes: 0,
            written: 0,
            peak_memory: 0,
            submissions: 0,
            sampler: Sampler::default(),
            transferred: None,
            described: HashSet::new(),
        };
        recorder.stop.write_all(&[b' '; STOP_BYTES])?;
        if let Err(error) = recorder.append(&Record::Device(device)) {
            recorder.stop(&error.to_string());
            return Err(error);
        }
        Ok(recorder)
    }

    /// Whether to keep the work of the next submission.
    pub fn keeps(&mut self, outline: &Outline, commands: &[Command]) -> io::Result<bool> {
        self.submissions += 1;
        if self.submissions > MAX_SUBMISSIONS {
            return Err(io::Error::other("it reached a million submissions"));
        }
        if let Some(wanted) = &self.settings.submits {
            return Ok(wanted.contains(&(self.submissions - 1)));
        }
        self.transferred = if outline.dispatches > 0 {
            self.sampler.keeps(outline.pattern).then_some(0)
        } else {
            let written = commands.iter().flat_map(Command::spans).filter(|it| it.1);
            let bytes: u64 = written.map(|it| it.0.size).sum();
            (self.transferred.map(|it| it + bytes)).filter(|&it| it <= MAX_TRANSFER_BYTES)
        };
        Ok(self.transferred.is_some())
    }

    /// Whether all that was asked for is recorded.
    pub fn is_done(&self) -> bool {
        (self.settings.submits.as_ref()).is_some_and(|it| self.submissions >= it.end)
    }

    /// Appends the record of a kernel or a buffer, unless it is there already.
    pub fn describe(&mut self, id: u64, record: impl FnOnce() -> Record) -> io::Result<()> {
        match self.described.insert(id) {
            true => self.append(&record()),
            false => Ok(()),
        }
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        let bytes = rmp_serde::to_vec(record).map_err(io::Error::other)?;
        self.claim(bytes.len() as u64)?;
        self.log.write_all(&bytes)
    }

    /// Stores what is new among `bytes`, which an allocation has at `offset`.
    pub fn store(
        &mut self,
        (memory, pages): (u64, &mut Pages),
        offset: u64,
        bytes: &[u8],
        extents: &mut Vec<Extent>,
    ) -> io::Result<()> {
        let mut new = Vec::new();
        for range in by_page(offset..offset + bytes.len() as u64) {
            let piece = &bytes[(range.start - offset) as usize..(range.end - offset) as usize];
            if !pages.note(&range, xxh3_64(piece)) {
                continue;
            }
            let is_zeros = piece == &[0; PAGE as usize][..piece.len()];
            let position = (!is_zeros).then_some(self.data_bytes + new.len() as u64);
            if !is_zeros {
                new.extend_from_slice(piece);
            }
            match extents.last_mut() {
                Some(last)
                    if (last.memory, last.range.end) == (memory, range.start)
                        && position
                            == last.position.map(|it| it + range.start - last.range.start) =>
                {
                    last.range.end = range.end;
                }
                _ => extents.push(Extent {
                    memory,
                    range,
                    position,
                }),
            }
        }
        self.claim(new.len() as u64)?;
        self.data_bytes += new.len() as u64;
        self.data.write_all(&new)
    }

    /// Refuses bytes that would pass a limit, or leave too little of the disk to the program and the job.
    fn claim(&mut self, bytes: u64) -> io::Result<()> {
        self.written += bytes;
        let limit = (self.settings.max_bytes).unwrap_or(self.peak_memory + ROOM_FOR_CHANGES);
        let disk = fstatvfs(&self.data)?;
        let [free, whole] =
            [disk.blocks_available(), disk.blocks()].map(|it| it * disk.fragment_size());
        let refusal = if self.written > limit {
            format!("it reached {} MiB, which --max-gib can raise", limit >> 20)
        } else if self.written > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
            // The kernel would end the program with SIGXFSZ.
            "it reached the limit that `ulimit -f` sets".into()
        } else if whole > 0 && free < bytes + self.written + GIB.min(whole / 10) {
            format!("the disk has only {} MiB left", free >> 20)
        } else {
            return Ok(());
        };
        Err(io::Error::other(refusal))
    }

    pub fn stop(self, why: &str) {
        let why = why.as_bytes();
        // There is nowhere else to tell of a failure.
        let _ = self.stop.write_all_at(&why[..why.len().min(STOP_BYTES)], 0);
    }
}

/// What the recording holds of one allocation.
#[derive(Default)]
pub struct Pages(Vec<Page>);

/// The piece of a page that was last stored. It is the whole page, unless a buffer ends there.
#[derive(Clone, Default)]
struct Page {
    piece: Range<u16>,
    hash: u64,
    /// Whether the device has left it alone since.
    is_current: bool,
}

impl Pages {
    /// Whether this piece of a page is unchanged, unless the host has changed it.
    pub fn is_current(&self, range: &Range<u64>) -> bool {
        let page = self.0.get((range.start / PAGE) as usize);
        page.is_some_and(|page| page.is_current && page.piece == within_page(range))
    }

    pub fn outdate(&mut self, range: Range<u64>) {
        let pages = self.0.iter_mut().take(range.end.div_ceil(PAGE) as usize);
        (pages.skip((range.start / PAGE) as usize)).for_each(|page| page.is_current = false);
    }

    /// Whether it is new.
    fn note(&mut self, range: &Range<u64>, hash: u64) -> bool {
        let (index, piece) = ((range.start / PAGE) as usize, within_page(range));
        self.0.resize(self.0.len().max(index + 1), Page::default());
        let is_new = (&self.0[index].piece, self.0[index].hash) != (&piece, hash);
        self.0[index] = Page {
            piece,
            hash,
            is_current: true,
        };
        is_new
    }
}

fn within_page(range: &Range<u64>) -> Range<u16> {
    let start = range.start % PAGE;
    start as u16..(start + range.end - range.start) as u16
}

/// Cuts a range where pages end.
pub fn by_page(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let pages = range.start / PAGE..range.end.div_ceil(PAGE);
    pages.map(move |page| (page * PAGE).max(range.start)..((page + 1) * PAGE).min(range.end))
}
