//! Every prebuilt kernel on every generation. The program would choose a large tile only for work
//! that fills the GPU, so this drives the library itself.

use std::collections::HashSet;
use std::sync::Arc;

use gpuderby::exec::GpuContext;
use gpuderby::kernel::{Shader, prebuilt};
use gpuderby::ops::Form;
use gpuderby::path::direct::Direct;
use gpuderby::path::{Path, PathKind, gpu};
use gpuderby::race::{Entrant, race};
use gpuderby::store::Status;
use gpuderby::work::{Choice, Request, Variant, prebuilt, test_cases};

/// Each operation's test cases run in all of their configurations and forms that are prebuilt.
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
        let generation = gpuderby::kernel::amdgpu::generation_of(gpu.chip.as_deref().unwrap());
        let target = generation.unwrap().generic_target();
        let is_for_it = |it: &Shader| prebuilt::find(it.digests().1, target).is_some();
        let mut untried: HashSet<_> = prebuilt().into_iter().filter(is_for_it).collect();
        for words in test_cases() {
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
