//! What the tests of this binary share.

use std::sync::Arc;

use std::sync::OnceLock;

use gpuderby::exec::{self, Context, GpuContext};
use gpuderby::kernel::Kernel;
use gpuderby::path::direct::Direct;
use gpuderby::path::gpu::{self, Gpu};
use gpuderby::path::vulkan::{self, Vulkan};
use gpuderby::path::{Launch, Path, PathKind, Program};
use gpuderby::race::{self, Entrant, Protocol, Results};
use gpuderby::work::{Choice, Request, Work};

/// A process has one simulated host. This one leaves out GFX12, at the sight of which Mesa 22
/// lists no Vulkan device at all.
pub fn simulated_gpus() -> &'static [Gpu] {
    static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
    GPUS.get_or_init(|| {
        gpuderby_sim::activate("gfx1100+gfx900+gfx1010+gfx1030").unwrap();
        gpu::list_render_nodes()
    })
}

/// All but those that need `/dev/kfd`, which the program's tests have.
pub const PATHS: &[PathKind] = &[
    PathKind::Direct,
    PathKind::Vulkan,
    PathKind::Opengl,
    PathKind::OpenglSpirv,
    PathKind::Cpu,
];

pub fn direct(gpu: &Gpu) -> Direct {
    Direct::open(Some(gpu), &Default::default()).unwrap()
}

/// lavapipe, under the validation layer with its synchronization checks.
pub fn vulkan() -> Vulkan {
    // Drivers list the render nodes when they load, so the host must not change after that.
    simulated_gpus();
    Vulkan::open(
        None,
        vulkan::Options {
            validate: true,
            ..Default::default()
        },
    )
    .unwrap()
}

/// A path with no GPU: simulated, in software, or on the host.
pub fn context(path: PathKind) -> Arc<dyn Context> {
    let gpu = &simulated_gpus()[0];
    match path {
        PathKind::Direct => Arc::new(GpuContext::new(direct(gpu))),
        PathKind::Vulkan => Arc::new(GpuContext::new(vulkan())),
        _ => exec::open(path, &Default::default(), &Default::default()).unwrap(),
    }
}

/// An entrant that is checked but not timed.
pub fn entrant(path: PathKind, context: Arc<dyn Context>) -> Entrant {
    Entrant::new(Choice::new(path), Ok(context))
}

/// Races by the usual rules.
pub fn race(work: &Work, entrants: &mut [Entrant]) -> Results {
    race::race(work, entrants, &Protocol::default(), |_| {})
}

pub fn work(words: &str) -> Work {
    words.parse::<Request>().unwrap().work().unwrap()
}

/// Runs one dispatch over buffers of words, one for each binding, and reads them all back.
pub fn dispatch<P: Path>(
    path: &mut P,
    kernel: &Kernel,
    groups: [u32; 3],
    push: &[u32],
    buffers: &mut [Vec<u32>],
) {
    let upload = |words: &Vec<u32>| {
        let buffer = path.allocate(4 * words.len()).unwrap();
        path.upload(&buffer, 0, bytemuck::cast_slice(words))
            .unwrap();
        std::sync::Arc::new(buffer)
    };
    let resident: Vec<_> = buffers.iter().map(upload).collect();
    let program = Program::load(path, kernel).unwrap();
    let push = bytemuck::cast_slice(push).to_vec();
    let launch = Launch::new(path.limits(), program, resident.clone(), groups, push).unwrap();
    let mut batch = path.record(vec![launch]).unwrap();
    path.run(&mut batch).unwrap();
    for (buffer, words) in resident.iter().zip(buffers) {
        path.download(buffer, 0, bytemuck::cast_slice_mut(words))
            .unwrap();
    }
}

/// The module that a program of spirv-tools makes of `input`.
pub fn spirv_tool(program: &str, flags: &[&str], input: &[u8]) -> Vec<u32> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = std::process::Command::new(program)
        .args(flags)
        .arg(file.path())
        .args(["-o", "-"])
        .output();
    let output = output.expect("a program of spirv-tools");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    bytemuck::pod_collect_to_vec(&output.stdout)
}

/// Runs one test of this binary again in a process of its own, where [`role`] gives `role`.
pub fn child(test: &str, role: &str) -> std::process::Command {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test, "--nocapture"])
        .env("GPUDERBY_TEST_ROLE", role);
    command.stdout(std::process::Stdio::piped());
    command
}

pub fn role() -> Option<String> {
    std::env::var("GPUDERBY_TEST_ROLE").ok()
}

/// Runs the calling test again in a process of its own, and there on each of these simulated GPUs.
/// Their jobs stay queued until they are waited for, and none may break a rule.
pub fn alone_on(chips: &[&str], test: impl Fn(&Gpu)) {
    if role().is_some() {
        let late = chips.iter().map(|chip| format!("{chip},latency-ms=60000"));
        gpuderby_sim::activate(&Vec::from_iter(late).join("+")).unwrap();
        let gpus = gpu::list_render_nodes();
        assert_eq!(gpus.len(), chips.len());
        return gpus.iter().for_each(test);
    }
    let thread = std::thread::current();
    let mut command = child(thread.name().unwrap(), "alone");
    let output = command
        .env("GPUDERBY_VULKAN_VALIDATION", "1")
        .output()
        .unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        stdout.contains(" 1 passed")
            && !stderr.contains("gpuderby-sim:")
            && !stderr.contains("validation layer"),
        "{stdout}{stderr}"
    );
}

/// How often the open simulated nodes have had an ioctl. Only a test that is alone can count.
pub fn ioctls(name: &str) -> u64 {
    let nodes = gpuderby_sim::Inspector::all();
    nodes.iter().map(|node| node.counters().calls(name)).sum()
}

/// What kernels on the open simulated nodes have loaded and stored. Only a test that is alone can count.
pub fn bytes_moved() -> u64 {
    let nodes = gpuderby_sim::Inspector::all().into_iter();
    let counters = nodes.map(|node| node.counters().shader);
    counters.map(|it| it.bytes_loaded + it.bytes_stored).sum()
}

/// Gives a child the RADV of `scripts/fetch-mesa25`.
pub fn use_mesa_25(command: &mut std::process::Command) {
    let folder =
        std::path::PathBuf::from(std::env::var_os("GPUDERBY_MESA25").expect("GPUDERBY_MESA25"));
    let libraries = folder.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    command.env("LD_LIBRARY_PATH", libraries);
    command.env(
        "VK_ICD_FILENAMES",
        folder.join("usr/share/vulkan/icd.d/radeon_icd.json"),
    );
}
