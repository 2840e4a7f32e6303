//! The options that describe axes and windows, and moving axes about.

use serde_json::Value;

use crate::config::{mismatch, unwrapped};
use crate::prelude::*;

named_enum! {
    /// Where the channels are.
    DataFormat "data_format" {
        /// After the spatial axes.
        ChannelsLast = "channels_last",
        /// Right after the batch axis.
        ChannelsFirst = "channels_first",
    }

    /// What a window does at the edges.
    Padding "padding" {
        /// It stays inside the input.
        Valid = "valid",
        /// It overhangs, so that the output has the input's size over the stride.
        Same = "same",
        /// In one dimension, it overhangs only the start, so that no output depends on later inputs.
        Causal = "causal",
    }
}

impl DataFormat {
    pub(crate) fn channel_axis(&self) -> i64 {
        if *self == Self::ChannelsFirst { 1 } else { -1 }
    }

    /// Runs `work`, which wants the channels last, on an input with `spatial` axes besides batch and channels.
    pub(crate) fn around(
        &self,
        inputs: &Tensors,
        spatial: usize,
        work: impl FnOnce(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let x = inputs.single()?;
        check_rank(x.shape(), spatial + 2)?;
        move_axis(&work(move_axis(x, self.channel_axis(), -1)?)?, -1, self.channel_axis())
    }

    /// The count of channels of a layer's input.
    pub(crate) fn channels(&self, shape: &TensorShape, spatial: usize) -> Result<usize> {
        check_rank(shape, spatial + 2)?;
        shape.dim(self.channel_axis())
    }
}

pub(crate) fn check_rank(shape: &TensorShape, rank: usize) -> Result<()> {
    ensure!(shape.rank() == Some(rank), "the input must have rank {rank}, counting the batch, not shape {shape}");
    Ok(())
}

pub(crate) fn rank_of(shape: &TensorShape) -> Result<usize> {
    Ok(shape.as_list()?.len())
}

/// An axis counted from the front.
pub(crate) fn resolve(axis: i64, shape: &TensorShape) -> Result<usize> {
    let rank = rank_of(shape)? as i64;
    ensure!((-rank..rank).contains(&axis), "axis {axis} is out of range for shape {shape}");
    Ok(axis.rem_euclid(rank) as usize)
}

pub(crate) fn move_axis(x: &Tensor, from: i64, to: i64) -> Result<Tensor> {
    if from == to {
        return Ok(x.clone());
    }
    let (from, to) = (resolve(from, x.shape())?, resolve(to, x.shape())?);
    let mut order: Vec<_> = (0..rank_of(x.shape())? as i32).collect();
    order.remove(from);
    order.insert(to, from as i32);
    if from == to { Ok(x.clone()) } else { tf::transpose(x, order) }
}

/// The size of an axis as an int32 scalar, which is a constant if the size is known.
pub(crate) fn size_of(x: &Tensor, axis: i64) -> Result<Tensor> {
    tf::shape(x, ())?.slice(s![axis])
}

/// A size as an entry of an int32 shape.
pub(crate) fn size(size: usize) -> Result<Tensor> {
    i32::try_from(size).map_err(|_| error!(InvalidArgument, "the size {size} is too large"))?.into_tensor()
}

/// Reshapes `x` to the sizes of `like` but for its last, followed by `tail`.
pub(crate) fn with_leading_axes(x: Tensor, like: &Tensor, tail: &[usize]) -> Result<Tensor> {
    let tail = tail.iter().map(|&each| tf::reshape(size(each), [1]));
    tf::reshape(x, tf::concat([tf::shape(like, ())?.slice(s![..-1])].into_iter().chain(tail), 0))
}

/// An optional input of a fused op, for which an empty vector stands for none.
pub(crate) fn or_empty(input: Option<&Tensor>, dtype: DType) -> Result<Tensor> {
    input.map_or_else(|| tf::zeros([0], dtype), |input| Ok(input.clone()))
}

/// Gives a mask axes of size 1 at its end, until it lines up with `x`.
pub(crate) fn aligned_mask(mask: &Tensor, x: &Tensor) -> Result<Tensor> {
    (rank_of(mask.shape())?..rank_of(x.shape())?).try_fold(mask.clone(), |mask, _| tf::expand_dims(mask, -1))
}

/// One axis or several. It converts from an integer or an array of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes(pub(crate) Vec<i64>);

tf::plain_data!([] Axes, [const N: usize] Sizes<N>, [const N: usize] Margins<N>);

impl Axes {
    /// The axes that were chosen, where Python's `None` chooses all.
    pub(crate) fn or_all(chosen: Option<&Self>, shape: &TensorShape) -> Result<Self> {
        chosen.map_or_else(|| Ok(Self((0..rank_of(shape)? as i64).collect())), |axes| Ok(axes.clone()))
    }

    pub(crate) fn dropped(&self) -> tf::Reduce {
        self.0.clone().into()
    }

    pub(crate) fn kept(&self) -> tf::Reduce {
        self.dropped().keepdims(true)
    }

    /// The axes counted from the front, in order.
    pub(crate) fn resolved(&self, shape: &TensorShape) -> Result<Vec<usize>> {
        let mut axes = self.0.iter().map(|&axis| resolve(axis, shape)).collect::<Result<Vec<_>>>()?;
        axes.sort_unstable();
        ensure!(axes.windows(2).all(|pair| pair[0] != pair[1]), "an axis is given twice in {:?}", self.0);
        Ok(axes)
    }
}

impl From<i64> for Axes {
    fn from(axis: i64) -> Self {
        Self(vec![axis])
    }
}

impl<const N: usize> From<[i64; N]> for Axes {
    fn from(axes: [i64; N]) -> Self {
        Self(axes.into())
    }
}

impl From<Vec<i64>> for Axes {
    fn from(axes: Vec<i64>) -> Self {
        Self(axes)
    }
}

impl ConfigValue for Axes {
    fn to_json(&self) -> Result<Value> {
        if let [axis] = self.0[..] { axis.to_json() } else { self.0.to_json() }
    }

    fn from_json(value: &Value) -> Result<Self> {
        Vec::from_json(value).map(Self)
    }
}

/// A positive size for each of `N` spatial axes. It converts from an array, or from one size for all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes<const N: usize>(pub(crate) [usize; N]);

impl<const N: usize> From<usize> for Sizes<N> {
    fn from(size: usize) -> Self {
        Self([size; N])
    }
}

impl<const N: usize> From<[usize; N]> for Sizes<N> {
    fn from(sizes: [usize; N]) -> Self {
        Self(sizes)
    }
}

impl<const N: usize> ConfigValue for Sizes<N> {
    fn to_json(&self) -> Result<Value> {
        self.0.to_vec().to_json()
    }

    fn from_json(value: &Value) -> Result<Self> {
        match Vec::<usize>::from_json(value)?[..] {
            [size] => Ok(size.into()),
            ref sizes => sizes.try_into().map(Self).map_err(|_| mismatch(&format!("{N} sizes"), value)),
        }
    }

    fn check(&self) -> Result<()> {
        ensure!(self.0.iter().all(|size| (1..1 << 24).contains(size)), "{:?} is not a positive, usable size", self.0);
        Ok(())
    }
}

/// How much lies before and after the input on each of `N` spatial axes. It converts from one amount, an amount for
/// each axis, or a pair for each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Margins<const N: usize>(pub(crate) [[usize; 2]; N]);

impl<const N: usize> From<usize> for Margins<N> {
    fn from(amount: usize) -> Self {
        Self([[amount; 2]; N])
    }
}

impl<const N: usize> From<[usize; N]> for Margins<N> {
    fn from(amounts: [usize; N]) -> Self {
        Self(amounts.map(|amount| [amount; 2]))
    }
}

impl From<[usize; 2]> for Margins<1> {
    fn from(pair: [usize; 2]) -> Self {
        Self([pair])
    }
}

impl<const N: usize> From<[[usize; 2]; N]> for Margins<N> {
    fn from(pairs: [[usize; 2]; N]) -> Self {
        Self(pairs)
    }
}

impl<const N: usize> ConfigValue for Margins<N> {
    fn to_json(&self) -> Result<Value> {
        let pairs: Vec<_> = self.0.iter().map(|pair| pair.to_vec()).collect();
        if N == 1 { pairs[0].to_json() } else { pairs.to_json() }
    }

    fn from_json(value: &Value) -> Result<Self> {
        let pairs: Vec<Sizes<2>> = match unwrapped(value) {
            Value::Array(_) if N > 1 => Vec::from_json(value)?,
            pair => vec![Sizes::from_json(pair)?; N],
        };
        let pairs: Vec<_> = pairs.into_iter().map(|pair| pair.0).collect();
        pairs.try_into().map(Self).map_err(|_| mismatch(&format!("margins for {N} axes"), value))
    }
}
