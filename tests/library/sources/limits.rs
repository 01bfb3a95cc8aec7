//! GLSL that would take the compiler all of the time, the memory or the stack.

use std::fs;

use gpuderby::kernel::{Constants, glsl};

use super::{refusal, source};
use crate::support::{child, role};

const HEAD: &str = "#version 450\nlayout(binding = 0) buffer Y { float y[]; };\n";

fn long_sum(terms: usize) -> String {
    format!(
        "{HEAD}void main() {{ float x = y[0]; y[0] = x{}; }}",
        "+x".repeat(terms)
    )
}

#[test]
fn a_shader_past_a_limit_is_an_error_that_names_it() {
    let double = |at| format!("#define A{} A{at} A{at}\n", at + 1);
    let macros = String::from_iter((0..40).map(double));
    let widen = |at: usize| {
        let (count, parts) = ("[64]".repeat(at + 1), format!("c{at}, ").repeat(64));
        format!("const float{count} c{} = {{ {parts} }};\n", at + 1)
    };
    let constants = String::from_iter((0..5).map(widen));
    for (text, limit) in [
        (
            format!("{HEAD}#define A0 y[0] += 1.0;\n{macros}void main() {{ A40 }}"),
            "macros that multiply",
        ),
        (long_sum(400_000), "16 MiB of stack"),
        (
            format!("{HEAD}const float c0 = 1.0;\n{constants}void main() {{}}"),
            "1024 MiB of memory",
        ),
    ] {
        let message = refusal(text);
        assert!(
            message.starts_with("user.comp: ") && message.contains(limit),
            "{message}"
        );
    }
    source(long_sum(2000));
}

#[test]
fn threads_compile_side_by_side_in_a_program_that_ignores_its_children() {
    if role().is_none() {
        let mut alone = child(std::thread::current().name().unwrap(), "alone");
        let output = alone.env("GPUDERBY_CACHE", "off").output().unwrap();
        return assert!(
            String::from_utf8_lossy(&output.stdout).contains(" 1 passed"),
            "{output:?}"
        );
    }
    #[allow(unsafe_code)]
    // SAFETY: no handler is installed, and this process waits for no child of its own.
    let _ = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    let signals = || {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        let masks = status
            .lines()
            .filter(|it| it.starts_with("Sig") && !it.starts_with("SigQ"));
        String::from_iter(masks)
    };
    let before = signals();
    let compile = |thread: u32| {
        for size in (1..=8).map(|it| 8 * thread + it) {
            let text = format!("#version 450\nlayout(local_size_x = {size}) in; void main() {{}}");
            glsl::compile("ours", &text).unwrap();
            let found = source(text).reflect(&Constants::new()).unwrap();
            assert_eq!(found.workgroup_size[0], size);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || compile(thread))));
    assert!(refusal(long_sum(400_000)).contains("16 MiB of stack"));
    assert_eq!(signals(), before);
}
