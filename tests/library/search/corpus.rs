//! Vectors that stay on the device.

use gpuderby::{Corpus, Distances, Metric, PathKind, Quantize, Runtime, Search, f16};

use crate::support::{alone_on, ioctls, simulated_gpus};

fn runtime_on(path: PathKind) -> Runtime {
    let device = if path == PathKind::Direct {
        "0"
    } else {
        "software"
    };
    let builder = Runtime::builder().paths(&[path]).device(device);
    builder.without_store().open().unwrap()
}

fn random_vectors(elements: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    Vec::from_iter((0..elements).map(|_| random.f32() - 0.5))
}

#[test]
fn each_vector_finds_itself_as_floats_and_as_bytes_on_every_path() {
    simulated_gpus();
    let (n, d) = (50, 24);
    let vectors = random_vectors(n * d);
    for &path in crate::support::PATHS {
        let runtime = runtime_on(path);
        let (mut codes, mut scales) = (vec![0i8; n * d], vec![0f32; n]);
        let mut outputs = [(&mut codes).into(), (&mut scales).into()];
        (runtime.run_mixed(Quantize::new(n, d), &[(&vectors).into()], &mut outputs)).unwrap();

        let search = Search::new(Distances::new(2, n, d, Metric::Cosine), 3);
        for mut corpus in [
            Corpus::new(&runtime, search, vectors.clone()).unwrap(),
            Corpus::quantized(&runtime, search, codes, scales).unwrap(),
        ] {
            // Whole batches, a part of one, and none.
            for rows in [0..2, 45..50, 7..8, 3..3] {
                let found = corpus
                    .search(&vectors[rows.start * d..rows.end * d])
                    .unwrap();
                assert_eq!((found.k, found.scores.len()), (3, 3 * rows.len()));
                let best = found.indices.iter().step_by(3);
                assert!(best.map(|&row| row as usize).eq(rows), "{path}: {found:?}");
                assert!(
                    found
                        .scores
                        .iter()
                        .step_by(3)
                        .all(|best| (best - 1.0).abs() < 1e-3)
                );
            }
        }
    }
}

#[test]
fn vectors_that_do_not_fit_are_refused() {
    let runtime = runtime_on(PathKind::Cpu);
    let search = |q| Search::new(Distances::new(q, 2, 3, Metric::Dot), 1);
    let why = |result: Option<gpuderby::Error>| result.unwrap().to_string();
    assert!(
        why(Corpus::new(&runtime, search(1), [0f32; 5]).err())
            .ends_with("corpus is [2, 3], but was given 5 elements")
    );
    assert!(why(Corpus::new(&runtime, search(0), [0f32; 6]).err()).contains("q=0"));
    let mut corpus = Corpus::new(&runtime, search(1), [0f32; 6]).unwrap();
    assert!(why(corpus.search(&[0f32; 4]).err()).ends_with("3 elements, but their slice has 4"));
    assert!(why(corpus.search(&[f16::ZERO; 3]).err()).ends_with("f32, but its slice holds f16"));
}

#[test]
fn a_query_does_not_upload_the_corpus_again() {
    // Its video memory is out of the host's reach, so that every transfer is a submission.
    alone_on(&["gfx900"], |_| {
        let (n, d) = (16, 32);
        let (runtime, vectors) = (runtime_on(PathKind::Direct), random_vectors(n * d));
        let search = Search::new(Distances::new(1, n, d, Metric::Cosine), 1);
        let submissions_once_warm = |best_row: &mut dyn FnMut(&[f32]) -> u32| {
            assert_eq!(best_row(&vectors[3 * d..][..d]), 3);
            let before = ioctls("CS");
            assert_eq!(best_row(&vectors[9 * d..][..d]), 9);
            ioctls("CS") - before
        };
        let passing = submissions_once_warm(&mut |query| {
            let (mut score, mut row) = ([0f32], [0u32]);
            let mut outputs = [(&mut score).into(), (&mut row).into()];
            (runtime.run_mixed(search, &[query.into(), (&vectors).into()], &mut outputs)).unwrap();
            row[0]
        });
        let mut corpus = Corpus::new(&runtime, search, vectors.clone()).unwrap();
        let resident = submissions_once_warm(&mut |query| corpus.search(query).unwrap().indices[0]);
        // The query, the work and two results; and the corpus.
        assert_eq!((resident, passing), (4, 5));
    });
}

#[test]
fn a_repeated_search_on_the_cpu_allocates_nothing() {
    let runtime = runtime_on(PathKind::Cpu);
    let (codes, scales, queries) = ([1i8; 40 * 8], [1f32; 40], [1f32; 3 * 8]);
    let (mut scores, mut indices) = ([0f32; 6], [9u32; 6]);
    let mut call = || {
        let search = Search::new(Distances::new(3, 40, 8, Metric::Cosine).quantized(), 2);
        let inputs = [(&queries).into(), (&codes).into(), (&scales).into()];
        let mut outputs = [(&mut scores).into(), (&mut indices).into()];
        runtime.run_mixed(search, &inputs, &mut outputs).unwrap();
    };
    call();
    assert_eq!(allocation_counter::measure(call).count_total, 0);
    assert_eq!(indices, [0, 1, 0, 1, 0, 1]);
}
