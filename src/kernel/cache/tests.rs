use std::fs;
use std::path::Path;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use super::*;

fn key(number: u8) -> Key {
    Key::new("test", [&[number][..]])
}

/// Asks for a product of 100 bytes, and says whether it had to be made.
fn is_made(cache: &Cache, number: u8) -> bool {
    let mut made = false;
    let product = cache.get_or_make(key(number), || {
        made = true;
        Ok::<_, ()>(vec![number; 100])
    });
    assert_eq!(*product.unwrap(), [number; 100]);
    made
}

fn cache_in(folder: &Path) -> Cache {
    Cache::new(Some(folder.into()))
}

fn file_of(cache: &Cache, number: u8) -> PathBuf {
    cache.disk.as_ref().unwrap().path(key(number))
}

#[test]
fn a_product_is_made_once_and_then_comes_from_memory_or_from_disk() {
    let home = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| cache_in(&home.path().join("not/yet")));
    assert!(is_made(&first, 1) && !is_made(&first, 1) && is_made(&first, 2));
    assert!(!is_made(&second, 1) && !is_made(&second, 1));
    let counts = |cache: &Cache| {
        let counters = cache.counters();
        (counters.misses, counters.disk_hits, counters.memory_hits)
    };
    assert_eq!((counts(&first), counts(&second)), ((2, 0, 1), (0, 1, 1)));
}

#[test]
fn a_key_tells_where_one_input_ends_and_which_compiler_it_is_for() {
    let key = |kind, inputs: [&'static str; 2]| Key::new(kind, inputs.map(str::as_bytes));
    assert_ne!(key("a", ["bc", "d"]), key("a", ["b", "cd"]));
    assert_ne!(key("a", ["b", "c"]), key("z", ["b", "c"]));
}

#[test]
fn threads_that_ask_at_once_compile_once() {
    let (cache, made, start) = (Cache::new(None), AtomicU32::new(0), Barrier::new(8));
    let ask = || {
        start.wait();
        let product = cache.get_or_make(key(0), || {
            std::thread::sleep(Duration::from_millis(50));
            Ok::<_, ()>(vec![made.fetch_add(1, Ordering::Relaxed) as u8])
        });
        assert_eq!(*product.unwrap(), [0]);
    };
    std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(ask)));
    assert_eq!(made.into_inner(), 1);
}

#[test]
fn a_slow_compilation_holds_up_no_other_key() {
    let cache = Cache::new(None);
    let outer = cache.get_or_make(key(0), || {
        assert!(std::thread::scope(|scope| scope.spawn(|| is_made(&cache, 1)).join()).unwrap());
        Ok::<_, ()>(Vec::new())
    });
    assert!(outer.is_ok());
}

#[test]
fn neither_an_error_nor_a_panic_is_kept() {
    let cache = Cache::new(None);
    assert_eq!(cache.get_or_make(key(1), || Err("no")), Err("no"));
    let panics = || cache.get_or_make::<()>(key(1), || panic!("a compiler's bug"));
    assert!(std::thread::scope(|scope| scope.spawn(panics).join()).is_err());
    assert!(is_made(&cache, 1));
}

#[test]
fn a_damaged_file_is_never_served_and_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(folder.path());
    assert!(is_made(&cache, 1) && is_made(&cache, 2));
    let [sound, another] = [1, 2].map(|number| fs::read(file_of(&cache, number)).unwrap());
    let flipped = (0..sound.len()).map(|at| {
        let mut bytes = sound.clone();
        bytes[at] ^= 1;
        bytes
    });
    let cut = (0..sound.len()).map(|length| sound[..length].to_vec());
    for damage in flipped.chain(cut).chain([sound.repeat(2), another]) {
        fs::write(file_of(&cache, 1), damage).unwrap();
        let fresh = cache_in(folder.path());
        assert!(is_made(&fresh, 1));
        assert_eq!(fresh.counters().damaged, 1);
        assert_eq!(fs::read(file_of(&cache, 1)).unwrap(), sound);
    }
}

#[test]
fn a_folder_that_cannot_be_written_leaves_the_memory() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let cache = cache_in(&file.path().join("kernels"));
    assert!(is_made(&cache, 1) && !is_made(&cache, 1));
    assert_eq!(cache.counters().unsaved, 1);
}

#[test]
fn a_full_folder_loses_what_was_used_longest_ago_and_only_its_own_files() {
    let folder = tempfile::tempdir().unwrap();
    let notes = folder.path().join("notes.txt");
    fs::write(&notes, [0; 5000]).unwrap();
    // Room for three files of 132 bytes, and nothing stays in memory.
    let cache = Cache {
        memory_bytes: 0,
        disk: Some(Disk::new(folder.path().into(), 400)),
        ..Cache::new(None)
    };
    for number in 1..=3 {
        assert!(is_made(&cache, number));
        let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(number.into());
        let file = fs::File::open(file_of(&cache, number)).unwrap();
        file.set_modified(long_ago).unwrap();
    }
    assert!(!is_made(&cache, 1) && is_made(&cache, 4));
    let kept = [1, 2, 3, 4].map(|number| file_of(&cache, number).exists());
    assert_eq!(kept, [true, false, true, true]);
    assert!(notes.exists());
    assert_eq!(lock(&cache.memory).entries.len(), 1);
}

#[test]
fn the_folder_follows_the_override_then_xdg_then_home() {
    let chosen = |set: &[(&str, &str)]| {
        let value = |name: &str| Some(set.iter().find(|pair| pair.0 == name)?.1.into());
        folder(value).map(|folder| folder.to_str().unwrap().to_owned())
    };
    let (home, xdg) = (("HOME", "/h"), ("XDG_CACHE_HOME", "/x"));
    assert_eq!(
        chosen(&[home, xdg, ("GPUDERBY_CACHE", "/c")]).unwrap(),
        "/c"
    );
    assert_eq!(chosen(&[home, xdg]).unwrap(), "/x/gpuderby/kernels");
    assert_eq!(
        chosen(&[home, ("XDG_CACHE_HOME", "relative"), ("GPUDERBY_CACHE", "")]).unwrap(),
        "/h/.cache/gpuderby/kernels"
    );
    assert_eq!(chosen(&[home, ("GPUDERBY_CACHE", "off")]), None);
    assert_eq!(chosen(&[]), None);
}
