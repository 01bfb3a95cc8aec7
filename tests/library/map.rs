//! Element-wise expressions: on every path and in every form, and from text and from the builder.

use std::sync::Arc;

use fastrand::Rng;
use gpuderby::exec::{Context, GpuContext};
use gpuderby::ops::Form;
use gpuderby::path::PathKind;
use gpuderby::race::{Entrant, Results};
use gpuderby::store::Status;
use gpuderby::work::{Choice, Operation, Request, Work};
use gpuderby::{DType, Expr, Fusion, Map, Policy, Runtime};

use crate::operations::{assert_right, assert_right_in, every_path, with_values};
use crate::support::{
    alone_on, bytes_moved, context, direct, entrant, race, simulated_gpus, vulkan, work,
};

const FORMS: [Form; 3] = [Form::Fused, Form::Separate, Form::Naive];

fn assert_right_in_every_form(work: &Work, entrants: &mut [Entrant]) -> [Results; 3] {
    FORMS.map(|form| assert_right_in(form, work, entrants))
}

/// Each step reads the one before, and most read an earlier one again.
fn random_expr(steps: usize, random: &mut Rng) -> Expr {
    let mut parts = Vec::from(["a", "b", "c"].map(Expr::input));
    let mut last = &parts[0] * &parts[1] - &parts[2];
    for _ in 0..steps {
        let other = match random.u8(..5) {
            0 => Expr::from(*random.choice(&[0.0, 0.1, -2.5, 3e4]).unwrap()),
            _ => random.choice(&parts).unwrap().clone(),
        };
        parts.push(last.clone());
        last = match random.u8(..22) {
            0 => -last,
            1 => last.abs(),
            2 => last.exp(),
            3 => last.log(),
            4 => last.sqrt(),
            5 => last.tanh(),
            6 => last.relu(),
            7 => last.gelu(),
            8 => last.sigmoid(),
            9 | 10 => last.min(other),
            11 | 12 => other.max(last),
            13 | 14 => last + other,
            15 | 16 => other - last,
            17 | 18 => last * other,
            19 => other / last,
            _ => last / other,
        };
    }
    last
}

/// Odd lengths and whole packs, with `b` and `c` often broadcast.
fn random_map(steps: usize, random: &mut Rng) -> Map {
    let shapes: [&[usize]; 6] = [&[1], &[1031], &[3, 43], &[5, 16], &[2, 3, 1, 8], &[3, 5, 7]];
    let whole = random.choice(shapes).unwrap();
    let [b, c] = [(); 2].map(|()| {
        let mut own = whole[random.usize(..=whole.len()) / 2..].to_vec();
        (own.iter_mut().filter(|_| random.u8(..3) == 0)).for_each(|size| *size = 1);
        own
    });
    let dtype = random.choice([DType::F32, DType::F16]).unwrap();
    let inputs = [("c", &c[..]), ("a", whole), ("b", &b)];
    Map::new(&random_expr(steps, random), dtype, &inputs).unwrap()
}

fn random_work(map: Map, random: &mut Rng) -> Work {
    let work = Work::random(Operation::from(map).into(), random.u64(..));
    let special = [f32::NAN, f32::INFINITY, -f32::INFINITY, 0.0, -0.0, 6e4];
    with_values(work, |x| match random.usize(..80) {
        index if index < special.len() => special[index],
        _ => 4.0 * x,
    })
}

#[test]
fn random_expressions_are_right_on_every_path_fused_and_unfused() {
    let (mut entrants, mut random) = (every_path(), Rng::with_seed(1));
    for steps in 0..9 {
        let work = random_work(random_map(steps, &mut random), &mut random);
        assert_right_in_every_form(&work, &mut entrants);
    }
    for words in ["map n=0", "map m=0 n=5 shapes=b:n dtype=f16"] {
        assert_right_in_every_form(&work(words), &mut entrants);
    }
    assert_right(&work("map n=7 expr=a dtype=f16"), &mut entrants);
}

#[test]
fn on_the_cpu_every_form_of_a_long_expression_gives_the_same_bits() {
    let mut entrants = [entrant(PathKind::Cpu, context(PathKind::Cpu))];
    let mut random = Rng::with_seed(2);
    let mut works = vec![
        work("map m=301 n=467 shapes=b:n,c:m1 expr=relu(a+b)*c-a"),
        work("map n=999 expr=t=a+b;relu(t)-t"),
    ];
    for steps in 0..150 {
        works.push(random_work(
            random_map(steps % 40, &mut random),
            &mut random,
        ));
    }
    for work in works {
        let all = assert_right_in_every_form(&work, &mut entrants).map(|results| {
            let values = results.outcomes[0].outputs[0].slice().to_f32();
            // Neither the sign of a zero nor the payload of a NaN is promised.
            Vec::from_iter(values.iter().map(|&x| (!x.is_nan()).then_some(x)))
        });
        assert!(
            all[0] == all[1] && all[0] == all[2],
            "{}",
            work.chain.last()
        );
    }
}

#[test]
fn an_expression_survives_the_store_and_the_command_line() {
    let mut random = Rng::with_seed(3);
    for steps in 0..250 {
        let operation = Operation::from(random_map(steps, &mut random));
        let stored = serde_json::to_string(&operation).unwrap();
        assert_eq!(operation, serde_json::from_str(&stored).unwrap());
        let again = Request::from(&operation).operation().unwrap();
        assert_eq!(
            (again.outputs(), again.bytes(), again.flops()),
            (operation.outputs(), operation.bytes(), operation.flops()),
            "{operation}"
        );
    }
}

#[test]
fn relu_of_a_sum_moves_three_arrays_fused_and_five_unfused() {
    const LENGTH: u64 = 16_384;
    alone_on(&["gfx900", "gfx1100"], |gpu| {
        let context = GpuContext::new(direct(gpu));
        for (dtype, size) in [("f32", 4), ("f16", 2)] {
            let work = work(&format!("map n={LENGTH} expr=relu(a+b) dtype={dtype}"));
            for (form, arrays) in FORMS.into_iter().zip([3, 5, 5]) {
                let mut choice = Choice::new(PathKind::Direct);
                choice.form = Some(form);
                let mut candidate = context.prepare(&work.chain, &choice).unwrap();
                let inputs = Vec::from_iter(work.inputs.iter().map(|it| it.slice()));
                candidate.upload(&inputs).unwrap();
                let before = bytes_moved();
                candidate.run(Default::default()).unwrap();
                let (moved, least) = (bytes_moved() - before, arrays * LENGTH * size);
                assert!(
                    (least..=least * 105 / 100).contains(&moved),
                    "{dtype}, fusion {form}: {moved} bytes for {least}"
                );
                assert_eq!(work.chain.last().passes(form).iter().sum::<u64>(), least);
            }
        }
    });
}

#[test]
fn work_beyond_a_limit_is_split_or_refused_with_both_numbers() {
    let mut small = GpuContext::new(direct(&simulated_gpus()[0]));
    small.limits_mut().groups[0] = 2;
    let mut entrants = [entrant(PathKind::Direct, Arc::new(small))];
    // Five work-groups a step.
    let all = assert_right_in_every_form(&work("map m=3 n=1501 shapes=b:n"), &mut entrants);
    let dispatches = all.map(|it| it.outcomes[0].setup.as_ref().unwrap().dispatches);
    assert_eq!(dispatches, [3, 6, 6]);

    let mut small = GpuContext::new(vulkan());
    small.limits_mut().bindings = 4;
    let mut entrants = [entrant(PathKind::Vulkan, Arc::new(small))];
    let work = work("map n=9 expr=a+b+c+d");
    let outcome = &race(&work, &mut entrants).outcomes[0];
    assert_eq!(outcome.status, Status::Unavailable);
    assert_eq!(
        outcome.reason.as_deref(),
        Some("fused, it binds 5 buffers, and the device allows 4")
    );
    entrants[0].choice.form = Some(Form::Separate);
    assert_eq!(race(&work, &mut entrants).outcomes[0].status, Status::Ok);
}

#[test]
fn a_mistake_is_pointed_at() {
    let cases = [
        ("relu(a + )", 10, "`relu(a + <HERE>)`: expected a number"),
        ("relu(a + b", 11, "`)`, but the expression ends"),
        ("a b", 3, "expected an operator, but found `b`"),
        ("", 1, "the expression ends"),
        ("é + rleu(a)", 5, "did you mean `relu`?"),
        ("max(a)", 6, "max takes two arguments"),
        ("exp(a, b)", 6, "exp takes one argument"),
        ("exp + 1", 1, "`(` must follow it"),
        ("a ** 2", 3, "no power operator"),
        ("a * 1e99", 5, "too large for f32"),
        ("a *\n2x", 5, "`2x` is not a number"),
        ("t = a + b", 10, "`;` and then the result"),
    ];
    for (text, column, words) in cases {
        let error = text.parse::<Expr>().unwrap_err();
        let message = error.to_string();
        assert_eq!(error.column(), Some(column), "{message}");
        assert!(
            message.contains(words) && !message.contains('\n'),
            "{message}"
        );
    }
}

#[test]
fn an_expression_past_a_limit_is_refused_and_one_at_it_is_not() {
    let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
    let steps = |count| format!("a{}", "+a".repeat(count));
    let inputs = |count| Vec::from_iter((0..count).map(|it| format!("x{it}"))).join("+");
    let padded = |bytes| format!("{:bytes$}", "a");
    let limits: [(&dyn Fn(usize) -> String, usize); 4] = [
        (&nested, 256),
        (&steps, 256),
        (&inputs, 32),
        (&padded, 32_768),
    ];
    for (text, limit) in limits {
        text(limit).parse::<Expr>().unwrap();
        let error = text(limit + 1).parse::<Expr>().unwrap_err().to_string();
        assert!(error.contains(&format!("limit of {limit}")), "{error}");
    }
    // Written out, this would have 2^1000000 steps.
    let doubled = (0..1_000_000).fold(Expr::input("a"), |it, _| &it + &it);
    let error = Map::new(&doubled, DType::F32, &[("a", &[1])]).unwrap_err();
    assert!(error.to_string().contains("limit of 256 steps"), "{error}");
}

#[test]
fn inputs_that_do_not_fit_the_expression_are_named() {
    let expr = Expr::input("x") + Expr::input("bias");
    let refusal = |inputs: &[(&str, &[usize])]| {
        let error = Map::new(&expr, DType::F32, inputs).unwrap_err();
        error.to_string()
    };
    assert!(refusal(&[("x", &[2]), ("bais", &[2])]).contains("did you mean `bais`?"));
    assert!(refusal(&[("x", &[2]), ("bias", &[2]), ("z", &[2])]).contains("`z` is not in"));
    assert!(refusal(&[("x", &[2, 3]), ("bias", &[2])]).contains("do not broadcast"));
    assert!(refusal(&[("x", &[1; 9]), ("bias", &[])]).contains("9 axes, over the limit of 8"));
}

#[test]
fn a_built_expression_runs_in_a_steady_loop_without_allocating() {
    let (x, bias) = (Expr::input("x"), Expr::input("bias"));
    let expr = (&x - &bias).relu() * 2.0 + (&x / 4.0).max(-bias);
    let map = Map::new(&expr, DType::F32, &[("bias", &[3]), ("x", &[2, 1])]).unwrap();
    for fusion in [Fusion::On, Fusion::Off] {
        let builder = Runtime::builder().paths(&[PathKind::Cpu]).without_store();
        let builder = builder.policy(Policy::Manual).fusion(fusion);
        let (runtime, mut y) = (builder.open().unwrap(), [0.0f32; 6]);
        let mut call = || {
            let inputs: [&[f32]; 2] = [&[-3.0, 0.0, 3.0], &[1.0, 8.0]];
            runtime.run(&map, &inputs, &mut y).unwrap();
        };
        call();
        let allocations = allocation_counter::measure(|| (0..100).for_each(|_| call()));
        assert_eq!(allocations.count_total, 0);
        assert_eq!(y, [11.0, 2.25, 0.25, 25.0, 18.0, 12.0]);
    }
}
