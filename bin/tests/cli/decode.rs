//! `--dump-pm4` and `decode`.

use std::fs::{self, File};
use std::path::Path;

use crate::support::User;

#[test]
fn a_run_dumps_its_packets_afresh_and_decode_reads_them() {
    let user = User::new();
    fs::write(user.file("dump.txt"), "left from before").unwrap();
    user.json("run axpy --shape n=3000 --path direct --device sim:gfx1030 --dump-pm4 dump.txt");
    let dump = fs::read_to_string(user.file("dump.txt")).unwrap();
    assert!(dump.starts_with("# CS (gfx1030)\n"), "{dump}");
    for name in [
        "COMPUTE_NUM_THREAD_X = 0x100",
        "groups 3 x 1 x 1",
        "CS_W32_EN",
        "GL2_INV",
    ] {
        assert!(dump.contains(name), "{name} in {dump}");
    }
    assert_eq!(user.run("decode dump.txt").stdout, dump);
}

#[test]
fn a_dump_that_cannot_be_written_is_refused_before_the_work() {
    for command in ["run axpy", "probe axpy", "doctor"] {
        let line = format!("{command} --device sim:gfx1100 --dump-pm4 missing/dump.txt");
        User::new()
            .run(&line)
            .assert_refused(2, &["cannot write missing/dump.txt"]);
    }
}

#[test]
fn raw_dwords_are_read_from_standard_input() {
    let user = User::new();
    fs::write(
        user.file("raw"),
        [0xC001_7600_u32, 0x213, 0x1_0000]
            .map(u32::to_le_bytes)
            .concat(),
    )
    .unwrap();
    let output = user
        .command("decode - --chip GFX900")
        .stdin(File::open(user.file("raw")).unwrap())
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("COMPUTE_PGM_RSRC2 = 0x10000 LDS_SIZE=2"),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn a_capture_of_radv_is_read() {
    let data = std::env::var_os("GPUDERBY_REFERENCE_DATA").expect("GPUDERBY_REFERENCE_DATA");
    let user = User::new();
    fs::copy(
        Path::new(&data).join("captures/radv25-navi31-barrier.txt"),
        user.file("capture.txt"),
    )
    .unwrap();
    let finished = user.run("decode capture.txt");
    assert_eq!(
        finished.stdout.matches("; DISPATCH_DIRECT").count(),
        2,
        "{finished:?}"
    );
    assert!(
        finished
            .stdout
            .contains("COMPUTE_DISPATCH_INTERLEAVE = 0x40")
    );
}

#[test]
fn damaged_input_gets_one_line_and_no_listing() {
    let user = User::new();
    for (contents, reason) in [
        ("", "no packets"),
        ("ffff1000", "does not name a known chip"),
        (
            "# (gfx1100)\nffff1000\nc0031502 00000001",
            "line 3: a packet of 5 dwords is cut off",
        ),
        ("# (gfx1100)\nfn main() {}", "line 2: \"fn\""),
    ] {
        fs::write(user.file("bad.txt"), contents).unwrap();
        let finished = user.run("decode bad.txt");
        finished.assert_refused(2, &["bad.txt", reason]);
        assert_eq!(finished.stdout, "");
    }
    user.run("decode missing.txt")
        .assert_refused(2, &["missing.txt", "No such file"]);
    user.run("decode .").assert_refused(2, &["directory"]);
}

#[test]
fn a_listing_reads_the_same_however_it_was_saved() {
    let (user, text) = (
        User::new(),
        "\u{feff}# 5 µs (gfx1100)\r\nc0004600 00000407\r\n",
    );
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let old = b"# 5 \xb5s (gfx1100)\rc0004600 00000407\r".to_vec();
    for saved in [text.into(), utf16, old] {
        std::fs::write(user.file("saved"), saved as Vec<u8>).unwrap();
        let listing = user.succeed("decode saved").stdout;
        assert!(
            listing.starts_with("# 5 µs (gfx1100)\nc0004600 00000407"),
            "{listing}"
        );
    }
}
