//! The hot paths: a submission, a buffer from the pool, a kernel from the cache, and the CPU's code.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use gpuderby::exec::overhead::Exercise;
use gpuderby::exec::{self, Options};
use gpuderby::kernel::cache::{Cache, Key};
use gpuderby::path::direct::Direct;
use gpuderby::path::gpu::{self, Gpu};
use gpuderby::path::pool::Pool;
use gpuderby::path::{Memory, PathKind};
use gpuderby::tensor::slices;
use gpuderby::work::{Choice, Request};

const WORKS: [&str; 9] = [
    "gemm m=512 n=512 k=512",
    "conv2d n=1 c=64 h=56 w=56 k=64 r=3 s=3 pad=1",
    "gemv m=2048 n=2048 dtype=f16",
    "dot n=1048576",
    "axpy n=1048576",
    "map n=1048576 expr=relu(a+b)",
    "search q=1 n=5000 d=768",
    "search q=100 n=1000 d=512",
    "quantize n=5000 d=768",
];

/// It completes each submission at once, and hides any real GPU.
fn null_gpu() -> Gpu {
    static ACTIVE: std::sync::Once = std::sync::Once::new();
    ACTIVE.call_once(|| gpuderby_sim::activate("gfx1100,null").unwrap());
    gpu::list_render_nodes().remove(0)
}

fn submission(criterion: &mut Criterion) {
    let gpu = null_gpu();
    for path in [PathKind::Direct, PathKind::Vulkan, PathKind::Opengl] {
        let (mut meter, _) =
            exec::open_meter(path, &gpu.clone().into(), &Options::default()).unwrap();
        let mut group = criterion.benchmark_group(format!("{path} on the null simulator"));
        for (name, exercise) in [
            ("submit", Exercise::Record(1)),
            ("resubmit", Exercise::Resubmit),
            ("record 1,000", Exercise::Record(1000)),
            ("replay 1,000", Exercise::Replay(1000)),
        ] {
            group.throughput(Throughput::Elements(exercise.dispatches().into()));
            group.bench_function(name, |bencher| {
                bencher.iter_custom(|times| meter.repeat(exercise, times as u32).unwrap());
            });
        }
    }
}

fn reuse(criterion: &mut Criterion) {
    let mut path = Direct::open(Some(&null_gpu()), &Default::default()).unwrap();
    let pool = Pool::default();
    criterion.bench_function("a buffer from the pool", |bencher| {
        bencher.iter(|| pool.lease(&mut path, 1 << 20, Memory::Device).unwrap());
    });
    let (cache, source) = (Cache::new(None), [7; 4096]);
    criterion.bench_function("a kernel from the cache", |bencher| {
        bencher.iter(|| {
            let key = Key::new("a compiler", [black_box(&source[..])]);
            cache.get_or_make(key, || Ok::<_, Infallible>(source.into()))
        });
    });
}

fn cpu(criterion: &mut Criterion) {
    let context = exec::open(PathKind::Cpu, &Default::default(), &Options::default()).unwrap();
    let mut group = criterion.benchmark_group("cpu");
    for words in WORKS {
        let work = words.parse::<Request>().unwrap().work().unwrap();
        let mut candidate = context
            .prepare(&work.chain, &Choice::new(PathKind::Cpu))
            .unwrap();
        candidate.upload(&slices(&work.inputs)).unwrap();
        let mut run = |_| candidate.run(Duration::ZERO).unwrap().host;
        group.throughput(Throughput::Elements(work.chain.flops()));
        group.bench_function(words, |bencher| {
            bencher.iter_custom(|times| (0..times).map(&mut run).sum());
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    submission(&mut criterion);
    reuse(&mut criterion);
    cpu(&mut criterion);
    criterion.final_summary();
}
