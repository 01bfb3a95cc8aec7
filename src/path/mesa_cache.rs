//! Keeps a full disk under Mesa's shader cache from ending the process.
//!
//! Mesa 22.3 maps the cache's index without giving it space, and dies of SIGBUS when it touches a page
//! that the disk has no room for. See `disk_cache_mmap_cache_index` in its `disk_cache_os.c`.

use std::ffi::{CStr, c_char};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{env, ptr};

use nix::fcntl::{FallocateFlags, fallocate, posix_fallocate};
use nix::unistd::{Uid, User};

/// Room for the index, which has 1.25 MiB.
const TRIAL_BYTES: i64 = 2 << 20;

/// Turns the cache off for this process if its disk is full. Call it before a driver is loaded.
pub(super) fn avoid_a_full_disk() {
    static CHECKED: Once = Once::new();
    CHECKED.call_once(|| {
        let is_full = |folder: &PathBuf| {
            let kind = reserve(&folder.join("mesa_shader_cache/index")).map_err(|it| it.kind());
            matches!(kind, Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
        };
        if folders().iter().any(is_full) {
            // The second is the name that Mesa had for it before.
            prepend_variables(&[
                c"MESA_SHADER_CACHE_DISABLE=true",
                c"MESA_GLSL_CACHE_DISABLE=true",
            ]);
        }
    });
}

/// Where Mesa puts its cache. Its releases differ on how to find the home folder.
fn folders() -> Vec<PathBuf> {
    let named = [
        "MESA_SHADER_CACHE_DIR",
        "MESA_GLSL_CACHE_DIR",
        "XDG_CACHE_HOME",
    ];
    if let Some(folder) = named.into_iter().find_map(env::var_os) {
        return vec![folder.into()];
    }
    let account = User::from_uid(Uid::current()).ok().flatten();
    let homes = env::home_dir().into_iter().chain(account.map(|it| it.dir));
    homes.map(|home| home.join(".cache")).collect()
}

/// Gives the index its space for good, or if there is none yet, tries whether one would fit. Free
/// space alone would not show a quota.
fn reserve(index: &Path) -> io::Result<()> {
    match index.metadata() {
        Ok(found) if found.is_file() && found.len() > 0 => {
            if 512 * found.blocks() >= found.len() {
                return Ok(());
            }
            let file = File::options().write(true).open(index)?;
            // Not `posix_fallocate`, which may write, and others may be using the file.
            match fallocate(file, FallocateFlags::empty(), 0, found.len() as i64) {
                Err(nix::Error::EOPNOTSUPP) => {}
                done => return Ok(done?),
            }
        }
        _ => {}
    }
    let index = std::path::absolute(index)?;
    let folder = index.ancestors().find(|it| it.is_dir());
    let trial = tempfile::tempfile_in(folder.ok_or(ErrorKind::NotFound)?)?;
    Ok(posix_fallocate(trial, 0, TRIAL_BYTES)?)
}

/// Unlike `setenv`, this is safe while other threads read the environment: they see the old list or
/// the new one, and neither is ever freed.
fn prepend_variables(variables: &[&'static CStr]) {
    unsafe extern "C" {
        static mut environ: *mut *const c_char;
    }
    // SAFETY: libc's variable is an aligned pointer that lives as long as the process.
    let list = unsafe { AtomicPtr::from_ptr(&raw mut environ) };
    let mut entries = Vec::from_iter(variables.iter().map(|it| it.as_ptr()));
    let mut next = list.load(Ordering::SeqCst);
    // SAFETY: the list is null or ends in a null, and whoever calls `setenv` must rule out readers.
    while let Some(&entry) = unsafe { next.as_ref() }.filter(|entry| !entry.is_null()) {
        entries.push(entry);
        next = next.wrapping_add(1);
    }
    entries.push(ptr::null());
    list.store(entries.leak().as_mut_ptr(), Ordering::SeqCst);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_added_and_the_others_stay() {
        let before = env::vars_os().count();
        prepend_variables(&[c"GPUDERBY_TEST_VARIABLE=set"]);
        assert_eq!(env::var("GPUDERBY_TEST_VARIABLE").unwrap(), "set");
        assert_eq!(env::vars_os().count(), before + 1);
    }

    #[test]
    fn a_sparse_index_gets_its_space_and_keeps_its_contents() {
        let folder = tempfile::tempdir().unwrap();
        let index = folder.path().join("index");
        reserve(&index).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        std::fs::write(&index, "size").unwrap();
        File::options()
            .write(true)
            .open(&index)
            .unwrap()
            .set_len(1 << 20)
            .unwrap();
        reserve(&index).unwrap();
        assert!(512 * index.metadata().unwrap().blocks() >= 1 << 20);
        let contents = std::fs::read(&index).unwrap();
        assert_eq!((&contents[..4], contents.len()), (&b"size"[..], 1 << 20));
    }
}
