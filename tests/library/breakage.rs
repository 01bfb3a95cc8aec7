//! Kernels and candidates that are wrong on purpose. None may win.

use std::sync::Arc;

use std::time::Duration;

use gpuderby::Slice;
use gpuderby::exec::{Candidate, Context, GpuContext, Outputs, Sample, Setup};
use gpuderby::kernel::Kernel;
use gpuderby::path::{Identity, Limits, Path, PathError, PathKind};
use gpuderby::race::Protocol;
use gpuderby::store::Status;
use gpuderby::work::{Chain, Choice};

use crate::support::{context, direct, entrant, race, simulated_gpus, vulkan, work};

/// Races the built-in kernel with one piece of its text replaced, and gives the reason it lost.
pub fn verdict_on_edit<P: Path>(path: P, words: &str, (right, wrong): (&str, &str)) -> String {
    let work = work(words);
    let plan = work
        .chain
        .plan(&Choice::new(path.kind()), path.limits())
        .unwrap();
    let mut shaders = plan.dispatches.iter().map(|dispatch| &dispatch.shader);
    let shader = (shaders.find(|shader| shader.text().contains(right)))
        .unwrap_or_else(|| panic!("no shader has `{right}` any longer"));
    let source = shader.text();
    let kernel = Kernel::from_glsl(
        "edited",
        &source.replace(right, wrong),
        shader.constants().clone(),
    )
    .unwrap();
    let context = GpuContext::new(path);
    context.substitute(shader, &kernel).unwrap();

    let results = race(&work, &mut [entrant(PathKind::Vulkan, Arc::new(context))]);
    let outcome = &results.outcomes[0];
    assert_eq!(outcome.status, Status::Wrong, "{:?}", outcome.reason);
    assert!(
        results.preferences().next().is_none()
            && outcome.samples.is_empty()
            && outcome.outputs.is_empty()
    );
    outcome.reason.clone().unwrap()
}

#[test]
fn dropping_one_tile_of_a_long_sum_is_caught() {
    let one_term = (
        "place = advance(place, one)) {",
        "place = advance(place, one)) { if (depth == 51234) continue;",
    );
    assert!(
        verdict_on_edit(vulkan(), "gemm m=1 n=1 k=100000", one_term)
            .starts_with("on small integers")
    );

    let one_stage = (
        "multiply_stage(stage);",
        "if (terms != 4096) multiply_stage(stage);",
    );
    let reason = verdict_on_edit(
        direct(&simulated_gpus()[0]),
        "gemm m=2 n=2 k=8000",
        one_stage,
    );
    assert!(reason.starts_with("on small integers"), "{reason}");
}

#[test]
fn forgetting_alpha_beyond_the_first_tile_is_caught() {
    let edit = (
        "fma(vec4(p.alpha), sums, uintBitsToFloat(",
        "fma(vec4(row < 64 ? p.alpha : 1), sums, uintBitsToFloat(",
    );
    assert!(
        verdict_on_edit(vulkan(), "gemm m=70 n=5 k=9 alpha=1.7 beta=0.3", edit)
            .contains("c[64, 0]")
    );
}

#[test]
fn an_unwritten_element_a_write_past_the_end_and_a_read_past_the_end_are_caught() {
    let verdict = |edit| verdict_on_edit(vulkan(), "axpy n=1027", edit);
    assert!(
        verdict(("(count) > 2) name[quad].z", "(count) > 3) name[quad].z"))
            .starts_with("y[1026] was never written")
    );
    assert_eq!(
        verdict(("name[quad].z = stored.z", "name[quad].zw = stored.zz")),
        "it wrote past the end of y"
    );
    assert!(verdict(("= stored.z", "= stored.w")).starts_with("y[1026] "));
}

/// What a scripted candidate does from a given run on.
#[derive(Clone, Copy)]
enum Vice {
    Miscounts,
    StopsWriting,
    LosesTheDevice,
}

/// The CPU path, claiming to take no time at all, and going bad at its fifth run.
struct Scripted<T> {
    vice: Vice,
    runs: usize,
    inner: T,
}

impl Context for Scripted<Arc<dyn Context>> {
    fn identity(&self) -> &Identity {
        self.inner.identity()
    }

    fn limits(&self) -> Option<&Limits> {
        None
    }

    fn prepare(&self, chain: &Chain, choice: &Choice) -> Result<Box<dyn Candidate>, PathError> {
        Ok(Box::new(Scripted {
            vice: self.vice,
            runs: 0,
            inner: self.inner.prepare(chain, choice)?,
        }))
    }
}

impl Candidate for Scripted<Box<dyn Candidate>> {
    fn setup(&self) -> &Setup {
        self.inner.setup()
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        self.inner.upload(inputs)
    }

    fn run(&mut self, _: Duration) -> Result<Sample, PathError> {
        self.runs += 1;
        match self.vice {
            Vice::StopsWriting if self.runs >= 5 => {}
            Vice::LosesTheDevice if self.runs >= 5 => {
                return Err(PathError::Failed("device lost".into()));
            }
            _ => drop(self.inner.run(Duration::ZERO)?),
        }
        Ok(Sample {
            host: Duration::from_nanos(1),
            ..Sample::default()
        })
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [gpuderby::SliceMut],
    ) -> Result<(), PathError> {
        self.inner.compute(chain, inputs, outputs)
    }

    fn download(&mut self) -> Result<Outputs, PathError> {
        let mut answer = self.inner.download()?;
        if matches!(self.vice, Vice::Miscounts) && self.runs >= 5 {
            answer.arrays[0].slice_mut().of::<f32>()[3] += 0.001;
        }
        Ok(answer)
    }
}

#[test]
fn the_fastest_candidate_loses_if_it_goes_bad_while_being_timed() {
    let cases = [
        (Vice::Miscounts, Status::Wrong, "after timing, c[0, 3] is"),
        (
            Vice::StopsWriting,
            Status::Wrong,
            "after timing, c[0, 0] was never written",
        ),
        (Vice::LosesTheDevice, Status::Failed, "device lost"),
    ];
    for (vice, status, reason) in cases {
        let timed = |path, context| entrant(path, context).timed();
        let scripted = Arc::new(Scripted {
            vice,
            runs: 0,
            inner: context(PathKind::Cpu),
        });
        let mut entrants = [
            timed(PathKind::Vulkan, scripted as _),
            timed(PathKind::Cpu, context(PathKind::Cpu)),
        ];
        let results = gpuderby::race::race(
            &work("gemm m=2 n=9 k=3"),
            &mut entrants,
            &Protocol {
                samples: 10,
                ..Protocol::default()
            },
            |_| {},
        );
        let [bad, good] = &results.outcomes[..] else {
            panic!()
        };
        assert_eq!((bad.status, bad.time_ns()), (status, None));
        assert!(
            bad.reason.as_ref().unwrap().starts_with(reason),
            "{:?}",
            bad.reason
        );
        assert_eq!((good.warmups, good.samples.len()), (10, 10));
        assert_eq!(results.winner().unwrap().path, PathKind::Cpu);
    }
}
