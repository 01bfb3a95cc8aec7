//! What each chip and kernel reports.

use libc::EINVAL;
use serde_json::Value;

use super::client::*;

const HW_IP_INFO: u32 = 0x02;
const DEV_INFO: u32 = 0x16;
const MEMORY: u32 = 0x19;
const SENSOR: u32 = 0x1d;

/// The total and the used bytes of VRAM, visible VRAM and GTT.
fn heaps(client: &Client) -> [(u64, u64); 3] {
    let words: [u32; 24] = client.info(MEMORY, [0; 2]).unwrap();
    [0, 8, 16].map(|first| {
        (
            pair(words[first], words[first + 1]),
            pair(words[first + 4], words[first + 5]),
        )
    })
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn the_dumped_chips_answer_as_the_real_boards_did() {
    let data = std::env::var_os("GPUDERBY_REFERENCE_DATA").expect("GPUDERBY_REFERENCE_DATA");
    for name in ["vega10", "navi21", "raphael_mendocino", "navi31"] {
        let file = std::path::Path::new(&data).join(format!("devices/{name}.json"));
        let dump: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let (client, real) = (
            Client::open(dump["gfx_target"].as_str().unwrap()),
            &dump["values"],
        );
        let device: [u32; 110] = client.info(DEV_INFO, [0; 2]).unwrap();
        for (offset, field) in [
            (0, "device_id"),
            (4, "chip_rev"),
            (8, "external_rev"),
            (12, "pci_rev"),
            (16, "family"),
            (20, "num_shader_engines"),
            (24, "num_shader_arrays_per_engine"),
            (28, "gpu_counter_freq"),
            (32, "max_engine_clock"),
            (48, "cu_active_number"),
            (120, "enabled_rb_pipes_mask"),
            (124, "num_rb_pipes"),
            (136, "ids_flags"),
            (176, "vram_type"),
            (240, "wave_front_size"),
            (244, "num_shader_visible_vgprs"),
            (248, "num_cu_per_sh"),
            (252, "num_tcc_blocks"),
            (404, "gl2c_cache_size"),
            (408, "mall_size"),
        ] {
            assert_eq!(device[offset / 4], real["dev"][field], "{field} of {name}");
        }
        assert_eq!(
            serde_json::json!(device[14..30].chunks(4).collect::<Vec<_>>()),
            real["dev"]["cu_bitmap"]
        );
        let [major, minor, .., rings, discovered] =
            client.info::<8>(HW_IP_INFO, [COMPUTE, 0]).unwrap();
        let fields = [
            "hw_ip_version_major",
            "hw_ip_version_minor",
            "available_rings",
            "ip_discovery_version",
        ];
        assert_eq!(
            fields.map(|field| real["hw_ip_compute"][field].clone()),
            [major, minor, rings, discovered]
        );
        assert_eq!(
            ["ver", "feature"].map(|field| real["fw_gfx_me"][field].clone()),
            client.info::<2>(0x0e, [4, 0]).unwrap()
        );
        let sizes = ["vram", "cpu_accessible_vram", "gtt"]
            .map(|heap| real["mem"][heap]["total_heap_size"].clone());
        assert_eq!(sizes, heaps(&client).map(|(total, _)| total));
    }
}

#[test]
fn family_and_ip_version_do_not_tell_the_target() {
    let identity = |spec| {
        let client = Client::open(spec);
        let [major, minor, .., discovered] = client.info::<8>(HW_IP_INFO, [COMPUTE, 0]).unwrap();
        (
            client.info::<5>(DEV_INFO, [0; 2]).unwrap()[4],
            major,
            minor,
            discovered,
        )
    };
    assert_eq!(identity("gfx1010"), (143, 10, 0, 0x0a_010a));
    assert_eq!(identity("gfx1030"), (143, 10, 0, 0x0a_0300));
    assert_eq!(identity("gfx90c"), (142, 9, 0, 0x09_0300));
    assert_eq!(identity("gfx1151"), (150, 11, 0, 0x0b_0501));
    assert_eq!(identity("gfx1201,gc=12.5.0"), (152, 12, 0, 0x0c_0500));
}

#[test]
fn vram_overflows_a_small_bar_and_an_apus_carve_out_silently() {
    const CPU_ACCESS_REQUIRED: u64 = 1;
    let used_after_two = |chip, bytes| {
        let client = Client::open(chip);
        for _ in 0..2 {
            client.create(bytes, VRAM, CPU_ACCESS_REQUIRED).unwrap();
        }
        heaps(&client).map(|(_, used)| used / bytes)
    };
    assert_eq!(used_after_two("gfx1100", 200 << 20), [2, 2, 0]);
    assert_eq!(used_after_two("gfx1030", 200 << 20), [2, 1, 0]);
    assert_eq!(used_after_two("gfx1036", 300 << 20), [1, 1, 1]);
}

#[test]
fn an_old_kernel_lacks_what_came_later() {
    let client = Client::open("gfx1030,drm=3.42");
    assert_eq!(
        client.info::<8>(HW_IP_INFO, [COMPUTE, 0]).unwrap()[7],
        0,
        "the GC version"
    );
    assert_eq!(
        client.info::<4>(0x23, [0; 2]),
        Err(EINVAL),
        "the page-fault query"
    );
    assert_eq!(
        client.ioctl(CTX, [pair(6, 1), client.context.into()]),
        Err(EINVAL),
        "stable clocks"
    );
    let is_cleared = |flags| client.buffer_with(4, VRAM, flags, RWX).read(1) == [0];
    assert_eq!([0, 8].map(is_cleared), [false, true]);
}

#[test]
fn a_kernel_with_only_user_queues_has_no_ring() {
    let client = Client::open("gfx1100,user-queues-only");
    assert_eq!(
        (
            client.info::<8>(HW_IP_INFO, [COMPUTE, 0]).unwrap()[6],
            client.submit(&[])
        ),
        (0, Err(EINVAL))
    );
}

#[test]
fn power_comes_from_the_sensor_that_the_gpu_has() {
    for (spec, files, watts) in [
        ("gfx900", [Some("120000000"), None], [Ok(120), Err(EINVAL)]),
        (
            "gfx900,power=input",
            [None, Some("120000000")],
            [Ok(120), Ok(120)],
        ),
        (
            "gfx900,power=none",
            [None, None],
            [Err(EINVAL), Err(EINVAL)],
        ),
        (
            "gfx900,power=sentinel",
            [Some("65136000"), None],
            [Ok(0xffff), Err(EINVAL)],
        ),
        (
            "gfx900,power=sentinel,drm=3.64",
            [Some("65535000"), None],
            [Ok(0xffff), Err(EINVAL)],
        ),
    ] {
        let (client, index) = (Client::open(spec), gpu(spec));
        let read = |name| {
            std::fs::read_to_string(format!(
                "/sys/class/drm/card{index}/device/hwmon/hwmon{index}/power1_{name}"
            ))
            .ok()
        };
        assert_eq!(
            ["average", "input"].map(read),
            files.map(|text| Some(format!("{}\n", text?)))
        );
        assert_eq!(
            [5, 12].map(|sensor| client.info(SENSOR, [sensor, 0]).map(|[watts]| watts)),
            watts
        );
    }
}

#[test]
fn a_gpu_throttles_for_the_readings_asked_for() {
    let client = Client::open("gfx900,load=70,throttle=2..3");
    let clock_heat_and_load =
        |()| [1, 3, 4].map(|sensor| client.info::<1>(SENSOR, [sensor, 0]).unwrap()[0]);
    let (cool, hot) = ([1630, 45_000, 70], [652, 105_000, 70]);
    assert_eq!([(); 4].map(clock_heat_and_load), [cool, hot, hot, cool]);
}

#[test]
fn live_sensors_follow_the_jobs_of_every_open_file() {
    const SPEC: &str = "gfx1030,live-sensors";
    let (worker, watcher, index) = (Client::open(SPEC), Client::open(SPEC), gpu(SPEC));
    let file = format!("/sys/class/drm/card{index}/device/hwmon/hwmon{index}/power1_average");
    let read = || {
        let microwatts: u32 = std::fs::read_to_string(&file)
            .unwrap()
            .trim()
            .parse()
            .unwrap();
        let [clock, load, peak] =
            [1, 4, 10].map(|sensor| watcher.info::<1>(SENSOR, [sensor, 0]).unwrap()[0]);
        (clock == peak, load, microwatts / 1_000_000)
    };
    assert_eq!(read(), (false, 0, 20));
    // It stays in flight until it is waited for.
    worker.submit(&[]).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(120));
    assert!(matches!(read(), (true, 99.., 80..)), "{:?}", read());
    worker.finish().unwrap();
}
