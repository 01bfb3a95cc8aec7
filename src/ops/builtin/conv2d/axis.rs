//! One axis of a convolution.

use serde::{Deserialize, Serialize};

use crate::ops::RequestError;
use crate::tensor::MAX_ELEMENTS;

/// How a filter slides along the height or the width.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Axis {
    /// The image's length.
    pub input: usize,
    /// The filter's length.
    pub taps: usize,
    /// The step between outputs.
    pub stride: usize,
    /// Zeros on each side of the image.
    pub pad: usize,
    /// The step between taps.
    pub dilation: usize,
}

impl Axis {
    fn padded(self) -> usize {
        self.input.saturating_add(self.pad.saturating_mul(2))
    }

    #[inline]
    fn span(self) -> usize {
        (self.taps - 1)
            .saturating_mul(self.dilation)
            .saturating_add(1)
    }

    pub(super) fn output(self) -> usize {
        (self.padded() - self.span()) / self.stride + 1
    }

    pub(super) fn check(self, name: &str) -> Result<(), RequestError> {
        let padded = self.padded();
        if self.taps == 0 {
            Err(RequestError(format!("the filter's {name} is 0")))
        } else if [self.stride, self.dilation]
            .iter()
            .any(|step| !(1..=MAX_ELEMENTS).contains(step))
        {
            Err(RequestError(format!(
                "the stride and the dilation along the {name} must be from 1 to {MAX_ELEMENTS}"
            )))
        } else if padded > MAX_ELEMENTS {
            Err(RequestError(format!(
                "the padded {name} is {padded}, over the limit of {MAX_ELEMENTS}"
            )))
        } else if self.span() > padded {
            let span = self.span();
            Err(RequestError(format!(
                "the shapes do not fit: the filter spans a {name} of {span}, and the padded image has {padded}"
            )))
        } else {
            Ok(())
        }
    }
}
