//! Which GPUs the tests see.

use gpuderby_pm4::{PciAddress, RenderNode, render_nodes};

pub const TEST_DEVICE: &str = "GPUDERBY_TEST_DEVICE";

/// The eight profiles, and three with the bugs that need a workaround.
pub const WORKING: &[&str] = &[
    "gfx900",
    "gfx90c",
    "gfx1010",
    "gfx1030",
    "gfx1036",
    "gfx1100",
    "gfx1151",
    "gfx1201",
    "gfx1010,me-feature=31",
    "gfx1100,wave-save",
    "gfx1201,broken-barrier=store",
];

/// A process simulates one host, so that has every GPU that any test asks for.
const SPECIAL: &[&str] = &[
    "gfx1100,null",
    "gfx1030,null",
    "gfx1036,display",
    "gfx1100,denied",
    "gfx1201,gc=12.5.0",
    "gfx1010,gc=10.1.3",
    "gfx1030,drm=3.42",
    "gfx1030,drm=3.26",
    "gfx1100,drm=3.64",
    "gfx1100,power=sentinel,drm=3.64",
    "gfx1100,user-queues-only",
    "gfx1100,power=input",
    "gfx1100,power=none",
    "gfx1100,power=sentinel",
    "gfx1151,null",
    "gfx1030,fault=hang",
];

/// The simulated GPU that `spec` describes, or `None` when the tests are pointed at hardware.
pub fn simulated(spec: &str) -> Option<RenderNode> {
    if std::env::var_os(TEST_DEVICE).is_some() {
        eprintln!("skipped: it needs the simulator, and {TEST_DEVICE} is set");
        return None;
    }
    let gpus = [WORKING, SPECIAL].concat();
    gpuderby_sim::activate(&gpus.join("+")).unwrap();
    let index = gpus
        .iter()
        .position(|gpu| *gpu == spec)
        .expect("a GPU of the simulated host");
    Some(render_nodes().swap_remove(index))
}

/// The GPUs that every conformance test must pass on.
pub fn conforming() -> Vec<RenderNode> {
    let Ok(wanted) = std::env::var(TEST_DEVICE) else {
        return WORKING.iter().filter_map(|spec| simulated(spec)).collect();
    };
    let nodes = render_nodes();
    let found = match wanted.parse::<usize>() {
        Ok(index) => nodes.get(index),
        Err(_) => {
            let address: PciAddress = wanted.parse().unwrap();
            nodes.iter().find(|node| node.pci_address == Some(address))
        }
    };
    vec![
        found
            .unwrap_or_else(|| panic!("{TEST_DEVICE}: there is no GPU {wanted}"))
            .clone(),
    ]
}
