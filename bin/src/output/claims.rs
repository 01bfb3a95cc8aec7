//! The files that this command reads and writes, so that no output lands on one of them.
//!
//! Claims may come in any order: the later of two that clash is refused.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use gpuderby::file;
use gpuderby::tensor::npy;

use crate::failure::Failure;

/// Linux follows no more.
const MAX_LINKS: usize = 40;

static CLAIMS: Mutex<Vec<(PathBuf, Use)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Read,
    Store,
    Write,
    /// Written, and the user may mean it to take the place of an input array.
    Update,
}

pub fn claim(path: &Path, new: Use) -> Result<(), Failure> {
    let (place, shown) = (resolve(path), path.display());
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    let rivals = (claims.iter()).filter(|it| it.0 == place || is_same_file(&it.0, &place));
    for &(_, old) in rivals {
        use Use::{Read, Store, Update, Write};
        return Err(Failure::usage(match (old, new) {
            (Read | Store, Read | Store) => continue,
            (Read, Update) | (Update, Read) if file::starts_with(&place, npy::MAGIC) => continue,
            (Write | Update, Write | Update) => format!("two outputs would go to {shown}"),
            (Store, _) | (_, Store) => {
                format!("{shown} is the store itself: write to another file")
            }
            _ => format!("an output would overwrite {shown}, which this command reads"),
        }));
    }
    if !claims.contains(&(place.clone(), new)) {
        claims.push((place, new));
    }
    Ok(())
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// The whole path with every link followed, also where the file or its folders are still to be made.
pub fn resolve(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    for _ in 0..MAX_LINKS {
        if let Ok(whole) = fs::canonicalize(&path) {
            return whole;
        }
        let Some(folder) = path.parent() else { break };
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => break,
        }
    }
    let existing = |part: &Path| {
        Some(
            fs::canonicalize(part)
                .ok()?
                .join(path.strip_prefix(part).ok()?),
        )
    };
    let found = path.ancestors().skip(1).find_map(existing);
    found.unwrap_or(path)
}
