//! Notes which candidate is running, so that one which takes the process down with it is known at
//! the next start.
//!
//! Each journal is a file beside the store, locked by its process. The kernel drops the lock however
//! the process ends, so a journal that can be locked and still names a candidate is evidence.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::{Store, Suspect};
use crate::file::RemoveOnExit;

const FOLDER_SUFFIX: &str = ".running";
/// Ends the name of a journal that Ctrl-C would leave behind, as a crash does.
const UNHANDLED_SUFFIX: &str = "-unhandled";

/// Empty where the store has no file, or its folder is read-only.
pub struct Journal(Option<Open>);

struct Open {
    /// For the file and its folder, so that Ctrl-C blames nobody.
    _removal: Vec<RemoveOnExit>,
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Notes that a candidate is about to run, or with `None`, that it came back.
    pub fn note(&self, suspect: Option<&Suspect>) {
        if let Some(Open { file, .. }) = &self.0 {
            // No sync: after a power cut nobody should be blamed. A failed write only loses evidence.
            let _ = file.write_all_at(
                (suspect.map_or(String::new(), Suspect::to_string) + "\n").as_bytes(),
                0,
            );
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.note(None);
        if let Some(Open { path, .. }) = &self.0 {
            // The folder stays while another process has a journal in it.
            let _ = fs::remove_file(path).and_then(|()| fs::remove_dir(path.with_file_name("")));
        }
    }
}

impl Store {
    /// Starts a journal, with its first note. With `handles_signals`, a request to end removes it.
    pub fn journal(&self, suspect: Option<&Suspect>, handles_signals: bool) -> Journal {
        let create = || {
            let folder = self.place.as_ref()?.sibling(FOLDER_SUFFIX);
            fs::create_dir_all(&folder).ok()?;
            let suffix = if handles_signals {
                ""
            } else {
                UNHANDLED_SUFFIX
            };
            let path = folder.join(format!(
                "{}-{:016x}{suffix}",
                std::process::id(),
                fastrand::u64(..)
            ));
            let file = File::create_new(&path).ok()?;
            file.lock().ok()?;
            let _removal = match handles_signals {
                true => vec![RemoveOnExit::new(&path)?, RemoveOnExit::new(&folder)?],
                false => Vec::new(),
            };
            // In the moment before the lock, another process may have swept it up.
            path.exists().then_some(Open {
                _removal,
                file,
                path,
            })
        };
        let journal = Journal((0..3).find_map(|_| create()));
        journal.note(suspect);
        journal
    }

    /// Blames each candidate that was running when its process died.
    pub fn read_dead_journals(&mut self) {
        let Some(Ok(journals)) = self
            .place
            .as_ref()
            .map(|place| fs::read_dir(place.sibling(FOLDER_SUFFIX)))
        else {
            return;
        };
        for path in journals.flatten().map(|entry| entry.path()) {
            let Some(mut file) = File::open(&path)
                .ok()
                // A process that was asked to end may have removed it since.
                .filter(|file| file.try_lock().is_ok() && path.exists())
            else {
                continue;
            };
            let mut text = Vec::new();
            if let (Ok(_), Ok(time)) = (
                file.read_to_end(&mut text),
                file.metadata().and_then(|it| it.modified()),
            ) && let Some((suspect, _)) = String::from_utf8_lossy(&text).split_once('\n')
                && !suspect.is_empty()
            {
                let is_handled = !path.to_string_lossy().ends_with(UNHANDLED_SUFFIX);
                self.blame_for_death(suspect, time, is_handled);
            }
            // If it stays, it is read again, to the same effect.
            let _ = fs::remove_file(path);
        }
    }
}
