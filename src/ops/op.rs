//! What built-in operations and jobs alike tell the layers above: their arrays, their dispatches,
//! and how to judge an answer.

use std::any::Any;

use super::{Array, Config, Finding, Form, Geometry, Judge, Plan, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, Tensor};

/// Where a user's kernels come from.
#[derive(Clone, Copy, Debug)]
pub struct Provenance<'a> {
    /// The whole path of their job file, which tells it from every other.
    pub file: &'a str,
    /// Changes with the arrays and the parameters, and not with the kernels.
    pub task: &'a str,
    /// Changes with the file, its kernels and its settings.
    pub edition: &'a str,
    /// The rules whose findings its author has judged harmless.
    pub allowed: &'a [String],
}

/// A built-in operation or a job. Slices follow the order of [`Op::inputs`] and [`Op::outputs`], and have been checked
/// against them. A `form` is [`Form::Fused`] unless the operation [can fuse](Op::can_fuse).
pub trait Op: Any + Send + Sync {
    /// The name on the command line.
    fn name(&self) -> &str;
    /// The type that `--dtype` names.
    fn element_type(&self) -> DType;
    /// Where its kernels come from, unless they are gpuderby's own.
    fn provenance(&self) -> Option<Provenance<'_>> {
        None
    }
    /// The sizes, under the letters that `--shape` takes.
    fn dimensions(&self) -> Vec<(&str, usize)>;
    /// The parameters that are not at their defaults, as `--set` takes them.
    fn settings(&self) -> Vec<(&str, String)>;
    /// The arrays that it reads.
    fn inputs(&self) -> Vec<Array>;
    /// The arrays that it writes.
    fn outputs(&self) -> Vec<Array>;
    /// The input that BLAS would overwrite with the first output, if there is one.
    fn updated_input(&self) -> Option<usize> {
        None
    }

    /// Floating-point operations in one run, a multiply-add counting as two.
    fn flops(&self) -> u64;
    /// The least memory traffic of one run: each array once.
    fn bytes(&self) -> u64 {
        let arrays = self.inputs().into_iter().chain(self.outputs());
        arrays.map(|array| array.bytes() as u64).sum()
    }
    /// Whether it consists of several steps, and so has more than one [`Form`].
    fn can_fuse(&self) -> bool {
        false
    }
    /// The bytes that each step of a form reads and writes, counting each of its arrays once.
    fn passes(&self, _form: Form) -> Vec<u64> {
        vec![self.bytes()]
    }

    /// How its kernels are set up on a device when nothing better is known.
    fn default_config(&self, limits: &Limits) -> Config;
    /// Other configurations that every race tries beside the default.
    fn rivals(&self, _limits: &Limits) -> Vec<Config> {
        Vec::new()
    }
    /// Every configuration that is worth a tuner's measuring.
    fn tuning_space(&self, limits: &Limits) -> Vec<Config>;
    /// The configuration with a work-group of one invocation, if there is one.
    fn single_config(&self) -> Option<Config> {
        None
    }
    /// The work-group of a configuration, which may have come from a file. None unless
    /// [`Op::plan`] can take it.
    fn geometry(&self, config: &Config, limits: &Limits) -> Option<Geometry>;
    /// The dispatches that compute it within a device's limits, or why none can. They write no input,
    /// and read no output before writing it, so any run can be repeated.
    fn plan(&self, config: &Config, form: Form, limits: &Limits) -> Result<Plan, Unsupported>;
    /// Refuses a configuration, or the default one, that a device can never run.
    fn check_device(&self, _config: Option<&Config>, _limits: &Limits) -> Result<(), Unsupported> {
        Ok(())
    }
    /// The same plan with kernels that report what an answer does not show, if the device calls for
    /// that. It has the same arrays, and then its report.
    fn audit(&self, _config: &Config, _limits: &Limits) -> Option<Plan> {
        None
    }
    /// Whether every real call takes the audit's plan, as its answer could otherwise be wrong unseen.
    fn audits_each_call(&self, _limits: &Limits) -> bool {
        false
    }
    /// Reads the report of an audit.
    fn findings(&self, _config: &Config, _limits: &Limits, _report: &[u8]) -> Vec<Finding> {
        Vec::new()
    }

    /// One of its inputs.
    fn input(&self, position: usize) -> Array {
        self.inputs().swap_remove(position)
    }
    /// Made-up values for one of its inputs.
    fn random_input(&self, position: usize, random: &mut fastrand::Rng) -> Tensor {
        self.input(position).random(random)
    }
    /// What judges an answer to these inputs. It shares no code with any path.
    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge>;
    /// The judge for a configuration whose method may honestly err by more than that one allows.
    fn judge_of(&self, _config: &Config, _inputs: &[Slice]) -> Option<Box<dyn Judge>> {
        None
    }
    /// The outputs that its judge can hold only against another candidate's, by name.
    fn outputs_without_expect(&self) -> Vec<&str> {
        Vec::new()
    }
}
