//! Files that NumPy wrote go in, and NumPy judges what comes out.

use crate::support::{PATHS, User, path};

const CONV2D: &str = "
def conv2d(x, w, stride, pad):
    x = np.pad(x.astype('f8'), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    patches = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum('nchwrs,kcrs->nkhw', patches, w.astype('f8'), optimize=True)
";

pub fn forced(name: &str) -> String {
    let device = if name == "direct" {
        "sim:gfx1030"
    } else {
        "software"
    };
    format!("--path {name} --device {device}")
}

#[test]
fn resnets_first_layer_is_right_on_all_five_paths_with_no_gpu() {
    let user = User::new().with("GPUDERBY_VULKAN_VALIDATION", "1");
    user.numpy(
        "r = np.random.default_rng(0)
np.save('x.npy', r.standard_normal((4, 3, 224, 224), 'f4'))
np.save('w.npy', r.standard_normal((64, 3, 7, 7), 'f4'))",
    );
    let work = "conv2d --in x=x.npy --in w=w.npy --set stride=2 --set pad=3 --out y=y.npy";
    let finished = user.run(&format!("probe {work} --samples 2 --warmup 0 --json"));
    assert_eq!((finished.status, finished.stderr.as_str()), (Some(0), ""));
    let probe = finished.json();
    assert_eq!(
        PATHS.map(|name| path(&probe, name)["status"].as_str().unwrap()),
        ["ok"; 5]
    );
    if path(&probe, "vulkan")["device_kind"] == "software" {
        assert_eq!(path(&probe, "direct")["device_kind"], "simulated");
        assert_ne!(probe["selected"], "direct");
    }
    user.numpy(&format!(
        "{CONV2D}
y = np.load('y.npy')
assert y.dtype == 'f4' and y.shape == (4, 64, 112, 112)
np.testing.assert_allclose(y, conv2d(np.load('x.npy'), np.load('w.npy'), 2, 3), atol=2e-4)"
    ));
}

#[test]
fn every_forced_path_gives_numpys_answer_on_prime_and_size_one_shapes() {
    let user = User::new();
    user.numpy(
        "r = np.random.default_rng(1)
shapes = dict(x=(2, 3, 13, 11), w=(5, 3, 3, 1), a=(67, 31), b=(31, 1), c=(67, 1), u=(1,), v=(1,))
for name, shape in shapes.items():
    np.save(name, r.standard_normal(shape, 'f4'))",
    );
    let works = [
        (
            "conv2d --in x=x.npy --in w=w.npy --set stride=2 --set pad=1",
            "y",
        ),
        (
            "gemm --in a=a.npy --in b=b.npy --in c=c.npy --set alpha=1.7 --set beta=0.3",
            "c",
        ),
        ("axpy --in x=u.npy --in y=v.npy --set alpha=-2.5", "y"),
    ];
    for name in PATHS {
        for (work, output) in works {
            let op = &work[..4];
            let run = user.json(&format!(
                "run {work} --out {output}={op}-{name}.npy {}",
                forced(name)
            ));
            assert!(run["path"] == name && run["probed"].is_null(), "{run}");
        }
    }
    user.numpy(&format!(
        "{CONV2D}
x, w, a, b, c, u, v = (np.load(name + '.npy').astype('f8') for name in 'xwabcuv')
for op, expected in dict(conv=conv2d(x, w, 2, 1), gemm=1.7 * a @ b + 0.3 * c, axpy=-2.5 * u + v).items():
    for path in {PATHS:?}:
        found = np.load(f'{{op}}-{{path}}.npy')
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, atol=2e-5, err_msg=op + path)"
    ));
}

#[test]
fn f16_files_with_strides_groups_and_a_batch_norm_give_numpys_answers() {
    let user = User::new();
    user.numpy(
        "r = np.random.default_rng(2)
for name, shape in dict(x=(1, 4, 7, 5), w=(6, 2, 3, 3), n=(4, 6), a=(33, 7), u=(14,), v=(7,), y=(99,)).items():
    np.save(name, r.uniform(0.5, 1.5, shape).astype('f2'))",
    );
    for work in [
        "conv2d --in x=x.npy --in w=w.npy --in batch_norm=n.npy --set groups=2 --set activation=relu --out y=conv2d.npy",
        "gemv --in a=a.npy --in x=u.npy --in y=y.npy --set incx=-2 --set incy=3 --set beta=2 --out y=gemv.npy",
        "dot --in x=u.npy --in y=v.npy --set incx=2 --out result=dot.npy",
        "nrm2 --in x=y.npy --set incx=2 --shape n=9 --out result=nrm2.npy",
        "scal --in x=v.npy --set alpha=-3 --out x=scal.npy",
    ] {
        user.json(&format!("run {work} {}", forced("direct")));
    }
    user.numpy(&format!(
        "{CONV2D}
x, w, n, a, u, v, y = (np.load(name + '.npy').astype('f8') for name in 'xwnauvy')
sums = np.concatenate([conv2d(*group, 1, 0) for group in zip(np.split(x, 2, 1), np.split(w, 2))], 1)
scale, shift, mean, variance = n[:, :, None, None]
gemv = y.copy()
gemv[::3] = a @ u[::2][::-1] + 2 * y[::3]
halves = dict(conv2d=np.maximum(0, (sums - mean) * scale / np.sqrt(variance + 1e-5) + shift), gemv=gemv, scal=-3 * v)
for op, expected in dict(halves, dot=u[::2] @ v, nrm2=np.linalg.norm(y[:18:2])).items():
    found = np.load(op + '.npy')
    assert (found.dtype, found.shape) == ('f2' if op in halves else 'f4', expected.shape), op
    np.testing.assert_allclose(found, expected, rtol=1e-3, err_msg=op)"
    ));
}

#[test]
fn doubles_in_fortran_order_are_converted_with_a_note_and_the_input_may_be_the_output() {
    let user = User::new();
    user.numpy(
        "np.save('a', np.asfortranarray(np.arange(6.).reshape(2, 3)))
np.save('é', np.arange(12).reshape(3, 4).astype('>f4'))",
    );
    let finished = user.run("run GEMM --in A=a.npy --in b=é.npy --out c=a.npy --device software --path CPU,vulkan --samples 3 --json");
    assert_eq!(
        finished.stderr,
        "gpuderby: a.npy holds float64, which was converted to float32\n"
    );
    assert_eq!(finished.json()["probed"], "first_run");
    user.numpy("assert (np.load('a.npy') == np.arange(6).reshape(2, 3) @ np.arange(12).reshape(3, 4)).all()");
}

#[test]
fn numpy_loads_an_empty_result() {
    let user = User::new();
    user.json("run axpy --shape n=0 --path cpu --out y=y.npy");
    user.numpy("assert np.load('y.npy').shape == (0,)");
}
