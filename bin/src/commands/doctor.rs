//! `gpuderby doctor`.

use std::io::{self, BufRead, Read};

use gpuderby::doctor::{self, DoctorError, Examination, Observer, Step, Verdict};
use gpuderby::exec::Device;
use gpuderby::path::gpu::{self, Gpu};
use gpuderby::path::{DeviceKind, PathKind};
use gpuderby::report::json::SCHEMA;
use gpuderby_pm4::{DeviceInfo, Ring};
use serde_json::{Value, json};

use crate::console;
use crate::device;
use crate::failure::Failure;
use crate::options::DirectOptions;

#[derive(clap::Args)]
pub struct Arguments {
    /// auto, an index, a PCI address or sim:CHIP
    #[arg(long, value_name = "D", default_value = "auto")]
    device: String,
    /// The path to try: direct or kfd. Each is opened by a climb of its own
    #[arg(long, value_name = "P", default_value = "direct")]
    path: PathKind,
    /// Go ahead without asking, even on a GPU that drives a display
    #[arg(long, short)]
    yes: bool,
    /// Print one JSON object instead of a line for each step
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    direct: DirectOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let (path, options) = (
        arguments.path,
        arguments.direct.options().of(arguments.path),
    );
    if !path.properties().needs_gate {
        return Err(Failure::usage(format!(
            "{path} sends no packets of ours, so it needs no doctor"
        )));
    } else if options.kfd && options.gfx_ring {
        return Err(Failure::usage(
            "kfd has a queue of its own: leave out --ring",
        ));
    }
    let device = to_examine(&arguments.device)?;
    if device.gpu.is_none() {
        return Err(Failure::usage(
            "doctor needs an AMD GPU, or a simulated one: --device sim:gfx1100",
        ));
    }
    device::enter(&device)?;
    arguments.direct.start_dump()?;

    let examined = doctor::examine(device.gpu.as_ref(), &options, &mut User(arguments));
    let examination = examined.map_err(|error| match error {
        DoctorError::NotAmd(_) => Failure::usage(error),
        _ => Failure::work(error),
    })?;

    if arguments.json {
        console::print_json(&to_json(&examination, device.kind()))?;
    } else {
        console::print(conclusion(&examination, device.kind()))?;
    }
    match examination.verdict {
        Verdict::Passed(_) => Ok(()),
        Verdict::Declined => Err(Failure::work(
            "nothing was sent to the GPU: answer yes, or pass --yes",
        )),
        Verdict::Failed(diagnosis) => Err(Failure::work(format!(
            "the {} step failed: {}",
            diagnosis.step, diagnosis.error
        ))),
    }
}

/// The device to examine. Here `auto` prefers AMD's GPUs to any other.
fn to_examine(name: &str) -> Result<Device, Failure> {
    if !name.trim().eq_ignore_ascii_case("auto") {
        return device::one(name);
    }
    let mut devices = device::all("all")?;
    let amd: Vec<_> = devices
        .iter()
        .filter_map(|device| device.gpu.clone())
        .filter(Gpu::is_amdgpu)
        .collect();
    let best = devices
        .iter()
        .position(|device| device.gpu.as_ref() == gpu::best(&amd));
    Ok(devices.swap_remove(best.unwrap_or(0)))
}

struct User<'a>(&'a Arguments);

impl Observer for User<'_> {
    fn consents(&mut self, device: &DeviceInfo) -> bool {
        device.warnings.iter().for_each(console::note);
        let drives = match device.node.drives_display {
            Some(false) => return true,
            Some(true) => "drives",
            None => "may drive",
        };
        console::note(format_args!(
            "this {} {drives} a display. If a step goes wrong, the screen can freeze or the session end, so save your work first.",
            device.chip
        ));
        if self.0.yes {
            return true;
        }
        console::relay("Send packets to it? [y/N]");
        let mut answer = String::new();
        io::stdin().lock().take(256).read_line(&mut answer).is_ok()
            && ["y", "yes"].contains(&&*answer.trim().to_lowercase())
    }

    fn passed(&mut self, step: Step, observed: &str) {
        let line = row("ok", step, observed);
        if self.0.json {
            console::relay(line.trim_end());
        } else {
            // The climb goes on whether or not anyone reads; the conclusion reports a broken stdout.
            let _ = console::print(line);
        }
    }
}

fn row(status: &str, step: Step, text: &str) -> String {
    format!("{status:<6}  {step:<13}  {text}\n")
}

fn conclusion(examination: &Examination, kind: DeviceKind) -> String {
    let opened = match examination.ring {
        Ring::Kfd => "kfd path is open on this GPU".into(),
        ring => format!("direct path is open on this GPU's {ring} ring"),
    };
    match &examination.verdict {
        Verdict::Passed(_) if kind == DeviceKind::Simulated => {
            "\nEvery step passed on the simulator, which says nothing of any real GPU.\n".into()
        }
        Verdict::Passed(barrier) => format!(
            "\nEvery step passed. The {opened}, with the {barrier} barrier, until the kernel or the firmware changes.\n"
        ),
        Verdict::Declined => String::new(),
        Verdict::Failed(diagnosis) => format!(
            "{}\nLikely cause: {}.\nFor a bug report, attach {}\n",
            row("FAILED", diagnosis.step, &diagnosis.error),
            diagnosis.likely_cause,
            diagnosis.report.display()
        ),
    }
}

fn to_json(examination: &Examination, kind: DeviceKind) -> Value {
    let (status, barrier, diagnosis) = match &examination.verdict {
        Verdict::Passed(barrier) => ("passed", Some(barrier.to_string()), None),
        Verdict::Declined => ("declined", None, None),
        Verdict::Failed(diagnosis) => ("failed", None, Some(diagnosis)),
    };
    let step = |&step: &Step| {
        let passed = examination
            .passed
            .iter()
            .find(|(done, _)| *done == step)
            .map(|(_, observed)| ("ok", observed));
        let failed = diagnosis
            .filter(|diagnosis| diagnosis.step == step)
            .map(|diagnosis| ("failed", &diagnosis.error));
        let (status, detail) = passed.or(failed).unzip();
        json!({ "step": step, "status": status.unwrap_or("skipped"), "detail": detail })
    };
    let device = examination.device.as_ref();
    json!({
        "schema": SCHEMA,
        "status": status,
        "device": examination.node.pci_address.map(|address| address.to_string()),
        "device_kind": kind,
        "chip": device.map(|device| device.chip.name()),
        "kernel": device.map(|device| &device.kernel_release),
        "ring": examination.ring.to_string(),
        "barrier": barrier,
        "steps": Step::ALL.iter().map(step).collect::<Vec<_>>(),
        "warnings": device.map_or(&[][..], |device| &device.warnings),
        "likely_cause": diagnosis.map(|diagnosis| diagnosis.likely_cause),
        "report": diagnosis.map(|diagnosis| diagnosis.report.to_string_lossy()),
        "log": examination.log.to_string_lossy(),
    })
}
