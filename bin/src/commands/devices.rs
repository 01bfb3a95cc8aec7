//! `gpuderby devices`.

use gpuderby::exec::{self, Device};
use gpuderby::path::{Identity, PathError, PathKind};
use gpuderby::report::{Align, columns, json::SCHEMA};
use gpuderby::store::Status;
use serde_json::{Value, json};

use crate::console;
use crate::device;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this one: auto, an index, a PCI address, software or sim:CHIP
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
}

/// A device, and what opening each path on it gave. Nothing is computed.
struct Listing {
    /// What `--device` calls it.
    selector: String,
    /// Whether `--device auto` means it.
    is_default: bool,
    device: Device,
    paths: Vec<(PathKind, Result<Identity, PathError>)>,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let named = match &arguments.device {
        Some(device) if !device.trim().eq_ignore_ascii_case("all") => {
            vec![(device.clone(), device::one(device)?)]
        }
        _ => {
            let gpus = device::all("all")?
                .into_iter()
                .filter(|device| device.gpu.is_some());
            let numbered = gpus
                .enumerate()
                .map(|(index, device)| (index.to_string(), device));
            numbered
                .chain([("software".into(), device::one("software")?)])
                .collect()
        }
    };
    let (default, options) = (device::one("auto")?, device::in_workers()?);
    let try_path = |path, device: &Device| {
        (
            path,
            exec::open(path, device, &options).map(|it| it.identity().clone()),
        )
    };
    let listings = named.into_iter().map(|(selector, device)| Listing {
        selector,
        is_default: device.gpu == default.gpu,
        paths: PathKind::ALL
            .iter()
            .filter(|&&path| path != PathKind::Cpu && path.is_listed_on(device.gpu.as_ref()))
            .map(|&path| try_path(path, &device))
            .collect(),
        device,
    });
    let listings: Vec<_> = listings.collect();
    let cpu = try_path(PathKind::Cpu, &default);

    if arguments.json {
        let devices: Vec<_> = listings.iter().map(Listing::json).collect();
        return console::print_json(
            &json!({ "schema": SCHEMA, "devices": devices, "cpu": path_json(&cpu) }),
        );
    }
    if default.gpu.is_none() {
        console::print("This host has no GPU. --device sim:gfx1100 simulates one.\n\n")?;
    }
    for listing in &listings {
        console::print(format_args!(
            "{}\n{}\n",
            listing.heading(),
            path_table(&listing.paths)
        ))?;
    }
    console::print(format_args!("host\n{}", path_table(&[cpu])))
}

impl Listing {
    fn heading(&self) -> String {
        let mut facts = Vec::new();
        if let Some(gpu) = &self.device.gpu {
            facts.extend([gpu.name.clone(), gpu.kind.to_string()]);
            facts.extend(gpu.chip.clone());
            facts.extend(
                gpu.compute_units
                    .map(|count| format!("{count} compute units")),
            );
            facts.extend(gpu.pci.clone());
            facts.extend(gpu.node.as_ref().map(|node| node.display().to_string()));
            facts.extend((gpu.drives_display == Some(true)).then(|| "drives a display".into()));
        } else {
            facts.push("GPU drivers that run on the CPU".into());
        }
        format!(
            "{}{}: {}",
            self.selector,
            if self.is_default { " (auto)" } else { "" },
            facts.join(", ")
        )
    }

    fn json(&self) -> Value {
        let gpu = self.device.gpu.as_ref();
        json!({
            "selector": self.selector,
            "auto": self.is_default,
            "device": gpu.map(|gpu| &gpu.name),
            "device_kind": self.device.kind(),
            "chip": gpu.and_then(|gpu| gpu.chip.as_ref()),
            "compute_units": gpu.and_then(|gpu| gpu.compute_units),
            "pci": gpu.and_then(|gpu| gpu.pci.as_ref()),
            "node": gpu.and_then(|gpu| gpu.node.as_ref()),
            "drives_display": gpu.and_then(|gpu| gpu.drives_display),
            "paths": self.paths.iter().map(path_json).collect::<Vec<_>>(),
        })
    }
}

fn path_table(paths: &[(PathKind, Result<Identity, PathError>)]) -> String {
    let row = |(path, opened): &(PathKind, Result<Identity, PathError>)| match opened {
        Ok(identity) => vec![
            format!("  {path}"),
            "ok".into(),
            identity.device.clone(),
            identity.driver.clone(),
        ],
        Err(error) => vec![
            format!("  {path}"),
            Status::from(error).to_string(),
            error.to_string(),
        ],
    };
    let headings = ["  path", "status", "device", "driver"].map(|heading| (heading, Align::Left));
    columns(&headings, &paths.iter().map(row).collect::<Vec<_>>())
}

fn path_json((path, opened): &(PathKind, Result<Identity, PathError>)) -> Value {
    let (identity, error) = (opened.as_ref().ok(), opened.as_ref().err());
    json!({
        "path": path,
        "status": error.map_or(Status::Ok, Status::from),
        "reason": error.map(PathError::to_string),
        "device": identity.map(|identity| &identity.device),
        "driver": identity.map(|identity| &identity.driver),
    })
}
