//! Every prebuilt kernel on every generation. The program would choose a large tile only for work
//! that fills the GPU, so this drives the library itself.

use std::collections::HashSet;
use std::sync::Arc;

use gpuderby::exec::GpuContext;
use gpuderby::ops::Form;
use gpuderby::path::direct::Direct;
use gpuderby::path::{Path, PathKind, gpu};
use gpuderby::race::{Entrant, race};
use gpuderby::store::Status;
use gpuderby::work::{Choice, Request, Variant};

/// Each runs in all of its configurations and forms that are prebuilt.
const WORKS: &[&str] = &[
    "gemm m=127 n=125 k=19 trans_b=1 alpha=1.7 beta=0.3",
    "conv2d c=2 h=17 w=25 k=127 pad=1 stride=2",
    "gemm m=33 n=129 k=9 trans_a=1 beta=2 bias=1 activation=gelu dtype=f16",
    "conv2d n=2 c=2 h=5 w=7 k=18 groups=2 bias=1 batch_norm=1 activation=relu dtype=f16",
    "conv2d c=3 h=9 w=7 k=6 groups=3 bias=1 batch_norm=1 activation=tanh",
    "conv2d c=3 h=9 w=7 k=3 groups=3 pad=1 dtype=f16",
    "gemv m=9 n=301 beta=2 incy=-2",
    "gemv m=9 n=8200 incx=-1 dtype=f16",
    "gemv m=300 n=9 trans_a=1 incx=2",
    "gemv m=9 n=300 trans_a=1 beta=2 dtype=f16",
    "dot n=4099 incy=-3",
    "nrm2 n=4099 dtype=f16",
    "scal n=1027 alpha=1.7 incx=3 dtype=f16",
    "axpy n=1027 alpha=1.7",
    "map n=1027",
    "map n=2061 dtype=f16",
    "map m=3 n=43 shapes=b:n,c:m1 expr=min(gelu(a-b),tanh(c)/sigmoid(a))*max(exp(-b),log(sqrt(abs(a))))",
    "map m=3 n=40 shapes=b:n,c:m1 dtype=f16 expr=min(gelu(a-b),tanh(c)/sigmoid(a))*max(exp(-b),log(sqrt(abs(a))))",
    "distances q=2 n=9 d=512",
    "distances n=3 d=512 dtype=f16 metric=dot",
    "distances n=3 d=512 quantized=true metric=euclidean",
    "distances n=3 d=768 metric=euclidean",
    "distances n=3 d=768 dtype=f16",
    "distances n=3 d=768 quantized=true",
    "distances q=2 n=67 d=21 dtype=f16 metric=euclidean",
    "search n=1030 d=3 k=300 metric=dot",
    "normalize n=3 d=768 dtype=f16",
    "quantize n=3 d=512 dtype=f16",
    "quantize n=3 d=768",
];

#[test]
fn every_prebuilt_kernel_is_right_on_every_generation() {
    gpuderby_sim::activate("gfx900+gfx1010+gfx1030+gfx1100+gfx1151+gfx1201").unwrap();
    let gpus = gpu::list_render_nodes();
    assert_eq!(gpus.len(), 6);
    for gpu in gpus {
        let direct = Direct::open(Some(&gpu), &Default::default()).unwrap();
        let limits = direct.limits().clone();
        let mut entrants = [Entrant::new(
            Choice::new(PathKind::Direct),
            Ok(Arc::new(GpuContext::new(direct))),
        )];
        let mut untried: HashSet<_> = gpuderby::work::prebuilt().into_iter().collect();
        for words in WORKS {
            let work = words.parse::<Request>().unwrap().work().unwrap();
            let (operation, mut plans) = (work.chain.last(), Vec::new());
            let usual = vec![operation.default_config(&limits)];
            for config in [
                usual,
                operation.rivals(&limits),
                operation.tuning_space(&limits),
            ]
            .concat()
            {
                for form in [Form::Fused, Form::Separate, Form::Naive] {
                    let choice = &mut entrants[0].choice;
                    (choice.variant, choice.form) = (Variant::Kernel(config.clone()), Some(form));
                    let plan = work.chain.plan(choice, &limits).unwrap();
                    if plans.contains(&plan) || !work.chain.is_prebuilt(choice, &limits) {
                        continue;
                    }
                    let results = race(&work, &mut entrants, &Default::default(), |_| {});
                    let outcome = &results.outcomes[0];
                    assert_eq!(
                        outcome.status,
                        Status::Ok,
                        "{words} on {}: {}",
                        gpu.name,
                        outcome.complaint()
                    );
                    untried.retain(|shader| plan.dispatches.iter().all(|it| it.shader != *shader));
                    plans.push(plan);
                }
            }
        }
        let untried = Vec::from_iter(untried.iter().map(ToString::to_string));
        assert!(
            untried.is_empty(),
            "on {}, no work ran {untried:?}",
            gpu.name
        );
    }
}
