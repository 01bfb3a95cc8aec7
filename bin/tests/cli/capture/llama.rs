//! A token of packaged llama.cpp, captured on RADV.

use std::path::Path;

use super::{assert_ends, assert_replays};
use crate::check::llama::{PROMPT, model};
use crate::judges::Mesa;
use crate::support::{User, path};

#[test]
#[ignore = "needs scripts/fetch-judges and scripts/fetch-mesa25"]
fn a_token_replays_with_its_results_in_one_submission() {
    let judges = std::env::var_os("GPUDERBY_JUDGES").expect("GPUDERBY_JUDGES");
    let user = Mesa::fetched().user();
    std::fs::write(user.file("model.gguf"), model()).unwrap();
    let mut capture = user.command("capture -o token --device sim:gfx1030 --");
    capture.arg(Path::new(&judges).join("bin/llama-simple"));
    capture.args(["-m", "model.gguf", "-n", "4", PROMPT]);
    let finished = User::finish(capture);
    assert_ends(
        &finished,
        0,
        &["one steady repetition of work that runs 3 times"],
    );

    // The prompt gives the first token, and the second repetition the third.
    let (_, generated) = finished.stdout.trim().split_once(PROMPT).unwrap();
    let token = generated.chars().nth(2).unwrap();
    assert_replays(&user, "token", "sim:gfx1030", "direct,vulkan");
    user.numpy(&format!(
        "from string import ascii_letters, digits
assert ('??? ' + ascii_letters + digits)[np.load('result.npy').argmax()] == {token:?}"
    ));
    let overhead =
        user.json("overhead token/job.toml --device sim:gfx1030,null --path direct --samples 1");
    let direct = path(&overhead, "direct");
    assert!(direct["submissions"] == 1 && direct["dispatches"].as_u64() > Some(20));
}
