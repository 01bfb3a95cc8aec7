//! Sensors, on the simulator, whose readings are made up.

use gpuderby_pm4::*;

use crate::host::simulated;
use crate::rig::assert_says;

fn sensors(spec: &str) -> Option<Sensors> {
    Some(Sensors::open(&simulated(spec)?).unwrap())
}

#[test]
fn every_sensor_is_read_even_on_an_unknown_chip() {
    for spec in ["gfx1100", "gfx1201,gc=12.5.0"] {
        let Some(sensors) = sensors(spec) else { return };
        let reading = sensors.read();
        assert_eq!(
            (reading.temperature_c, reading.power_watts),
            (Some(45.0), Some(120.0))
        );
        assert_eq!(
            reading.shader_mhz.unwrap(),
            sensors.peak_shader_mhz().unwrap()
        );
        assert!(
            reading.memory_mhz.is_some() && reading.load_percent.is_some(),
            "{reading:?}"
        );
    }
}

#[test]
fn power_is_found_in_either_file_and_is_otherwise_absent() {
    for (spec, watts) in [
        ("gfx1100,power=input", Some(120.0)),
        ("gfx1100,power=none", None),
        ("gfx1100,power=sentinel", None),
        ("gfx1100,power=sentinel,drm=3.64", None),
    ] {
        let Some(sensors) = sensors(spec) else { return };
        assert_eq!(sensors.read().power_watts, watts, "{spec}");
    }
}

#[test]
fn the_clocks_have_one_holder_at_a_time() {
    let Some(sensors) = sensors("gfx1100") else {
        return;
    };
    let hold = sensors.hold_stable_clocks().unwrap();
    let refusal = sensors.hold_stable_clocks().unwrap_err();
    assert!(matches!(refusal, Error::Busy(_)), "{refusal}");
    drop(hold);
    drop(sensors.hold_stable_clocks().unwrap());
}

#[test]
fn an_old_kernel_says_that_it_cannot_hold_the_clocks() {
    let Some(sensors) = sensors("gfx1030,drm=3.42") else {
        return;
    };
    assert_says(
        &sensors.hold_stable_clocks().unwrap_err(),
        &["3.42", "3.45"],
    );
}
