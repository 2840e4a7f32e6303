//! The options of image layers that are ranges: of their random factors, and of the pixels.

use serde_json::Value;

use crate::config::mismatch;
use crate::layers::Numbers;
use crate::layers::prelude::*;

/// The bounds that a factor stands for: a pair, or a number with either sign.
pub(super) fn bounds(factor: &Numbers) -> Result<[f64; 2]> {
    match factor.to_vec()?[..] {
        [limit] => Ok([-limit.abs(), limit.abs()]),
        [first, second] => Ok([first.min(second), first.max(second)]),
        ref other => bail!("a factor must be a number or a pair, not {other:?}"),
    }
}

/// The bounds of a factor that lies between 0 and 1: a pair, or a number as the upper one.
pub(super) fn shares(factor: &Numbers) -> Result<[f64; 2]> {
    let given = factor.to_vec()?;
    ensure!(given.iter().all(|share| (0.0..=1.0).contains(share)), "a factor must be from 0 to 1, not {given:?}");
    let [low, high] = bounds(factor)?;
    Ok([low.max(0.0), high])
}

/// The least and the greatest value of a pixel. It converts from a pair of floats.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueRange(Vec<f64>);

tf::plain_data!(ValueRange);

impl ValueRange {
    /// That of 8-bit images.
    pub(super) fn bytes() -> Self {
        [0.0, 255.0].into()
    }

    pub(super) fn ends(&self) -> Result<[f64; 2]> {
        let &[first, second] = &self.0[..] else { bail!("value_range must be a pair, not {:?}", self.0) };
        Ok([first.min(second), first.max(second)])
    }

    pub(super) fn clip(&self, images: impl IntoTensor) -> Result<Tensor> {
        let [low, high] = self.ends()?;
        tf::clip_by_value(images, low, high)
    }

    /// Runs `work` on the images as if their pixels went from 0 to `top`.
    pub(super) fn as_if_up_to(
        &self,
        top: f64,
        images: Tensor,
        work: impl FnOnce(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let [low, high] = self.ends()?;
        if [low, high] == [0.0, top] {
            return work(images);
        }
        let scaled = ((images - low) / (high - low) * top).eval()?;
        (work(scaled)? / top * (high - low) + low).eval()
    }
}

impl<T: Into<Vec<f64>>> From<T> for ValueRange {
    fn from(ends: T) -> Self {
        Self(ends.into())
    }
}

impl ConfigValue for ValueRange {
    fn to_json(&self) -> Result<Value> {
        self.0.to_json()
    }

    fn from_json(value: &Value) -> Result<Self> {
        Vec::from_json(value).map(Self).map_err(|_| mismatch("a pair of numbers", value))
    }

    fn check(&self) -> Result<()> {
        self.ends().map(drop)
    }
}
