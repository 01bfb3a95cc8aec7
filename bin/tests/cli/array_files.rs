//! Array files as NumPy and others save them, whole and damaged.

use crate::support::User;

const HELPERS: &str = "
import io, json, struct, zipfile
def safetensors(path, arrays):
    header, data = {'__metadata__': {'format': 'pt'}}, b''
    for name, (dtype, array) in arrays.items():
        header[name] = dict(dtype=dtype, shape=array.shape, data_offsets=[len(data), len(data) + array.nbytes])
        data += array.tobytes()
    header = json.dumps(header).encode() + b'  '
    open(path, 'wb').write(struct.pack('<Q', len(header)) + header + data)
def header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, dict(descr='<f4', fortran_order=False, shape=shape))
    return file.getvalue()
";

const ON_CPU: &str = "--path cpu --device software";

#[test]
fn every_way_of_saving_a_matrix_gives_numpys_product() {
    let user = User::new();
    user.numpy(&format!(
        "{HELPERS}
a = np.array([[1, 0, 1], [1, 1, 0]], 'f4')
np.save('b', np.arange(12, dtype='f4').reshape(3, 4))
for version in 1, 2, 3:
    np.lib.format.write_array(open(f'v{{version}}.npy', 'wb'), np.asfortranarray(a.astype('>f4')), (version, 0))
for dtype in 'bool', 'i1', 'u2', 'i8', 'f2', 'f8':
    np.save(dtype, a.astype(dtype))
np.savez('only', a)
np.savez('größe:2.npz', **{{'a:0': a, 'rest': np.array([{{}}], object)}})
np.savez_compressed('packed', zeros=np.zeros(9), a=np.asfortranarray(a))
brain = (a.view('u4') >> 16).astype('u2')
safetensors('model', dict(odd=('U8', np.zeros(3, 'u1')), a=('F32', a), brain=('BF16', brain), mask=('BOOL', a > 0)))"
    ));
    let converted = |from| format!("holds {from}, which was converted to float32\n");
    let specs = [
        ("v1.npy", None),
        ("v2.npy", None),
        ("v3.npy", None),
        ("bool.npy", Some("uint8")),
        ("i1.npy", Some("int8")),
        ("u2.npy", Some("uint16")),
        ("i8.npy", Some("int64")),
        ("f2.npy", Some("float16")),
        ("f8.npy", Some("float64")),
        ("only.npz", None),
        ("größe:2.npz:a:0", None),
        ("packed.npz:a", None),
        ("model:a", None),
        ("model:brain", None),
        ("model:mask", Some("uint8")),
    ];
    for (index, (spec, from)) in specs.into_iter().enumerate() {
        let finished = user.run(&format!(
            "run gemm --in a={spec} --in b=b.npy --out c=c{index}.npy {ON_CPU}"
        ));
        let note = from.map(|from| format!("gpuderby: {spec} {}", converted(from)));
        assert_eq!(
            (finished.status, finished.stderr),
            (Some(0), note.unwrap_or_default())
        );
    }
    user.numpy(&format!(
        "for index in range({}):
    c = np.load(f'c{{index}}.npy')
    assert c.dtype == 'f4' and np.array_equal(c, np.load('i8.npy') @ np.load('b.npy')), index",
        specs.len()
    ));
}

#[test]
fn numpy_reads_back_what_we_read_and_write_in_any_shape_order_and_type() {
    let user = User::new();
    user.numpy(
        "for index, shape in enumerate([(), (0,), (1,), (5,), (2, 0, 3), (2, 3, 4)]):
    for dtype in '<f2', '>f4', '>f8', 'i1', '>u2', '>i8':
        values = np.arange(int(np.prod(shape))).reshape(shape) * 3 + 1
        np.save(f'{index}{dtype}', np.array(values, dtype, order='F'))",
    );
    let files = Vec::from_iter(std::fs::read_dir(user.file("")).unwrap());
    for path in files.into_iter().map(|entry| entry.unwrap().path()) {
        let tensor = gpuderby::tensor::read(&path).unwrap();
        let copy = std::fs::File::create(path.with_extension("copy")).unwrap();
        gpuderby::tensor::npy::write(&tensor, copy).unwrap();
    }
    user.numpy(
        "import glob
assert len(glob.glob('*.copy')) == 36
for name in glob.glob('*.npy'):
    theirs, ours = np.load(name), np.load(name[:-3] + 'copy')
    assert ours.dtype == theirs.dtype.newbyteorder('<') and np.array_equal(ours, theirs), name",
    );
}

#[test]
fn damaged_and_hostile_files_are_refused_in_one_line_with_little_memory() {
    let user = User::new();
    user.numpy(&format!(
        "{HELPERS}
import pickle
a = np.arange(600, dtype='f4')
np.savez('two.npz', weight=a, bias=a)
np.save('plain', a)
whole = open('two.npz', 'rb').read()
open('cut.npz', 'wb').write(whole[:-30])
open('flipped.npz', 'wb').write(whole[:1000] + b'!' + whole[1001:])
np.savez('pickled.npz', np.array([{{}}], object))
pickle.dump(a, open('pickle.npy', 'wb'))
zipfile.ZipFile('torch.pt', 'w').writestr('archive/data.pkl', '')
open('terabytes.npy', 'wb').write(header((1 << 40,)))
open('gigabytes.npy', 'wb').write(header((1 << 29,)))
open('negative.npy', 'wb').write(header((-1,)))
open('signed.npy', 'wb').write(b'\\x93NUMPY\\x01\\x00\\xff\\xff' + bytes(70000))
open('empty.npy', 'wb')
open('llama', 'wb').write(b'GGUF' + struct.pack('<IQQ', 3, 1, 0))
open('resnet', 'wb').write(b'\\x08\\x07\\x12\\x07pytorch')
open('input.pb', 'wb').write(b'\\x08\\x02\\x10\\x01J\\x08' + bytes(8))
with zipfile.ZipFile('bomb.npz', 'w', zipfile.ZIP_DEFLATED, compresslevel=1) as bomb, bomb.open('a.npy', 'w') as entry:
    entry.write(header((65 << 20,)))
    for _ in range(65):
        entry.write(bytes(4 << 20))
safetensors('model', dict(a=('F32', a), small=('F8_E5M2', np.zeros(1, 'u1'))))
whole = open('model', 'rb').read()
open('cut', 'wb').write(whole[:-1])
open('lying', 'wb').write(whole.replace(b'[600]', b'[6e9]'))
open('long', 'wb').write(struct.pack('<Q', 1 << 42) + whole[8:])
open('nested', 'wb').write(struct.pack('<Q', 9005) + b'{{\"a\":' + b'[' * 9000)"
    ));
    for (spec, cause) in [
        ("two.npz", "FILE:NAME: there are weight, bias"),
        (
            "two.npz:wieght",
            "there are weight, bias; did you mean `weight`?",
        ),
        ("plain.npy:a", "leave out `:a`"),
        ("cut.npz:bias", "damaged .npz file"),
        ("flipped.npz:weight", "checksum"),
        ("pickled.npz", "(pickled)"),
        ("pickle.npy", "it is a pickle"),
        ("torch.pt", "PyTorch pickle"),
        ("terabytes.npy", "over the limit"),
        (
            "gigabytes.npy",
            "needs 2147483648 bytes of data, and it has 0",
        ),
        ("negative.npy", "damaged .npy header"),
        ("signed.npy", "claims 65535 bytes"),
        ("empty.npy", "it is empty"),
        ("llama:token_embd.weight", "a GGUF model"),
        ("resnet", "an ONNX model"),
        ("input.pb", "an ONNX tensor"),
        ("bomb.npz", "the limit is 100 to 1"),
        ("/dev/zero", "it is a device"),
        (".", "directory"),
        ("model:b", "no array is called `b`: there are a, small"),
        ("model:small", "F8_E5M2 are not supported"),
        ("cut:a", "need 2401 bytes of data, and it has 2400"),
        ("lying:a", "damaged safetensors file"),
        ("long:a", "claims 4398046511104 bytes"),
        ("nested", "damaged safetensors file"),
    ] {
        let file = spec.split(':').next().unwrap();
        user.run_in_200_mib(&format!("run axpy --in x={spec} {ON_CPU}"))
            .assert_refused(2, &[file, cause]);
    }
    for command in ["decode", "replay"] {
        user.run_in_200_mib(&format!("{command} /dev/zero"))
            .assert_refused(2, &["it is a device"]);
    }
}

#[test]
fn a_mistyped_name_gets_a_suggestion_and_values_take_any_case() {
    let user = User::new();
    for (line, meant) in [
        ("conv", "conv2d"),
        ("gemm --set alpah=2", "alpha"),
        ("gemm --set transa=true", "trans_a"),
        ("gemm --path vulcan", "vulkan"),
        ("gemm --device sofware", "software"),
        ("gemm --device gfx1100", "sim:gfx1100"),
        ("gemm --device sim:1030", "gfx1030"),
    ] {
        let finished = user.run(&format!("run {line}"));
        let hint = format!("did you mean `{meant}`?");
        assert!(
            finished.status == Some(2) && finished.stderr.contains(&hint),
            "{finished:?}"
        );
    }
    let loud = "probe GEMM --shape M=2..4:X2,N=M,K=3 --set TRANS_A=True --dtype Float32 --path CPU --device SOFTWARE";
    user.json(&format!("{loud} --fusion OFF --objective Time --samples 2"));
}

#[test]
fn an_output_never_replaces_an_archive_or_another_output() {
    let user = User::new();
    user.numpy("np.savez('z', a=np.ones(3, 'f4'), b=np.ones(2, 'f4'))");
    for file in ["z.npz", "z.npz:a", "new.SafeTensors"] {
        user.run(&format!("run scal {ON_CPU} --in x=z.npz:a --out x={file}"))
            .assert_refused(2, &[file, "outputs are .npy"]);
    }
    user.numpy("assert len(np.load('z.npz')) == 2");
    let search = format!("run search {ON_CPU} --shape n=5,d=3 --samples 2");
    user.run(&format!(
        "{search} --out scores=o.npy --out indices=./o.npy"
    ))
    .assert_refused(2, &["two outputs", "o.npy"]);
    user.json(&format!(
        "{search} --out scores=/dev/null --out indices=/dev/null"
    ));
}
