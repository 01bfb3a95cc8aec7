//! Vector search on files that NumPy wrote, judged by NumPy.

use crate::numpy::forced;
use crate::support::{PATHS, User, path};

const FILES: &str = "
r = np.random.default_rng(2)
corpus = r.standard_normal((300, 50), 'f4')
corpus[[17, 250]] = corpus[4]
corpus[9] = 0
np.save('corpus', corpus)
np.save('halves', corpus.astype('f2'))
np.save('one', corpus[4] + 1e-4 * r.standard_normal(50, 'f4'))
np.save('batch', r.standard_normal((9, 50)).astype('f2'))";

const JUDGE: &str = "
corpus, halves, one, batch = (np.load(name + '.npy').astype('f8') for name in ['corpus', 'halves', 'one', 'batch'])
def unit(x):
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)
def check(name, wanted, dtype, **bounds):
    found = np.load(f'{path}-{name}.npy')
    assert (found.shape, found.dtype) == (wanted.shape, dtype), (path, name, found.shape, found.dtype)
    np.testing.assert_allclose(found, wanted, err_msg=path + name, **bounds)
    return found
for path in PATHS:
    check('unit', unit(halves), 'f2', rtol=1e-3, atol=1e-7)
    scales = check('scales', abs(corpus).max(1) / 127, 'f4', rtol=1e-6)[:, None].astype('f8')
    codes = check('codes', np.round(corpus / np.maximum(scales, 1e-30)), 'i1')
    check('cosines', unit(batch) @ unit(halves).T, 'f4', atol=1e-6)

    distances = np.linalg.norm(corpus - one, axis=1)[None]
    nearest = check('nearest', np.argsort(distances, kind='stable')[:, :10], 'u4')
    assert list(nearest[0, :3]) == [4, 17, 250]
    check('distances', np.sort(distances)[:, :10], 'f4', rtol=1e-5)

    dots = (batch[:, None] * (codes * scales)).sum(2)
    check('best', np.argsort(-dots, kind='stable')[:, :7], 'u4')
    check('dots', -np.sort(-dots)[:, :7], 'f4', rtol=1e-5)";

#[test]
fn every_path_gives_numpys_answers() {
    let user = User::new();
    user.numpy(FILES);
    for name in PATHS {
        for work in [
            "normalize --in x=halves.npy --out y=@unit.npy",
            "quantize --in x=corpus.npy --out codes=@codes.npy --out scales=@scales.npy",
            "distances --in queries=batch.npy --in corpus=halves.npy --out scores=@cosines.npy",
            "search --in queries=one.npy --in corpus=corpus.npy --set metric=euclidean \
             --out scores=@distances.npy --out indices=@nearest.npy",
            "search --in queries=batch.npy --in corpus=@codes.npy --in scales=@scales.npy \
             --set metric=dot --set k=7 --out scores=@dots.npy --out indices=@best.npy",
        ] {
            let work = work.replace('@', &format!("{name}-"));
            let finished = user.run(&format!("run {work} {}", forced(name)));
            assert_eq!(
                (finished.status, &*finished.stderr),
                (Some(0), ""),
                "{work}"
            );
        }
    }
    user.numpy(&format!("PATHS = {PATHS:?}{JUDGE}"));
}

#[test]
fn arrays_and_parameters_that_do_not_fit_are_refused() {
    let user = User::new();
    user.numpy(
        "for name, array in dict(q=np.ones(3), c=np.ones((5, 3)), wide=np.ones((5, 4)), s=np.ones(5)).items():
    np.save(name, array.astype('f4'))
np.save('codes', np.ones((5, 3), 'i1'))",
    );
    let cases: [(_, &[_]); 7] = [
        ("--in queries=q.npy --in corpus=wide.npy", &["d=4", "d=3"]),
        (
            "--in queries=q.npy --in corpus=codes.npy",
            &["scales [n] is missing"],
        ),
        (
            "--in queries=q.npy --in corpus=codes.npy --in scales=q.npy",
            &["n=3", "n=5"],
        ),
        (
            "--in queries=q.npy --in corpus=c.npy --in scales=s.npy",
            &["int8, not float32"],
        ),
        ("--set metric=l1", &["dot, cosine or euclidean", "l1"]),
        ("--set k=-1", &["k must be a whole number"]),
        ("--set k=1 --shape k=2", &["k is given twice"]),
    ];
    for (options, words) in cases {
        (user.run(&format!("run search {options} --path cpu"))).assert_refused(2, words);
    }
}

#[test]
fn a_corpus_too_large_to_bind_is_left_to_the_cpu() {
    let probe = User::new().json(
        "probe search --shape n=65537,d=512 --set metric=dot --device software --path opengl,cpu --samples 1 --warmup 0",
    );
    assert_eq!(
        path(&probe, "opengl")["reason"],
        "corpus is 134219776 bytes, and the device binds at most 134217728"
    );
    assert_eq!(probe["selected"], "cpu");
}
