//! What choosing costs: a remembered call, a mixed run on a warm store, and a cold store. And
//! what the profiler costs.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use criterion::Criterion;
use gpuderby::ops::Form;
use gpuderby::select::Summary;
use gpuderby::{Axpy, Gemm, Operation, PathKind, Profiler, Runtime};

const SIZES: [usize; 8] = [48, 64, 96, 128, 192, 256, 384, 512];
const MIXED_CALLS: usize = 40_000;

fn open(store: &Path) -> Runtime {
    Runtime::builder().store(store).open().unwrap()
}

/// Reads and writes that this thread has made, of files or of anything else.
fn system_calls() -> u64 {
    let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap_or_default();
    counts
        .lines()
        .filter(|line| line.starts_with("sysc"))
        .filter_map(|line| line.split_once(' ')?.1.parse::<u64>().ok())
        .sum()
}

fn remembered_choice(criterion: &mut Criterion, store: &Path) {
    let (runtime, axpy) = (open(store), Axpy::new(1, 2.0));
    let mut y = [0.0];
    let mut call = || runtime.run(black_box(axpy), &[&[0.0]], &mut y).unwrap();
    println!("one element goes to {}", call().path);
    criterion.bench_function("remembered/through the runtime", |bencher| {
        bencher.iter(&mut call)
    });

    let (first, second) = (system_calls(), system_calls());
    (0..100_000).for_each(|_| drop(call()));
    println!(
        "100,000 more calls made {} reads and writes\n",
        system_calls() - second - (second - first)
    );
    let operation = Operation::from(axpy);
    criterion.bench_function("remembered/the arithmetic alone", |bencher| {
        bencher.iter(|| {
            black_box(&operation).run_on_cpu(
                Form::Fused,
                &[(&[0f32]).into()],
                &mut [(&mut y).into()],
            )
        });
    });
}

/// A call on the CPU passes one span and one check of the same flag.
fn profiler(criterion: &mut Criterion, store: &Path) {
    let (runtime, axpy, mut y) = (open(store), Axpy::new(1, 2.0), [0.0]);
    for state in ["off", "on"] {
        let _profiler = (state == "on").then(Profiler::start);
        let mut group = criterion.benchmark_group(format!("profiler {state}"));
        group.bench_function("a span", |bencher| {
            bencher.iter(|| Profiler::span(black_box("step")).with("batch", black_box(1)));
        });
        group.bench_function("a remembered call", |bencher| {
            bencher.iter(|| runtime.run(black_box(axpy), &[&[0.0]], &mut y).unwrap());
        });
    }
}

/// Products of mixed sizes, in a seeded order.
struct Mix {
    operand: Vec<f32>,
    output: Vec<f32>,
}

impl Mix {
    fn time(&mut self, size: usize, compute: impl FnOnce(Gemm, &[&[f32]], &mut [f32])) -> Duration {
        let (operand, start) = (&self.operand[..size * size], Instant::now());
        compute(
            Gemm::new(size, size, size),
            &[operand, operand],
            &mut self.output[..size * size],
        );
        start.elapsed()
    }

    fn through(&mut self, runtime: &Runtime, size: usize, probes: &mut usize) -> Duration {
        self.time(size, |gemm, inputs, output| {
            *probes += usize::from(runtime.run(gemm, inputs, output).unwrap().probed.is_some())
        })
    }
}

fn mixed_sizes(store: &Path) {
    let mut mix = Mix {
        operand: vec![0.5; 512 * 512],
        output: vec![0.0; 512 * 512],
    };
    let (mut probes, start) = (0, Instant::now());
    let runtime = open(store);
    SIZES
        .iter()
        .for_each(|&size| _ = mix.through(&runtime, size, &mut probes));
    let cold = start.elapsed();
    println!(
        "cold store: {cold:.2?} to open and to make {probes} races for {} sizes",
        SIZES.len()
    );

    // What a call would cost on each path if it were always used.
    let statistics = SIZES.map(|size| runtime.statistics(Gemm::new(size, size, size)).unwrap());
    let mean_cost = |pick: &dyn Fn(&gpuderby::VariantStatistics) -> bool| {
        let cost = |race: &gpuderby::Statistics| {
            let variant = race.variants.iter().find(|variant| pick(variant))?;
            Some(variant.median? + variant.transfer.unwrap_or_default())
        };
        Some(statistics.iter().map(cost).sum::<Option<Duration>>()? / SIZES.len() as u32)
    };
    let chosen = mean_cost(&|variant| variant.selected).unwrap();
    for &path in PathKind::ALL {
        match mean_cost(&|variant| variant.path == path).map(|cost| cost.saturating_sub(chosen)) {
            Some(Duration::ZERO) => {
                println!("  against always {path}: never repaid, as it wins every size")
            }
            Some(saved) => println!(
                "  against always {path}: repaid after {:.0} calls",
                cold.div_duration_f64(saved)
            ),
            None => {}
        }
    }
    drop(runtime);

    let start = Instant::now();
    let runtime = open(store);
    let opening = start.elapsed();
    let (mut differences, mut bare, mut probes) = (Vec::new(), 0.0, 0);
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..MIXED_CALLS {
        let size = SIZES[random.usize(..SIZES.len())];
        let mut pair = [Duration::ZERO; 2];
        // The second of a pair finds the caches warm, so the order is drawn too.
        for side in if random.bool() { [0, 1] } else { [1, 0] } {
            pair[side] = match side {
                0 => mix.through(&runtime, size, &mut probes),
                _ => mix.time(size, |gemm, inputs, output| {
                    let inputs = [inputs[0].into(), inputs[1].into()];
                    Operation::from(gemm)
                        .run_on_cpu(Form::Fused, &inputs, &mut [output.into()])
                        .unwrap()
                }),
            };
        }
        differences.push(pair[0].as_secs_f64() - pair[1].as_secs_f64());
        bare += pair[1].as_secs_f64();
    }
    let (extra, calls) = (Summary::of(differences).unwrap(), MIXED_CALLS as f64);
    let [percent, noise] = [
        extra.mean * calls,
        1.96 * extra.stddev.unwrap() * calls.sqrt(),
    ]
    .map(|seconds| 100.0 * seconds / bare);
    println!(
        "warm store: {opening:.1?} to open; {MIXED_CALLS} calls take {bare:.2} s straight on the CPU code,"
    );
    println!("  and {percent:+.2}% (95%: +-{noise:.2}) through the runtime, with {probes} races");
}

fn main() {
    let folder = tempfile::TempDir::new().unwrap();
    let mut criterion = Criterion::default().configure_from_args();
    remembered_choice(&mut criterion, &folder.path().join("remembered"));
    profiler(&mut criterion, &folder.path().join("remembered"));
    // It is long, so it is left out when any benchmarks are named.
    if std::env::args().skip(1).all(|word| word.starts_with('-')) {
        mixed_sizes(&folder.path().join("mixed"));
    }
    criterion.final_summary();
}
