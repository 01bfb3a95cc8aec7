//! A shader of the corpus with its buffers, and the comparison of its answers.

use gpuderby::kernel::{Constants, Kernel, glsl};
use gpuderby::path::Path;

use super::runners::Runner;
use crate::support::{dispatch, spirv_tool, vulkan};

// These agree with `prelude.glsl`.
const PRELUDE: &str = include_str!("prelude.glsl");
pub const GROUP: usize = 64;
const ROW: usize = 256;
const INPUTS: usize = 8;

pub const GROUPS: [u32; 3] = [2, 1, 1];
const INVOCATIONS: usize = GROUPS[0] as usize * GROUP;

/// What a result holds until the shader writes it.
pub const UNWRITTEN: u32 = 0xdead_beef;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Job {
    pub spirv: Vec<u32>,
    /// By binding: the inputs, the results, and any that the shader adds.
    pub buffers: Vec<Vec<u32>>,
    pub push_constants: Vec<u32>,
    pub constants: Constants,
    pub subgroup_size: Option<u32>,
    /// The simulated host, if it is not each runner's own.
    pub chips: Option<String>,
    pub always_checked: bool,
    pub results_bound_twice: bool,
    pub left_out: Vec<String>,
}

/// The buffers after a run.
pub struct Outcome {
    pub buffers: Vec<Vec<u32>>,
}

impl Outcome {
    /// The results of each invocation.
    pub fn rows(&self) -> impl Iterator<Item = &[u32]> {
        self.buffers[1].chunks(ROW)
    }
}

impl Job {
    pub fn glsl(source: &str) -> Self {
        Self::new(glsl::compile("corpus", &[PRELUDE, source].concat()).unwrap())
    }

    pub fn assembly(text: &str) -> Self {
        Self::new(spirv_tool(
            "spirv-as",
            &["--target-env", "vulkan1.3"],
            text.as_bytes(),
        ))
    }

    pub fn new(spirv: Vec<u32>) -> Self {
        const EDGES: [u32; 5] = [0, 1, u32::MAX, 1 << 31, (1 << 31) - 1];
        let mut inputs = random_words(0, INVOCATIONS * INPUTS);
        // The first invocations get each pair of edge cases.
        for (pair, words) in inputs
            .chunks_mut(INPUTS)
            .take(EDGES.len().pow(2))
            .enumerate()
        {
            words[..2].copy_from_slice(&[EDGES[pair / EDGES.len()], EDGES[pair % EDGES.len()]]);
        }
        let buffers = vec![inputs, vec![UNWRITTEN; INVOCATIONS * ROW]];
        Self {
            spirv,
            buffers,
            push_constants: Vec::new(),
            constants: Constants::new(),
            subgroup_size: None,
            chips: None,
            results_bound_twice: false,
            left_out: Vec::new(),
            always_checked: false,
        }
    }

    /// Adds bindings of these many random words.
    pub fn buffers(mut self, lengths: &[usize]) -> Self {
        self.buffers.extend(
            (1..)
                .zip(lengths)
                .map(|(seed, &length)| random_words(seed, length)),
        );
        self
    }

    pub fn push_constants(self, words: usize) -> Self {
        Self {
            push_constants: random_words(u64::MAX, words),
            ..self
        }
    }

    pub fn constants(mut self, constants: impl Into<Constants>) -> Self {
        self.constants = constants.into();
        self
    }

    pub fn subgroup_size(mut self, size: u32) -> Self {
        self.subgroup_size = Some(size);
        self
    }

    /// Runs on each of these, such as `gfx1100+gfx1201`, and on no other.
    pub fn on_chips(mut self, chips: &str) -> Self {
        self.chips = Some(chips.into());
        self
    }

    /// For a shader with a feature that is newer than Debian 12's `spirv-opt`.
    pub fn not_optimized(self) -> Self {
        self.except("optimized")
    }

    /// For a shader that strays out of range.
    pub fn always_checked(self) -> Self {
        Self {
            always_checked: true,
            ..self
        }
    }

    /// Binds the results at binding 2 as well.
    pub fn results_bound_twice(mut self) -> Self {
        self.results_bound_twice = true;
        self
    }

    /// What `word(n)` gives an invocation.
    pub fn word(&self, invocation: usize, n: usize) -> u32 {
        self.buffers[0][invocation * INPUTS + n]
    }

    /// Leaves out the runs whose names contain `part`.
    pub fn except(mut self, part: &str) -> Self {
        self.left_out.push(part.into());
        self
    }

    /// For a shader with a feature that OpenGL lacks.
    pub fn vulkan_only(self) -> Self {
        self.except("radeonsi")
    }

    pub fn assert_matches_lavapipe(&self) {
        self.compare_with_lavapipe(|got, want| got == want);
    }

    /// For a shader whose results are floats near one, made by functions that drivers approximate.
    pub fn assert_near_lavapipe(&self) {
        // Vulkan allows `exp` up to 15 units in the last place here, and a result adds up a few.
        const TOLERANCE: f32 = 64.0 * f32::EPSILON;
        self.compare_with_lavapipe(|got, want| {
            got == want || (f32::from_bits(got) - f32::from_bits(want)).abs() <= TOLERANCE
        });
    }

    fn compare_with_lavapipe(&self, agree: fn(u32, u32) -> bool) {
        let expected = self.on(vulkan());
        let is_filled = |row: &[u32]| row[0] != UNWRITTEN && row[ROW - 1] == UNWRITTEN;
        assert!(expected.rows().all(is_filled));
        let difference = |(name, outcome): (String, Outcome)| {
            let mut buffers = outcome.buffers.iter().zip(&expected.buffers).enumerate();
            buffers.find_map(|(binding, (got, want))| {
                let at = (0..want.len()).find(|&at| !agree(got[at], want[at]))?;
                let (row, column, got, want) = (at / ROW, at % ROW, got[at], want[at]);
                Some(format!("{name}: binding {binding}, row {row}, column {column}: {got:#x}, but lavapipe has {want:#x}"))
            })
        };
        let mut faults = Vec::new();
        for runner in Runner::ALL {
            match runner.run(self) {
                Ok(outcomes) => faults.extend(outcomes.into_iter().filter_map(difference)),
                Err(log) => faults.push(log),
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    /// Checks each run of the direct path.
    pub fn on_each_gpu(&self, check: impl Fn(&Self, &Outcome)) {
        self.by(&[Runner::Direct, Runner::OldestClang], check);
    }

    pub fn by(&self, runners: &[Runner], check: impl Fn(&Self, &Outcome)) {
        for runner in runners {
            for (name, outcome) in runner.run(self).unwrap_or_else(|log| panic!("{log}")) {
                println!("{name}");
                check(self, &outcome);
            }
        }
    }

    pub fn on(&self, mut path: impl Path) -> Outcome {
        let kernel = Kernel::from_spirv(self.spirv.clone(), self.constants.clone()).unwrap();
        let mut buffers = self.buffers.clone();
        dispatch(
            &mut path,
            &kernel.with_subgroup_size(self.subgroup_size),
            GROUPS,
            &self.push_constants,
            &mut buffers,
        );
        Outcome { buffers }
    }
}

fn random_words(seed: u64, count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| random.u32(..)).collect()
}
