//! What KFD says in `/sys` of the processor and of each GPU (`kfd_topology.c`).

use std::fs;
use std::io;
use std::path::Path;

use crate::isa::Generation;
use crate::kernel::kfd::gpu_id;
use crate::spec::Gpu;

pub(super) const FOLDER: &str = "/sys/devices/virtual/kfd";
/// Doorbells that understand AQL, and no shared virtual memory.
const CAPABILITY: u64 = 0x2280;

type Properties = Vec<(&'static str, u64)>;

fn write(folder: &Path, name: &str, properties: &[(&str, u64)]) -> io::Result<()> {
    let lines = properties
        .iter()
        .map(|(key, value)| format!("{key} {value}\n"));
    fs::create_dir_all(folder)?;
    fs::write(folder.join(name), String::from_iter(lines))
}

/// `place` gives a GPU's PCI domain and bus.
pub(super) fn build(
    root: &Path,
    gpus: &[Gpu],
    place: impl Fn(usize) -> [u64; 2],
) -> io::Result<()> {
    let top = root.join(&FOLDER[1..]).join("kfd/topology");
    let platform = [("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)];
    write(&top, "system_properties", &platform)?;
    fs::write(top.join("generation_id"), "1\n")?;

    let add = |node: usize, id: u32, own: Properties, parts: [Vec<Properties>; 3]| {
        let (folder, mut all) = (top.join(format!("nodes/{node}")), own);
        let kinds = [
            ("mem_banks", "mem_banks_count"),
            ("caches", "caches_count"),
            ("io_links", "io_links_count"),
        ];
        for ((kind, count), entries) in kinds.into_iter().zip(parts) {
            all.push((count, entries.len() as u64));
            fs::create_dir_all(folder.join(kind))?;
            for (index, entry) in entries.iter().enumerate() {
                write(&folder.join(format!("{kind}/{index}")), "properties", entry)?;
            }
        }
        write(&folder, "properties", &all)?;
        fs::write(folder.join("gpu_id"), format!("{id}\n"))
    };

    // The processor is linked only to a GPU whose memory it can reach.
    let reached = (1..).zip(gpus).filter(|(_, gpu)| gpu.chip.has_large_bar());
    let links = reached.map(|(node, _)| link(0, node)).collect();
    let cores = std::thread::available_parallelism().map_or(1, |it| it.get() as u64);
    let memory = gpus.iter().map(|gpu| 2 * gpu.chip.gtt_bytes).max();
    let processor = vec![
        ("cpu_cores_count", cores),
        ("simd_count", 0),
        ("cpu_core_id_base", 0),
    ];
    let bank = vec![
        ("heap_type", 0),
        ("size_in_bytes", memory.unwrap_or_default()),
    ];
    add(0, 0, processor, [vec![bank], Vec::new(), links])?;

    for (index, gpu) in gpus.iter().enumerate() {
        let chip = &gpu.chip;
        let bank = vec![
            ("heap_type", if chip.has_large_bar() { 1 } else { 2 }),
            (
                "size_in_bytes",
                if chip.apu {
                    chip.gtt_bytes
                } else {
                    chip.vram_bytes
                },
            ),
            ("width", chip.vram_bits.into()),
            ("mem_clk_max", chip.memory_khz / 1000),
        ];
        let cache = |level, kib| {
            const DATA_OF_A_GPU: u64 = 0b1001;
            vec![
                ("level", level),
                ("size", kib),
                ("cache_line_size", 64),
                ("type", DATA_OF_A_GPU),
            ]
        };
        let caches = vec![cache(1, 16), cache(2, (256 * chip.l2_blocks).into())];
        let parts = [vec![bank], caches, vec![link(index as u64 + 1, 0)]];
        add(
            index + 1,
            gpu_id(index),
            properties(gpu, index, place(index)),
            parts,
        )?;
    }
    Ok(())
}

fn link(from: u64, to: u64) -> Properties {
    const PCI_EXPRESS: u64 = 2;
    const ENABLED: u64 = 1;
    vec![
        ("type", PCI_EXPRESS),
        ("node_from", from),
        ("node_to", to),
        ("weight", 20),
        ("flags", ENABLED),
    ]
}

fn properties(gpu: &Gpu, index: usize, [domain, bus]: [u64; 2]) -> Properties {
    let chip = &gpu.chip;
    let (simds, waves, lanes) = match chip.generation {
        Generation::Gfx9 => (4, 10, 64),
        Generation::Gfx10_1 => (2, 20, 32),
        _ => (2, 16, 32),
    };
    // The name's last two digits are hexadecimal, and those before them decimal.
    let number = u64::from_str_radix(&chip.name[3..], 16).expect("a chip's name");
    let major = 10 * (number >> 12) + (number >> 8 & 0xf);
    let arrays = chip.engines[0].len() as u64;
    vec![
        ("cpu_cores_count", 0),
        ("simd_count", simds * u64::from(chip.compute_units())),
        ("simd_id_base", (1 << 31) + 0x1000 * (index as u64 + 1)),
        ("max_waves_per_simd", waves),
        ("lds_size_in_kb", 64),
        ("wave_front_size", lanes),
        ("array_count", arrays * chip.engines.len() as u64),
        ("simd_arrays_per_engine", arrays),
        ("cu_per_simd_array", chip.units_per_array.into()),
        ("simd_per_cu", simds),
        ("max_slots_scratch_cu", 32),
        (
            "gfx_target_version",
            10_000 * major + 100 * (number >> 4 & 0xf) + (number & 0xf),
        ),
        ("vendor_id", 0x1002),
        ("device_id", chip.device_id.into()),
        ("location_id", bus << 8),
        ("domain", domain),
        ("drm_render_minor", 128 + index as u64),
        ("num_sdma_engines", 1),
        ("num_sdma_queues_per_engine", 2),
        ("num_cp_queues", 8),
        ("max_engine_clk_fcompute", chip.engine_khz / 1000),
        ("fw_version", chip.mec[0].into()),
        ("capability", CAPABILITY),
        ("num_xcc", 1),
    ]
}
