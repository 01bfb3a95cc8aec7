//! What the kernel cache, the buffer pool and pipelining each save against going without.

use std::collections::VecDeque;
use std::process::Command;
use std::time::Instant;

use gpuderby::exec::{Context, GpuContext};
use gpuderby::kernel::Kernel;
use gpuderby::path::direct::Direct;
use gpuderby::path::gpu::{self, Gpu};
use gpuderby::path::opengl::{OpenGl, ShaderForm};
use gpuderby::path::pool::Pool;
use gpuderby::path::vulkan::Vulkan;
use gpuderby::path::{Path, Program};
use gpuderby::select::Summary;
use gpuderby::tensor::slices;
use gpuderby::work::{Choice, Request};
use gpuderby::{Axpy, PathKind, Policy, Runtime, Sequence};
use serde_json::json;

const TURNS: usize = 9;
const ELEMENTS: usize = 1 << 20;
const BATCHES: usize = 24;
/// Tells a child process what to measure.
const TASK: &str = "GPUDERBY_BENCH_TASK";
/// The direct path is measured here only, where no packet can reach a real GPU.
const SIMULATED: &str = "gfx1030,null";

/// Evaluates `$body` with `$open` as a way to open the path, whose type differs.
macro_rules! with_path {
    ($kind:expr, $open:ident => $body:expr) => {{
        let gpus = gpu::list();
        let gpu: Option<&Gpu> = gpu::best(&gpus);
        match $kind {
            PathKind::Direct => {
                let $open = || Direct::open(gpu, &Default::default()).unwrap();
                $body
            }
            PathKind::Vulkan => {
                let $open = || Vulkan::open(gpu, Default::default()).unwrap();
                $body
            }
            kind => {
                let is_text = kind == PathKind::Opengl;
                let form = if is_text {
                    ShaderForm::Glsl
                } else {
                    ShaderForm::Spirv
                };
                let $open = || OpenGl::open(gpu, form).unwrap();
                $body
            }
        }
    }};
}

fn seconds(action: impl FnOnce()) -> f64 {
    let start = Instant::now();
    action();
    start.elapsed().as_secs_f64()
}

fn wants_json() -> bool {
    std::env::args().any(|word| word == "--json")
}

/// Takes samples without and with in turns, after one of each to warm up, and prints their medians.
fn compare(what: &str, path: PathKind, setting: &str, mut sample: impl FnMut(bool) -> f64) {
    let turns = Vec::from_iter((0..=TURNS).map(|_| [false, true].map(&mut sample)));
    let median = |side: usize| {
        Summary::of(turns[1..].iter().map(|turn| turn[side]))
            .unwrap()
            .median
    };
    let [without, with] = [0, 1].map(|side| 1e3 * median(side));
    let gain = without / with;
    if wants_json() {
        let row = json!({ "what": what, "path": path, "setting": setting, "gain": gain });
        return println!("{row}");
    }
    let name = format!("{what}: {path}{setting}");
    println!("{name:<58} {without:>9.2} ms {with:>9.2} ms {gain:>8.2}x");
}

fn child(task: &str, kind: PathKind, simulated: bool) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .env(TASK, format!("{task} {kind}"))
        .args(std::env::args().skip(1));
    command.envs(simulated.then_some(("GPUDERBY_SIM", SIMULATED)));
    command
}

/// From the GLSL of the matrix product to a kernel on an open device, as a user's shader goes.
fn load_from_source(mut path: impl Path) {
    let shaders = gpuderby::prebuilt_shaders();
    let shader = shaders
        .iter()
        .find(|shader| shader.module().starts_with("gemm"))
        .unwrap();
    let time = seconds(|| {
        let kernel = Kernel::from_glsl("gemm", &shader.text(), shader.constants().clone());
        Program::load(&mut path, &kernel.unwrap()).unwrap();
    });
    println!("{time}");
}

/// Each sample is a new process. Mesa's own cache is the same on both sides.
fn cache(kind: PathKind, simulated: bool, mesa_caches: bool) {
    let folder = tempfile::tempdir().unwrap();
    let place = if simulated { ", simulated" } else { "" };
    let mesa = if mesa_caches {
        ""
    } else {
        ", Mesa's cache off"
    };
    compare("cache", kind, &format!("{place}{mesa}"), |with| {
        let ours = if with {
            folder.path().join("ours")
        } else {
            "off".into()
        };
        let output = child("load", kind, simulated)
            .env("GPUDERBY_CACHE", ours)
            .env("MESA_SHADER_CACHE_DIR", folder.path())
            .env("MESA_SHADER_CACHE_DISABLE", (!mesa_caches).to_string())
            .output()
            .unwrap();
        let time = String::from_utf8_lossy(&output.stdout).trim().parse();
        time.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    });
}

/// Prepares `axpy`, computes it once and drops it, as happens to each size that is seen only once.
fn pool<P: Path>(kind: PathKind, open: impl Fn() -> P) {
    let work = format!("axpy n={ELEMENTS}")
        .parse::<Request>()
        .unwrap()
        .work()
        .unwrap();
    let contexts =
        [Pool::keeping(0), Pool::default()].map(|pool| GpuContext::new(open()).with_pool(pool));
    let mut outputs = [(); 2].map(|()| vec![0.0_f32; ELEMENTS]);
    compare(
        "pool",
        kind,
        &format!(", {}", contexts[0].identity().kind),
        |with| {
            let (context, output) = (
                &contexts[usize::from(with)],
                &mut outputs[usize::from(with)],
            );
            seconds(|| {
                let mut candidate = context.prepare(&work.chain, &Choice::new(kind)).unwrap();
                let outputs = &mut [output.as_mut_slice().into()];
                candidate
                    .compute(&work.chain, &slices(&work.inputs), outputs)
                    .unwrap();
            })
        },
    );
    assert!(outputs[0] == outputs[1], "the answers differ");
}

/// A stream whose batches the host has to make and to read: one after another, or three in flight.
fn pipelining(kind: PathKind) {
    let runtime = Runtime::builder().paths(&[kind]).policy(Policy::Manual);
    let runtime = runtime.without_store().open().unwrap();
    let [mut plain, mut piped] = [(); 2].map(|()| {
        let mut sequence = Sequence::new();
        let (x, y) = (
            sequence.input(ELEMENTS),
            sequence.resident(vec![1.0_f32; ELEMENTS]),
        );
        sequence.push(Axpy::new(ELEMENTS, 2.0), &[x, y]).unwrap();
        runtime.load(sequence).unwrap()
    });
    let (mut pipeline, mut events) = (piped.pipeline(3).unwrap(), VecDeque::new());
    let (mut input, mut output) = (vec![0.0_f32; ELEMENTS], vec![0.0_f32; ELEMENTS]);
    let check = |output: &[f32], number: usize| {
        let expected = 2.0 * number as f32 + 1.0;
        assert!(
            output.iter().all(|&value| value == expected),
            "a wrong answer"
        );
    };
    let device = gpu::best(&gpu::list()).map_or("software".into(), |gpu| gpu.kind.to_string());
    compare("pipelining", kind, &format!(", {device}"), |with| {
        let stream = || {
            for number in 0..BATCHES {
                input.fill(number as f32);
                if !with {
                    plain.run(&[&input], &mut output).unwrap();
                    check(&output, number);
                    continue;
                }
                events.push_back((number, pipeline.submit(&[&input]).unwrap()));
                let left_in_flight = if number + 1 < BATCHES { 2 } else { 0 };
                for (number, event) in events.drain(..events.len().saturating_sub(left_in_flight)) {
                    pipeline.wait(&event, &mut output).unwrap();
                    check(&output, number);
                }
            }
        };
        seconds(stream) / BATCHES as f64
    });
}

fn main() {
    if let Ok(task) = std::env::var(TASK) {
        if let Ok(host) = std::env::var("GPUDERBY_SIM") {
            gpuderby_sim::activate(&host).unwrap();
        }
        let (task, kind) = task.split_once(' ').unwrap();
        let kind: PathKind = kind.parse().unwrap();
        return match task {
            "load" => with_path!(kind, open => load_from_source(open())),
            _ => with_path!(kind, open => pool(kind, open)),
        };
    }
    if !wants_json() {
        println!("{:<58} {:>12} {:>12} {:>9}", "", "without", "with", "gain");
    }
    for kind in [PathKind::Vulkan, PathKind::Opengl, PathKind::OpenglSpirv] {
        cache(kind, false, true);
    }
    cache(PathKind::Direct, true, true);
    cache(PathKind::Vulkan, true, true);
    cache(PathKind::Vulkan, true, false);
    for (kind, simulated) in [
        (PathKind::Vulkan, false),
        (PathKind::Opengl, false),
        (PathKind::Direct, true),
    ] {
        assert!(child("pool", kind, simulated).status().unwrap().success());
    }
    for kind in [PathKind::Vulkan, PathKind::Opengl] {
        pipelining(kind);
    }
}
