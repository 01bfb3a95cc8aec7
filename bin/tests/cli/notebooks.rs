//! The notebooks, executed by Jupyter.

use std::fs;

use serde_json::Value;

use crate::results::fixture;
use crate::support::{ROOT, User, checked};

/// Executes a notebook on a user's store. Gives the number of its plots, and all its text.
fn execute(user: &User, name: &str) -> (usize, String) {
    for file in [name, "derby.py"] {
        fs::copy(format!("{ROOT}/notebooks/{file}"), user.file(file)).unwrap();
    }
    checked(
        user.python_tool("jupyter-execute")
            .args(["--inplace", name]),
    );
    let notebook: Value = serde_json::from_slice(&fs::read(user.file(name)).unwrap()).unwrap();
    let cells = notebook["cells"].as_array().unwrap().iter();
    let outputs = Vec::from_iter(cells.filter_map(|it| it["outputs"].as_array()).flatten());
    let (mut plots, mut text) = (0, String::new());
    for output in outputs {
        assert!(
            !output["text"].to_string().contains("Warning"),
            "{name}: {output}"
        );
        plots += usize::from(!output["data"]["image/png"].is_null());
        text += &format!("{}{}", output["text"], output["data"]["text/plain"]);
    }
    (plots, text)
}

#[test]
fn the_notebooks_plot_a_fresh_probe() {
    let (user, other) = (User::new(), User::new().with("GPUDERBY_HOST", "$far$"));
    let sweep = "probe axpy --shape n=100..10000:x10 --samples 3 --path vulkan,cpu";
    other.succeed(sweep);
    user.import(&other.succeed("results export --with-names").json());
    for line in [
        sweep,
        "probe map --shape n=1000 --dtype f32 --fusion compare --samples 3 --path vulkan,cpu",
        "tune gemm --shape m=16,n=16,k=16 --samples 3 --path vulkan --budget 8",
        "overhead --samples 1 --path vulkan",
    ] {
        user.succeed(line);
    }
    // Two rankings, three spreads, two sweeps and the overheads; a gain, a search and its map; two paths.
    for (name, least) in [
        ("paths.ipynb", 8),
        ("fusion-and-tuning.ipynb", 3),
        ("hosts.ipynb", 2),
    ] {
        let (plots, text) = execute(&user, name);
        assert!(plots >= least, "{name} has {plots} plots: {text}");
        assert!(!text.contains("has nothing"), "{name}: {text}");
    }
}

#[test]
fn simulated_time_is_in_no_plot_and_a_notebook_says_how_to_get_what_it_lacks() {
    let user = User::new();
    let simulated = fixture().to_string().replace("hardware", "simulated");
    user.import(&serde_json::from_str(&simulated).unwrap());
    for name in ["paths.ipynb", "fusion-and-tuning.ipynb", "hosts.ipynb"] {
        let (plots, text) = execute(&user, name);
        assert!(
            plots == 0 && text.contains("Try: "),
            "{name}: {plots}, {text}"
        );
    }
}
