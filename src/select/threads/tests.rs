use super::*;

const VENDORS: [Vendor; 5] = [
    Vendor::Amd,
    Vendor::Nvidia,
    Vendor::Intel,
    Vendor::Software,
    Vendor::Other,
];

fn amd(chip: &str, compute_units: u32) -> Machine {
    Machine::new(Vendor::Amd, Some(chip), compute_units)
}

fn footprint(invocations: u32, registers: u32, shared_bytes: u32) -> Footprint {
    Footprint {
        invocations,
        registers,
        shared_bytes,
    }
}

/// The expected figures are the `Occupancy` that `llc-22` prints for work-groups of 64.
#[test]
fn waves_on_a_simd_are_those_that_llvm_reports() {
    for (chip, places, expected) in [
        ("gfx900", 10.0, [10, 4, 2, 2, 1]),
        ("gfx1010", 20.0, [16, 16, 9, 9, 7]),
        ("gfx1030", 16.0, [16, 16, 9, 9, 7]),
        ("gfx1100", 16.0, [16, 16, 12, 12, 10]),
        ("gfx1102", 16.0, [16, 16, 9, 9, 7]),
        ("gfx1151", 16.0, [16, 16, 12, 12, 10]),
        ("gfx1201", 16.0, [16, 16, 12, 12, 10]),
    ] {
        let waves = [10, 56, 97, 112, 136].map(|registers| {
            let occupancy = amd(chip, 1).occupancy(footprint(64, registers, 0));
            (occupancy.unwrap().share * places).round() as u32
        });
        assert_eq!(waves, expected, "{chip}");
    }
}

#[test]
fn occupancy_names_what_limits_it() {
    let nvidia = Machine::new(Vendor::Nvidia, None, 1);
    for (footprint, groups, limiter) in [
        (footprint(256, 32, 0), 6, Limiter::Waves),
        (footprint(256, 128, 0), 2, Limiter::Registers),
        (footprint(128, 32, 32_768), 3, Limiter::SharedMemory),
        (footprint(32, 32, 0), 16, Limiter::Groups),
    ] {
        let occupancy = nvidia.occupancy(footprint).unwrap();
        assert_eq!((occupancy.groups, occupancy.limited_by), (groups, limiter));
    }
    assert_eq!(nvidia.occupancy(footprint(1024, 128, 0)), None);
}

#[test]
fn a_wider_wave_does_not_add_registers() {
    let narrow = amd("gfx1030", 1);
    let groups = |machine: Machine| machine.occupancy(footprint(256, 128, 0)).unwrap().groups;
    assert_eq!((groups(narrow), groups(narrow.with_wave_size(64))), (2, 2));
}

#[test]
fn advice_keeps_within_the_least_that_vulkan_allows_for_every_vendor_and_shape() {
    for vendor in VENDORS {
        let machine = Machine::new(vendor, None, 16).limited_to(128, 16_384);
        for output in [[0, 0], [1, 1000], [64, 50_176], [4096, 4096]] {
            let tiling = machine.advise_tiling(output, &machine.tilings()).unwrap();
            let width = machine.advise_stream(output[0] * output[1], &machine.stream_widths());
            for it in [tiling.footprint(), Footprint::of_stream(width.unwrap())] {
                assert!(it.invocations <= 128 && it.shared_bytes <= 16_384);
                assert!(it.invocations.is_multiple_of(machine.wave_size));
            }
        }
    }
}

#[test]
fn each_vendor_gets_what_its_registers_and_memory_suit() {
    let advice = |vendor| {
        let machine = Machine::new(vendor, None, 16);
        let tiling = machine
            .advise_tiling([4096, 4096], &machine.tilings())
            .unwrap();
        (tiling.registers, tiling.stage_depth > 0)
    };
    assert_eq!(advice(Vendor::Amd), ([8, 8], true));
    assert_eq!(advice(Vendor::Nvidia), ([8, 8], true));
    assert_eq!(advice(Vendor::Intel), ([4, 4], true));
    assert_eq!(advice(Vendor::Software), ([8, 8], false));
}

#[test]
fn only_a_software_driver_is_tuned_up_to_256_sums() {
    for vendor in VENDORS {
        let tilings = Machine::new(vendor, None, 64).tilings();
        let has_largest = tilings.iter().any(|it| it.sums() == 256);
        assert_eq!(has_largest, vendor == Vendor::Software, "{vendor}");
    }
}

#[test]
fn small_work_is_spread_over_more_compute_units() {
    let machine = Machine::new(Vendor::Nvidia, None, 64);
    let width = |invocations| machine.advise_stream(invocations, &machine.stream_widths());
    assert_eq!((width(4096), width(1 << 20)), (Some(64), Some(256)));
    let tiling = machine
        .advise_tiling([256, 256], &machine.tilings())
        .unwrap();
    assert!(tiling.tiles([256, 256]) >= 32, "{tiling}");
}

#[test]
fn utilisation_falls_with_lanes_and_with_simds_that_get_no_work() {
    let machine = Machine::new(Vendor::Amd, Some("gfx1030"), 80);
    let shares = [(64, 80), (64, 9999), (64, 20), (48, 80), (1, 160)]
        .map(|(invocations, groups)| machine.utilisation(invocations, groups).unwrap());
    assert_eq!(shares, [1.0, 1.0, 0.25, 0.75, 1.0 / 32.0]);
}
