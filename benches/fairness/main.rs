//! Whether the `vulkan` path is a fair rival: its cost of submission beside a hand-written loop's
//! and beside wgpu's, on the device that `auto` means.

#[allow(unsafe_code)]
mod by_hand;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use gpuderby::exec::overhead::Exercise;
use gpuderby::exec::{self, Options};
use gpuderby::path::{PathKind, gpu};
use gpuderby::select::Summary;
use serde_json::json;

use by_hand::ByHand;

const TURNS: usize = 101;
const SAMPLE: Duration = Duration::from_millis(3);
/// Names the program that `benches/wgpu` builds. Without it, wgpu is left out.
const WGPU: &str = "GPUDERBY_WGPU_PEER";

/// Does an exercise some times over, and gives the time of all.
type Rival<'a> = &'a mut dyn FnMut(Exercise, u32) -> Duration;

/// Prints the median of each, and the median of the ratios of their turns.
fn compare(driver: &str, peer: &str, exercise: Exercise, mut rivals: [Rival; 2]) {
    let warm = rivals.each_mut().map(|run| run(exercise, 3) / 3);
    let times = SAMPLE
        .div_duration_f64(warm[0].min(rivals[0](exercise, 1)))
        .ceil() as u32;
    let count = f64::from(times * exercise.dispatches());
    let turn = |_| (rivals.each_mut()).map(|run| run(exercise, times).as_nanos() as f64 / count);
    let turns = Vec::from_iter((0..TURNS).map(turn));
    let median = |of: fn(&[f64; 2]) -> f64| Summary::of(turns.iter().map(of)).unwrap().median;
    let [ours, theirs] = [median(|turn| turn[0]), median(|turn| turn[1])];
    let ratio = median(|turn| turn[0] / turn[1]);
    let what = match exercise {
        Exercise::Record(1) => "record, submit and wait",
        Exercise::Resubmit => "resubmit",
        _ => "one of 1,000 dependent dispatches",
    };
    if std::env::args().any(|word| word == "--json") {
        let ns = [ours, theirs];
        let row = json!({ "what": what, "peer": peer, "driver": driver, "ns": ns, "ratio": ratio });
        return println!("{row}");
    }
    println!(
        "{what:<34} {ours:>7.0} ns, {peer:<4} {theirs:>7.0} ns: {ratio:.2} times its time, on {driver}"
    );
}

fn main() {
    let simulation = std::env::var("GPUDERBY_SIM").ok();
    if let Some(host) = &simulation {
        gpuderby_sim::activate(host).unwrap();
    }
    let (gpus, options) = (gpu::list(), Options::default());
    let device = gpu::best(&gpus)
        .cloned()
        .map(Into::into)
        .unwrap_or_default();
    let (mut meter, _) = exec::open_meter(PathKind::Vulkan, &device, &options).unwrap();
    let identity = meter.identity().clone();
    let mut by_hand = ByHand::new(&identity.device);
    if !simulation.is_some_and(|host| host.contains("null")) {
        assert!(
            meter.is_right().unwrap() && by_hand.is_right(),
            "a wrong answer"
        );
    }

    let driver = format!("{} ({})", identity.driver, identity.kind);
    let mut ours = |exercise, times| meter.repeat(exercise, times).unwrap();
    for exercise in [
        Exercise::Record(1),
        Exercise::Resubmit,
        Exercise::Record(1000),
    ] {
        let mut theirs = |exercise, times| by_hand.repeat(exercise, times);
        compare(&driver, "ash", exercise, [&mut ours, &mut theirs]);
    }

    let Some(program) = std::env::var_os(WGPU) else {
        return;
    };
    let mut command = Command::new(program);
    command.arg(&identity.device).stdin(Stdio::piped());
    let mut peer = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(peer.stdout.take().unwrap()).lines();
    let mut theirs = |_, times| {
        writeln!(peer.stdin.as_ref().unwrap(), "{times}").unwrap();
        Duration::from_nanos(answers.next().unwrap().unwrap().parse().unwrap())
    };
    compare(
        &driver,
        "wgpu",
        Exercise::Record(1),
        [&mut ours, &mut theirs],
    );
    assert!(peer.wait().unwrap().success(), "wgpu's answer was wrong");
}
