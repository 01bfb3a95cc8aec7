//! The selector and the tuner, scored on recordings from real GPUs by samples they have not seen.

use std::fs;
use std::path::PathBuf;

use gpuderby::select::Summary;

use super::playback::{self, Recording};
use super::{USUAL_BUDGET, cache, read_text, timings};

fn reference(name: &str) -> PathBuf {
    let root = std::env::var_os("GPUDERBY_REFERENCE_DATA").expect("GPUDERBY_REFERENCE_DATA");
    PathBuf::from(root).join(name)
}

/// The median of the samples after the first `seen`. A candidate that ever failed has none.
fn score(recording: &Recording, seen: usize) -> Option<f64> {
    let samples: Vec<f64> = recording.samples.iter().copied().collect::<Option<_>>()?;
    Some(Summary::of(samples.into_iter().skip(seen))?.median)
}

fn best_score<'a>(all: impl IntoIterator<Item = &'a Recording>, seen: usize) -> Option<f64> {
    (all.into_iter().filter_map(|it| score(it, seen))).reduce(f64::min)
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn four_samples_choose_a_path_within_0_6_percent_and_never_a_failed_one() {
    let folder = reference("path-timings");
    let files = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let files: Vec<_> = files
        .filter(|it| it.extension() == Some("csv".as_ref()))
        .collect();
    assert!(!files.is_empty());
    for file in files {
        let mut logs = Vec::new();
        for workload in timings::parse(&read_text(&file).unwrap()).unwrap() {
            let decision = playback::select(&workload, 4).decision;
            let chosen = decision.map(|it| score(&workload.candidates[it.choice], 4).unwrap());
            let best = best_score(&workload.candidates, 4);
            assert_eq!(chosen.is_some(), best.is_some(), "{}", workload.name);
            logs.extend(chosen.zip(best).map(|(chosen, best)| (chosen / best).ln()));
        }
        let regret = Summary::of(logs).unwrap().mean.exp_m1();
        println!("{}: regret {:.2}%", file.display(), 100.0 * regret);
        assert!(regret <= 0.006);
    }
}

fn assert_median_regret(name: &str, limit: f64) {
    let file = reference(&format!("tuning-spaces/{name}.json.gz"));
    let space = cache::parse(&read_text(&file).unwrap(), None)
        .unwrap()
        .configurations;
    let best = best_score(space.iter().map(|it| &it.recording), 16).unwrap();
    let regret = |seed| {
        let choice = playback::tune(&space, 16, USUAL_BUDGET, seed).best();
        score(&space[choice.unwrap()].recording, 16).unwrap() / best - 1.0
    };
    let median = Summary::of((0..11).map(regret)).unwrap().median;
    println!("{name}: median regret {:.2}%", 100.0 * median);
    assert!(median <= limit);
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn the_tuner_comes_within_3_percent_on_an_mi250x_convolution() {
    assert_median_regret("convolution_MI250X", 0.03);
}

#[test]
#[ignore = "needs GPUDERBY_REFERENCE_DATA"]
fn the_tuner_comes_within_3_percent_on_a_w7800_dedispersion() {
    assert_median_regret("dedispersion_W7800", 0.03);
}
