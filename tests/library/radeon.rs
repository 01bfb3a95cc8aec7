//! What is alike on every path only if each heeds how a Radeon and its drivers behave.

use std::time::Duration;

use gpuderby::path::Path;
use gpuderby::path::sensors::Sensors;
use gpuderby_sim::{Fault, Inspector};

use crate::support::{alone_on, direct};

#[test]
fn a_gpu_that_dozes_between_jobs_is_not_taken_for_a_throttled_one() {
    alone_on(&["gfx1030,live-sensors"], |gpu| {
        let (mut path, sensors) = (direct(gpu), Sensors::open(gpu).unwrap());
        let mut batch = path.record(Vec::new()).unwrap();
        let read_after = |milliseconds| {
            std::thread::sleep(Duration::from_millis(milliseconds));
            sensors.read()
        };
        let job = path.submit(&mut batch).unwrap();
        let peak = read_after(20).working_mhz().unwrap();
        path.wait(job).unwrap();
        let dozing = read_after(40);
        assert!(dozing.shader_mhz.unwrap() < peak / 2.0 && !dozing.is_throttled(peak));
    });
}

#[test]
fn an_eviction_shows_in_the_next_reading_alone() {
    alone_on(&["gfx1100"], |gpu| {
        let (mut path, sensors) = (direct(gpu), Sensors::open(gpu).unwrap());
        let (_held, mut batch) = (path.allocate(1), path.record(Vec::new()).unwrap());
        let seen = [false, false, true, false].map(|evicts| {
            if evicts {
                Inspector::all()[0].inject(Fault::Eviction);
            }
            path.run(&mut batch).unwrap();
            sensors.read().saw_memory_move()
        });
        assert_eq!(seen, [false, false, true, false]);
    });
}
