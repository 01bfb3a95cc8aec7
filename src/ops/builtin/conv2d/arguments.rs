//! A convolution as the command line describes it.

use super::{Conv2d, USUAL_EPSILON};
use crate::ops::RequestError;
use crate::ops::builtin::arguments::{Arguments, Vocabulary};

/// Those of ResNet-50's first 3x3 layer.
const DEFAULT_SIZES: [(&str, usize); 7] = [
    ("n", 1),
    ("c", 64),
    ("h", 56),
    ("w", 56),
    ("k", 64),
    ("r", 3),
    ("s", 3),
];

impl Conv2d {
    pub(super) fn described_by(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["x", "w", "bias", "batch_norm"],
            sizes: &["n", "c", "h", "w", "k", "r", "s"],
            settings: &[
                "stride",
                "pad",
                "dilation",
                "groups",
                "bias",
                "batch_norm",
                "epsilon",
                "activation",
            ],
        })?;
        let groups = arguments.setting("groups", 1, "a whole number from 1", |text| {
            text.parse().ok().filter(|&groups: &usize| groups > 0)
        })?;
        let of_filter = if groups == 1 { "c" } else { "c/groups" };
        arguments.require("x", &["n", "c", "h", "w"])?;
        arguments.require("w", &["k", of_filter, "r", "s"])?;
        let has_bias = arguments.optional("bias", &["k"])?;
        arguments.sizes.insert(
            "rows".into(),
            (4, "a batch norm of scale, shift, mean and variance".into()),
        );
        let has_batch_norm = arguments.optional("batch_norm", &["rows", "k"])?;
        if !has_batch_norm && arguments.settings.contains_key("epsilon") {
            return Err(arguments.refusal("epsilon needs a batch_norm".into()));
        }

        let [n, c, h, w, k, r, s] =
            DEFAULT_SIZES.map(|(letter, default)| arguments.size(letter, default));
        let seen = arguments.size(of_filter, c / groups);
        if c % groups == 0 && seen != c / groups {
            return Err(arguments.refusal(format!(
                "the shapes do not fit: w has {seen} channels, but c={c} in {groups} groups gives {}",
                c / groups
            )));
        }
        let plain = Self {
            has_bias,
            groups,
            batch_norm: has_batch_norm.then_some(arguments.number("epsilon", USUAL_EPSILON)?),
            activation: arguments.activation()?,
            dtype: arguments.float_type(),
            ..Self::new([n, c, h, w], k, [r, s])
        };
        Ok(plain
            .stride(arguments.pair("stride", 1)?)
            .pad(arguments.pair("pad", 0)?)
            .dilation(arguments.pair("dilation", 1)?))
    }
}
