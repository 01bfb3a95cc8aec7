use super::*;

/// Every combination of six powers of two on each of the axes.
fn grid(axes: u32) -> Vec<Vec<f64>> {
    let value = |index: u32, axis| f64::from(1 << (index / 6_u32.pow(axis) % 6));
    (0..6_u32.pow(axes))
        .map(|index| (0..axes).map(|axis| value(index, axis)).collect())
        .collect()
}

/// A bowl whose floor, of 1, has every parameter at 4. Large products fail, as work-groups do.
fn bowl(values: &[f64]) -> Vec<f64> {
    let distance: f64 = values.iter().map(|it| (it.log2() - 2.0).abs()).sum();
    let fits = values[0] * values[1] <= 32.0;
    vec![1.0 + distance; if fits { 3 } else { 0 }]
}

fn search(budget: usize, seed: u64, required: &[usize]) -> Search {
    Search {
        budget,
        seed,
        required: required.to_vec(),
    }
}

fn finish(mut tuner: Tuner, mut measure: impl FnMut(usize) -> Vec<f64>) -> Tuner {
    while let Some(configuration) = tuner.ask() {
        assert!(tuner.evaluated().all(|earlier| earlier != configuration));
        tuner.tell(configuration, &measure(configuration));
    }
    tuner
}

#[test]
fn the_model_finds_one_in_1296_with_60_tries_despite_failures() {
    let space = grid(4);
    for seed in 0..5 {
        let tuner = Tuner::new(&space, search(60, seed, &[]));
        let tuner = finish(tuner, |it| bowl(&space[it]));
        assert_eq!(tuner.evaluated().len(), 60);
        assert_eq!(space[tuner.best().unwrap()], [4.0; 4], "seed {seed}");
    }
}

#[test]
fn the_seed_decides_the_search() {
    let space = grid(3);
    let path = |seed| -> Vec<usize> {
        let tuner = Tuner::new(&space, search(20, seed, &[]));
        finish(tuner, |it| bowl(&space[it])).evaluated().collect()
    };
    assert_eq!(path(1), path(1));
    assert_ne!(path(1), path(2));
}

#[test]
fn the_result_is_never_measurably_worse_than_the_default_or_the_last_winner() {
    let space = grid(3);
    let best = |last_winner: f64, default: f64| {
        let cost = |configuration| match configuration {
            7 => last_winner,
            200 => default,
            _ => 10.0,
        };
        let tuner = Tuner::new(&space, search(10, 0, &[7, 200]));
        finish(tuner, |it| vec![cost(it); 5]).best().unwrap()
    };
    assert_eq!(best(1.0, 2.0), 7);
    assert_eq!(best(2.0, 1.0), 200);
    assert_eq!(best(10.05, 10.02), 7, "a tie keeps the last winner");
    assert_eq!(best(f64::NAN, 10.05), 200);
    assert!(![7, 200].contains(&best(12.0, 12.0)));
}

#[test]
fn required_configurations_are_measured_whatever_the_budget() {
    let tuner = finish(Tuner::new(&grid(2), search(1, 0, &[5, 9, 5])), |_| {
        vec![1.0]
    });
    assert!(tuner.evaluated().eq([5, 9]));
}

#[test]
fn a_resumed_search_measures_only_the_rest_of_its_budget() {
    let space = grid(3);
    let fresh = || Tuner::new(&space, search(30, 4, &[0]));
    let whole = finish(fresh(), |it| bowl(&space[it]));
    let mut resumed = fresh();
    for configuration in whole.evaluated().take(12) {
        resumed.tell(configuration, &bowl(&space[configuration]));
    }
    let mut measured = 0;
    let resumed = finish(resumed, |it| {
        measured += 1;
        bowl(&space[it])
    });
    assert_eq!((measured, resumed.best()), (18, whole.best()));
}

#[test]
fn a_large_budget_tries_everything_once() {
    for space in [Vec::new(), vec![vec![]], grid(1), grid(4)[..600].to_vec()] {
        let tuner = Tuner::new(&space, search(usize::MAX, 0, &[]));
        let tuner = finish(tuner, |it| vec![1.0 + it as f64]);
        assert_eq!(tuner.evaluated().len(), space.len());
        assert_eq!(tuner.best(), (!space.is_empty()).then_some(0));
    }
}

#[test]
fn where_everything_fails_there_is_no_best() {
    let tuner = finish(Tuner::new(&grid(2), search(20, 0, &[3])), |_| Vec::new());
    assert_eq!((tuner.evaluated().len(), tuner.best()), (20, None));
}
