//! An operation, its `--shape` and its `--set` pairs, a line each. That takes in `map` expressions.

#![no_main]

#[expect(dead_code, reason = "the program uses the rest of its module")]
#[path = "../../bin/src/sweep.rs"]
mod sweep;

use gpuderby::work::Request;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let (op, shape) = (lines.next().unwrap_or(""), lines.next().unwrap_or(""));
    let pairs = Vec::from_iter(shape.split_terminator(',').map(String::from));
    let settings = lines.filter_map(|line| line.split_once('='));
    let settings = Vec::from_iter(settings.map(|(key, value)| (key.into(), value.into())));
    for shape in sweep::shapes(&pairs)
        .unwrap_or_default()
        .into_iter()
        .take(3)
    {
        let request = Request {
            op: op.into(),
            shape,
            settings: settings.clone(),
            ..Request::default()
        };
        if let Ok(operation) = request.operation() {
            _ = (operation.to_string(), operation.flops(), operation.bytes());
        }
    }
});
