//! What the layer writes for one device. Only the build that wrote it can read it.
//!
//! A record is appended once all that it refers to is written, so a crash costs at most the last one.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) const LOG_FILE: &str = "log";
pub(crate) const DATA_FILE: &str = "data";
pub(crate) const STOP_FILE: &str = "stop";

/// One entry of the log.
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    /// The device's name. It comes first.
    Device(String),
    /// A pipeline, ahead of the first work that uses it.
    Kernel(Kernel),
    /// What the program calls a buffer, by [`Span::buffer`].
    Name(u64, String),
    /// One batch of command buffers, with its work if that was kept. They are in the order that they ran.
    Submission(Outline, Option<Work>),
}

/// A compute pipeline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    /// Equal for pipelines that are made alike.
    pub id: u64,
    /// What the program calls it.
    pub name: Option<String>,
    /// Its module.
    pub spirv: Vec<u8>,
    /// Its entry point.
    pub entry: String,
    /// The ids and bits of its specialization constants.
    pub constants: Vec<(u32, u64)>,
    /// The size that the program required, or else the device's if the shader can tell it.
    pub subgroup_size: Option<u32>,
    /// Whether the driver was to check bounds.
    pub is_robust: bool,
}

/// What is known of every submission.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    /// A hash of its kernels, in order.
    pub pattern: u64,
    /// How many it has.
    pub dispatches: u32,
    /// Whether the host has waited for the device since the submission before.
    pub follows_host_wait: bool,
    /// Whether it waits for a semaphore.
    pub follows_semaphore: bool,
}

/// A submission's commands, and the memory that they touch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Work {
    /// With secondary command buffers in their places.
    pub commands: Vec<Command>,
    /// What was new to the recording before they ran.
    pub before: Vec<Extent>,
    /// What was new afterwards.
    pub after: Vec<Extent>,
}

/// Bytes of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    /// The allocation that holds them. Unlike a handle, its number is never used again.
    pub memory: u64,
    /// Where they start in the allocation.
    pub offset: u64,
    /// How many they are.
    pub size: u64,
    /// The buffer's number. Buffers may share bytes.
    pub buffer: u64,
    /// Where the buffer starts in the allocation.
    pub buffer_offset: u64,
}

impl Span {
    /// Its place in its allocation.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.size
    }
}

/// The contents of part of an allocation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Extent {
    /// As [`Span::memory`].
    pub memory: u64,
    /// Its place in the allocation.
    pub range: Range<u64>,
    /// Where its bytes start in [`Recording::data`]. None stands for zeros.
    pub position: Option<u64>,
}

/// One command, with its handles and descriptors looked up.
#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// A direct or an indirect dispatch.
    Dispatch(Dispatch),
    /// From the first span to the second.
    Copy(Span, Span),
    /// With a repeated word.
    Fill(Span, u32),
    /// With bytes from the command buffer.
    Update(Span, Vec<u8>),
    /// A pipeline barrier, or a wait for events.
    Barrier,
    /// Any other work, such as `vkCmdCopyImage`.
    Other(String),
}

/// One dispatch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Dispatch {
    /// As [`Kernel::id`].
    pub kernel: u64,
    /// The buffers that its shader mentions.
    pub bindings: Vec<Binding>,
    /// From offset 0.
    pub push_constants: Vec<u8>,
    /// The counts that it ran with.
    pub groups: [u32; 3],
    /// Where it read those counts.
    pub indirect: Option<Span>,
    /// What it uses besides, such as `buffer device addresses`. It may then write any buffer.
    pub obstacle: Option<String>,
}

/// A descriptor of a buffer.
#[derive(Debug, Serialize, Deserialize)]
pub struct Binding {
    /// The set and the binding.
    pub place: (u32, u32),
    /// With any dynamic offset added.
    pub span: Span,
    /// False if the shader or the descriptor rules out a write.
    pub is_writable: bool,
}

impl Command {
    /// Each span that it may touch, and whether it may write it.
    pub fn spans(&self) -> Vec<(Span, bool)> {
        match self {
            Self::Dispatch(dispatch) => (dispatch.bindings.iter())
                .map(|binding| (binding.span, binding.is_writable))
                .chain(dispatch.indirect.map(|span| (span, false)))
                .collect(),
            Self::Copy(from, to) => vec![(*from, false), (*to, true)],
            Self::Fill(to, _) | Self::Update(to, _) => vec![(*to, true)],
            Self::Barrier | Self::Other(_) => Vec::new(),
        }
    }

    /// Whether it may write more than [`Command::spans`].
    pub fn is_opaque(&self) -> bool {
        match self {
            Self::Dispatch(dispatch) => dispatch.obstacle.is_some(),
            other => matches!(other, Self::Other(_)),
        }
    }
}

/// The folder of one device.
#[derive(Debug)]
pub struct Recording(PathBuf);

impl Recording {
    /// Those in the folder that [`FOLDER_VARIABLE`](crate::FOLDER_VARIABLE) named, oldest first.
    pub fn all(folder: &Path) -> Vec<Self> {
        let folders = (0..).map(|number: u32| folder.join(number.to_string()));
        folders.take_while(|it| it.is_dir()).map(Self).collect()
    }

    /// Its whole records.
    pub fn records(&self) -> io::Result<impl Iterator<Item = io::Result<Record>>> {
        use rmp_serde::decode::Error::{InvalidDataRead, InvalidMarkerRead};
        let mut log = BufReader::new(File::open(self.0.join(LOG_FILE))?);
        Ok(std::iter::from_fn(move || {
            match rmp_serde::from_read(&mut log) {
                Err(InvalidMarkerRead(it) | InvalidDataRead(it))
                    if it.kind() == ErrorKind::UnexpectedEof =>
                {
                    None
                }
                other => Some(other.map_err(io::Error::other)),
            }
        }))
    }

    /// The bytes of its [`Extent`]s.
    pub fn data(&self) -> io::Result<File> {
        File::open(self.0.join(DATA_FILE))
    }

    /// Why it ends before the program did.
    pub fn stop(&self) -> Option<String> {
        let text = fs::read(self.0.join(STOP_FILE)).ok()?;
        Some(String::from_utf8_lossy(&text).trim().to_owned()).filter(|it| !it.is_empty())
    }
}
