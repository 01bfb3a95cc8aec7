//! `cpu` sgemm beside OpenBLAS, and what a submission on the direct path asks of the kernel.

use std::ffi::{CStr, c_char, c_int};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use gpuderby::ops::{Request, Work};
use gpuderby::path::{PathKind, gpu};
use gpuderby::race::{self, Candidate, LaneOptions};
use gpuderby::select::Summary;
use gpuderby_sim::Inspector;

const SIZE: usize = 1024;
const TURNS: usize = 40;
const RUNS_A_TURN: usize = 4;

fn work(words: &str) -> Work {
    words.parse::<Request>().unwrap().work().unwrap()
}

fn ready(
    path: PathKind,
    gpu: Option<&gpu::Gpu>,
    threads: usize,
    work: &Work,
) -> Box<dyn Candidate> {
    let options = LaneOptions {
        threads: NonZeroUsize::new(threads),
        ..LaneOptions::default()
    };
    let mut candidate = race::open(path, gpu, &options)
        .unwrap()
        .prepare(&work.chain, &Default::default())
        .unwrap();
    candidate
        .upload(&Vec::from_iter(
            work.inputs.iter().map(|input| input.slice()),
        ))
        .unwrap();
    candidate
}

/// The median nanoseconds of each of two rivals. They take turns, so that a noisy host hits both alike.
fn in_turns(mut rivals: [&mut dyn FnMut(); 2]) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..TURNS {
        for (run, times) in rivals.iter_mut().zip(&mut times) {
            // OpenBLAS's threads spin for a while after a call. The first run after that is cold.
            std::thread::sleep(Duration::from_millis(120));
            run();
            times.extend((0..RUNS_A_TURN).map(|_| {
                let start = Instant::now();
                run();
                start.elapsed().as_nanos() as f64
            }));
        }
    }
    times.map(|times| Summary::of(times).unwrap().median)
}

fn sgemm(criterion: &mut Criterion) {
    let blas = OpenBlas::load();
    let work = work(&format!("gemm m={SIZE} n={SIZE} k={SIZE}"));
    let (a, b, mut c) = (
        work.inputs[0].slice().of::<f32>(),
        work.inputs[1].slice().of::<f32>(),
        vec![0.0; SIZE * SIZE],
    );
    let mut thread_counts = vec![1, std::thread::available_parallelism().unwrap().get()];
    thread_counts.dedup();
    for threads in thread_counts {
        let mut cpu = ready(PathKind::Cpu, None, threads, &work);
        let mut ours = || _ = cpu.run(Duration::ZERO).unwrap();
        let mut theirs = || blas.sgemm(threads, a, b, &mut c);
        let mut group = criterion.benchmark_group("sgemm1024");
        group.throughput(Throughput::Elements(work.chain.flops()));
        group.bench_function(format!("cpu/{threads}"), |bencher| bencher.iter(&mut ours));
        group.bench_function(format!("openblas/{threads}"), |bencher| {
            bencher.iter(&mut theirs)
        });
        group.finish();

        let [ours, theirs] = in_turns([&mut ours, &mut theirs])
            .map(|nanoseconds| work.chain.flops() as f64 / nanoseconds);
        let answer = cpu.download().unwrap().outputs.remove(0);
        assert!(
            answer
                .slice()
                .of::<f32>()
                .iter()
                .zip(&c)
                .all(|(ours, theirs)| (ours - theirs).abs() < 1e-3),
            "the answers differ"
        );
        let (ratio, peer) = (ours / theirs, blas.configuration());
        println!(
            "threads={threads}: cpu {ours:.0} GFLOPS, {peer} {theirs:.0} GFLOPS, ratio {ratio:.2}\n"
        );
    }
}

fn direct_submission(criterion: &mut Criterion) {
    gpuderby_sim::activate("gfx1100,null").unwrap();
    let mut direct = ready(
        PathKind::Direct,
        gpu::list_render_nodes().first(),
        0,
        &work("axpy n=1"),
    );
    let node = Inspector::all().remove(0);
    let (before, mut runs) = (node.counters().calls("CS"), 0u64);
    let mut run = |_| {
        runs += 1;
        direct.run(Duration::ZERO).unwrap().host
    };
    criterion.bench_function("direct/resubmit on the null simulator", |bencher| {
        bencher.iter_custom(|count| (0..count).map(&mut run).sum());
    });
    if runs > 0 {
        let ioctls = node.counters().calls("CS") - before;
        println!(
            "direct: {ioctls} CS ioctls for {runs} submits, {} a submit\n",
            ioctls as f64 / runs as f64
        );
    }
}

struct OpenBlas(libloading::Library);

#[allow(unsafe_code)]
impl OpenBlas {
    fn load() -> Self {
        // SAFETY: the system's OpenBLAS is trusted.
        Self(
            unsafe { libloading::Library::new("libopenblas.so.0") }
                .expect("OpenBLAS: install libopenblas0-pthread"),
        )
    }

    /// Its version, and the kernel that it chose for this processor.
    fn configuration(&self) -> String {
        // SAFETY: the type is that of cblas.h, and the string is static.
        unsafe {
            let get = self
                .0
                .get::<unsafe extern "C" fn() -> *const c_char>(b"openblas_get_config")
                .unwrap();
            CStr::from_ptr(get()).to_string_lossy().into_owned()
        }
    }

    fn sgemm(&self, threads: usize, a: &[f32], b: &[f32], c: &mut [f32]) {
        type Int = c_int;
        type Sgemm = unsafe extern "C" fn(
            Int,
            Int,
            Int,
            Int,
            Int,
            Int,
            f32,
            *const f32,
            Int,
            *const f32,
            Int,
            f32,
            *mut f32,
            Int,
        );
        const ROW_MAJOR: Int = 101;
        const PLAIN: Int = 111;
        assert_eq!([a.len(), b.len(), c.len()], [SIZE * SIZE; 3]);
        let n = SIZE as Int;
        // SAFETY: the types are those of cblas.h, and all three matrices are n by n.
        unsafe {
            self.0
                .get::<unsafe extern "C" fn(Int)>(b"openblas_set_num_threads")
                .unwrap()(threads as Int);
            let sgemm = self.0.get::<Sgemm>(b"cblas_sgemm").unwrap();
            sgemm(
                ROW_MAJOR,
                PLAIN,
                PLAIN,
                n,
                n,
                n,
                1.0,
                a.as_ptr(),
                n,
                b.as_ptr(),
                n,
                0.0,
                c.as_mut_ptr(),
                n,
            );
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    sgemm(&mut criterion);
    direct_submission(&mut criterion);
    criterion.final_summary();
}
