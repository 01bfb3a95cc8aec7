//! Whole dispatches on a node: threads, samples, and the ways by which findings leave the simulator.
//!
//! Findings belong to a process, so each test runs in one of its own.

use std::num::NonZero;
use std::process::{Command, Output};

use gpuderby_pm4::{
    Access, BatchOptions, Buffer, CodeObject, Device, DeviceOptions, Dispatch, Memory,
};
use gpuderby_sim::finding::Location;
use gpuderby_sim::{Finding, Inspector};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use super::compiled::BUFFERS;
use super::{Target, hazards};

const GROUPS: u32 = 320;
const WORDS: usize = 128 * (GROUPS as usize + 1);

/// Runs `test` in a new process with these variables, and returns in the old one only.
fn alone(variables: &[(&str, &str)], test: impl FnOnce()) -> Output {
    if std::env::var_os("GPUDERBY_TEST_ROLE").is_some() {
        test();
        std::process::exit(0);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        std::thread::current().name().unwrap(),
        "--nocapture",
    ]);
    command.envs([("GPUDERBY_TEST_ROLE", "alone"), ("GPUDERBY_SIM", "gfx1100")]);
    command.envs(variables.iter().copied()).output().unwrap()
}

/// The rule of each line that the simulator printed in a process that ended well.
#[track_caller]
fn printed(output: &Output) -> Vec<&str> {
    let stderr = str::from_utf8(&output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    let lines = stderr
        .lines()
        .filter_map(|line| line.strip_prefix("gpuderby-sim: "));
    lines.map(|line| line.split(':').next().unwrap()).collect()
}

struct Gpu {
    device: Device,
    inspector: Inspector,
    buffers: [Buffer; 3],
}

impl Gpu {
    fn open() -> Self {
        let device =
            Device::open(&gpuderby_pm4::render_nodes()[0], DeviceOptions::default()).unwrap();
        let buffers = [(); 3].map(|()| {
            device
                .create_buffer(4 * WORDS as u64, Memory::Device)
                .unwrap()
        });
        let mut numbers = Vec::from_iter(1..=WORDS as u32);
        fastrand::Rng::with_seed(2).shuffle(&mut numbers);
        buffers[0].write(0, bytemuck::cast_slice(&numbers)).unwrap();
        Self {
            inspector: Inspector::of(&device).unwrap(),
            device,
            buffers,
        }
    }

    /// Runs a kernel of `hazards.cl`, and says whether its job succeeded.
    fn run(&self, name: &str, groups: u32) -> bool {
        let object = CodeObject::parse(hazards::object(Target::GFX11)).unwrap();
        let kernel = self.device.load(&object, name).unwrap();
        let addresses = self.buffers.each_ref().map(Buffer::address);
        let accesses = self
            .buffers
            .each_ref()
            .map(|buffer| (buffer, Access::Write));
        let dispatch = Dispatch::new(&kernel, [groups, 1, 1], [128, 1, 1]);
        let mut batch = self.device.create_batch(BatchOptions::default());
        batch
            .dispatch(
                &dispatch
                    .arguments(bytemuck::bytes_of(&addresses))
                    .buffers(&accesses),
            )
            .unwrap();
        batch.submit().and_then(|_| batch.wait()).is_ok()
    }

    fn contents(&self) -> [Vec<u32>; 3] {
        self.buffers.each_ref().map(|buffer| {
            let mut words = vec![0; WORDS];
            buffer
                .read(0, bytemuck::cast_slice_mut(&mut words))
                .unwrap();
            words
        })
    }
}

/// Less what tells one dispatch from another.
fn anonymous(findings: Vec<Finding>) -> Vec<String> {
    let place = |it: &Finding| match it.location {
        Some(Location::Buffer { offset, .. }) => offset.to_string(),
        ref other => format!("{other:?}"),
    };
    Vec::from_iter(
        (findings.iter())
            .map(|it| format!("{} {} {} {:?}", it.rule, it.count, place(it), it.accesses)),
    )
}

#[test]
fn nothing_depends_on_the_number_of_threads() {
    let names = "scan through_a_buffer histogram equal_values float_sums private_array reads_its_own_bytes \
        write_too_early groups_overlap reads_the_next_group reads_the_last_group races_late never_written wave_skips";
    let output = alone(&[], || {
        Inspector::listen();
        for name in names.split_whitespace() {
            let [first, others @ ..] = [1, 2, 5].map(|threads| {
                let gpu = Gpu::open();
                gpu.inspector.set_threads(NonZero::new(threads).unwrap());
                assert!(gpu.run(name, GROUPS));
                (
                    anonymous(Inspector::take_findings()),
                    gpu.inspector.counters().shader,
                    gpu.contents(),
                )
            });
            assert!(others.iter().all(|other| *other == first), "{name}");
        }
    });
    assert_eq!(printed(&output), [""; 0]);
}

#[test]
fn groups_that_run_ahead_act_as_if_each_had_waited_for_its_turn() {
    let output = alone(&[], || {
        Inspector::listen();
        for name in [
            "through_a_buffer",
            "reads_its_own_bytes",
            "reads_the_next_group",
            "groups_overlap",
            "races_late",
        ] {
            let (gpu, mut machine) = (Gpu::open(), hazards::kernel(Target::GFX11, name));
            machine.write(BUFFERS[0], &gpu.contents()[0][..128 * 121]);
            machine.dispatch.groups[0] = 120;
            let (counters, in_turn) = machine.check();
            assert!(gpu.run(name, 120));
            assert_eq!(gpu.inspector.counters().shader, counters.unwrap());
            let without_places = |all: Vec<Finding>| {
                Vec::from_iter(all.into_iter().map(|it| (it.rule, it.accesses, it.count)))
            };
            assert_eq!(
                without_places(Inspector::take_findings()),
                without_places(in_turn)
            );
            for (words, address) in gpu.contents().iter().zip(BUFFERS) {
                assert!(
                    words[..128 * 121] == machine.read::<u32>(address, 128 * 121),
                    "{name}"
                );
            }
        }
    });
    assert_eq!(printed(&output), [""; 0]);
}

#[test]
fn the_clock_runs_on_from_one_dispatch_to_the_next() {
    let output = alone(&[], || {
        let gpu = Gpu::open();
        assert!(gpu.run("reads_the_clock", 2) && gpu.run("reads_the_clock", 2));
        let [_, earlier, later] = gpu.contents();
        assert!(earlier[..256].iter().max() < later[..256].iter().min());
    });
    assert_eq!(printed(&output), [""; 0]);
}

#[test]
fn a_sample_has_neighbours_and_both_ends() {
    let output = alone(&[("GPUDERBY_SIM", "gfx1100,sample=6")], || {
        let gpu = Gpu::open();
        assert!(gpu.run("numbers", GROUPS));
        let has_run = |group: &usize| gpu.contents()[1][128 * group + 1] != 0;
        assert_eq!(
            Vec::from_iter((0..GROUPS as usize).filter(has_run)),
            [0, 1, 159, 160, 318, 319]
        );
        let counters = gpu.inspector.counters().shader;
        assert_eq!([counters.groups, counters.groups_left_out], [6, 314]);
        // Data that is incomplete hides no race that does not depend on it.
        assert!(gpu.run("smooths", GROUPS) && gpu.run("groups_overlap", GROUPS));
    });
    assert_eq!(printed(&output), ["shared-race", "buffer-race"]);
}

#[test]
fn groups_that_are_left_out_raise_no_alarm() {
    let output = alone(&[], || {
        for (sample, astray) in [(0, 0), (6, 12)] {
            let gpu = Gpu::open();
            gpu.inspector.set_sample(NonZero::new(sample));
            for name in ["numbers", "scatters", "scatters_again"] {
                assert!(gpu.run(name, GROUPS));
            }
            assert_eq!(gpu.inspector.counters().shader.groups_astray, astray);
        }
        let gpu = Gpu::open();
        gpu.inspector.set_sample(NonZero::new(6));
        gpu.inspector.set_watchdog(10_000);
        assert!(gpu.run("chain_of_groups", GROUPS));
    });
    assert_eq!(printed(&output), [""; 0]);
}

#[test]
fn a_hazard_that_nobody_takes_is_printed_once_and_fails_no_job() {
    let output = alone(&[], || {
        let gpu = Gpu::open();
        assert!(gpu.run("write_too_early", 3) && gpu.run("write_too_early", 3));
        assert_eq!(gpu.inspector.violations(), []);
    });
    assert_eq!(printed(&output), ["shared-race"]);
}

#[test]
fn a_strict_gpu_fails_the_job() {
    let output = alone(&[("GPUDERBY_SIM", "gfx1100,strict")], || {
        let gpu = Gpu::open();
        assert!(gpu.run("scan", 3) && !gpu.run("write_too_early", 3));
    });
    assert_eq!(printed(&output), ["shared-race", "strict"]);
}

#[test]
fn a_finding_names_its_dispatch_and_its_buffer() {
    let output = alone(&[], || {
        Inspector::listen();
        let gpu = Gpu::open();
        assert!(gpu.run("scan", 3));
        let ordinal = Inspector::dispatches_begun();
        assert!(gpu.run("groups_overlap", 3) && gpu.run("groups_overlap", 4));
        let [race] = &Inspector::take_findings()[..] else {
            panic!()
        };
        let dispatch = race.dispatch.as_ref().unwrap();
        assert_eq!(
            (dispatch.ordinal, dispatch.groups, race.count),
            (ordinal, [3, 1, 1], 5)
        );
        let Some(Location::Buffer {
            address,
            size,
            offset,
        }) = race.location
        else {
            panic!()
        };
        assert!((address + offset - gpu.buffers[1].address()) / 4 == 127 && offset < size);
        assert_eq!(Inspector::take_findings(), []);
    });
    assert_eq!(printed(&output), [""; 0]);
}

#[test]
#[allow(unsafe_code)]
fn the_file_is_complete_after_a_fork_and_a_crash() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = alone(
        &[("GPUDERBY_SIM_FINDINGS", file.path().to_str().unwrap())],
        || {
            let gpu = Gpu::open();
            assert!(gpu.run("write_too_early", 3) && gpu.run("write_too_early", GROUPS));
            // SAFETY: the other threads are asleep, and glibc's allocator survives a fork.
            match unsafe { fork() }.unwrap() {
                ForkResult::Parent { child } => {
                    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)))
                }
                ForkResult::Child => {
                    let succeeded = Gpu::open().run("write_too_early", GROUPS);
                    // SAFETY: the call takes no pointer.
                    unsafe { libc::_exit((!succeeded).into()) }
                }
            }
            assert!(!gpu.run("numbers", 1 << 20));
            nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
        },
    );
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code().is_none() && !stderr.contains("shared-race"),
        "{stderr}"
    );
    let text = std::fs::read_to_string(file).unwrap();
    assert_eq!(text.lines().count(), 3, "{text}");
    let [race, violation] = &Finding::parse_lines(&text).unwrap()[..] else {
        panic!("{text}")
    };
    assert_eq!(
        (&race.rule[..], race.count, race.fatal),
        ("shared-race", 3 + 2 * u64::from(GROUPS), false)
    );
    assert_eq!(
        (&violation.rule[..], violation.fatal),
        ("out-of-bounds", true)
    );
    assert_eq!(violation.accesses[0].group, [GROUPS + 1, 0, 0]);
    assert_eq!(violation.dispatch.as_ref().unwrap().ordinal, 2);
}
