//! What each operation computes, and the parameters under which Keras saves it.

mod activations;
mod arranging;
mod counting;
mod creation;
mod elementwise;
mod images;
mod joining;
mod linalg;
mod losses;
mod normalization;
mod patches;
mod products;
mod quantiles;
mod rearrange;
mod reductions;
mod resampling;
mod selection;
mod signals;
mod tensorflow;
mod windows;

use super::Arguments;
use crate::prelude::*;

pub(crate) struct Definition {
    pub class: &'static str,
    /// Its module in `keras.src.ops`, or none if only TensorFlow has it.
    pub module: Option<&'static str>,
    /// Three groups of parameters, divided by `|`: those of a call, those of the config, and TensorFlow's own.
    pub signature: &'static str,
    pub run: fn(&Arguments) -> Result<Tensors>,
}

impl Definition {
    pub(crate) fn parameters(&self, group: usize) -> impl Iterator<Item = &'static str> {
        let names = self.signature.split('|').nth(group).unwrap_or_default().split_whitespace();
        names.map(|name| name.trim_start_matches('*')).filter(|name| !name.is_empty())
    }

    pub(crate) fn takes_indices(&self) -> bool {
        self.parameters(0).any(|name| name.ends_with("indices"))
    }

    /// Whether each element of its result depends only on the same element of each operand.
    pub(crate) fn is_elementwise(&self) -> bool {
        let mut candidates = elementwise::DEFINITIONS.iter().chain(activations::DEFINITIONS);
        let joins_elements = ["AllClose", "ViewAsComplex"].contains(&self.class) || self.signature.contains("axis");
        !joins_elements && candidates.any(|candidate| candidate.class == self.class)
    }

    /// Whether it takes keywords of any name.
    pub(crate) fn is_open(&self) -> bool {
        self.signature.ends_with("**")
    }

    pub(crate) fn is_variadic(&self) -> bool {
        self.signature.starts_with('*')
    }
}

pub(crate) fn find(class: &str) -> Result<&'static Definition> {
    let found = all().find(|definition| definition.class == class);
    found.ok_or_else(|| error!(Unimplemented, "the operation {class} is not supported"))
}

/// The operation behind a function of `keras.ops`, such as `log_softmax`.
pub(crate) fn of_function(name: &str) -> Result<&'static Definition> {
    let class = name.replace('_', "");
    let found = all().find(|definition| definition.module.is_some() && definition.class.eq_ignore_ascii_case(&class));
    found.ok_or_else(|| error!(Unimplemented, "the function keras.ops.{name} is not supported"))
}

fn all() -> impl Iterator<Item = &'static Definition> {
    let families = [
        activations::DEFINITIONS,
        arranging::DEFINITIONS,
        counting::DEFINITIONS,
        creation::DEFINITIONS,
        elementwise::DEFINITIONS,
        images::DEFINITIONS,
        joining::DEFINITIONS,
        linalg::DEFINITIONS,
        losses::DEFINITIONS,
        normalization::DEFINITIONS,
        patches::DEFINITIONS,
        products::DEFINITIONS,
        quantiles::DEFINITIONS,
        rearrange::DEFINITIONS,
        reductions::DEFINITIONS,
        resampling::DEFINITIONS,
        selection::DEFINITIONS,
        signals::DEFINITIONS,
        tensorflow::DEFINITIONS,
        windows::DEFINITIONS,
    ];
    families.into_iter().flatten()
}

/// Declares a file's `DEFINITIONS`: for each operation its classes, its signature and what it computes.
macro_rules! definitions {
    (|$a:ident| $(in $module:expr => { $($($class:ident)|+ $signature:literal $body:expr;)* })*) => {
        pub(super) static DEFINITIONS: &[Definition] = &[$($($(Definition {
            class: stringify!($class),
            module: $module,
            signature: $signature,
            run: |$a| $body.into_tensors(),
        },)+)*)*];
    };
}

use definitions;

/// What the files of definitions have in common.
mod prelude {
    pub(super) use super::{Arguments, Definition, definitions};
    pub(super) use crate::layers::geometry::{move_axis, rank_of, resolve, size, size_of};
    pub(super) use crate::prelude::*;

    pub(super) fn truth(x: impl IntoTensor) -> Result<Tensor> {
        tf::cast(x, DType::Bool)
    }

    pub(super) fn flat(x: impl IntoTensor) -> Result<Tensor> {
        tf::reshape(x, [-1])
    }

    pub(super) fn all_axes(x: &Tensor) -> Result<Vec<i64>> {
        Ok((0..rank_of(x.shape())? as i64).collect())
    }

    /// The sizes of some axes, each as an int32 scalar.
    pub(super) fn sizes_of(x: &Tensor, axes: impl IntoIterator<Item = i64>) -> Result<Vec<Tensor>> {
        axes.into_iter().map(|axis| size_of(x, axis)).collect()
    }

    /// A reshape that may make a scalar.
    pub(super) fn reshaped(x: impl IntoTensor, sizes: &[Tensor]) -> Result<Tensor> {
        tf::reshape(x, if sizes.is_empty() { tf::zeros([0], DType::Int32) } else { tf::stack(sizes, 0) })
    }

    /// `x` with some of its axes last, in the order given.
    pub(super) fn with_last(x: &Tensor, axes: &[i64]) -> Result<Tensor> {
        let last = axes.iter().map(|&axis| resolve(axis, x.shape())).collect::<Result<Vec<_>>>()?;
        let others = (0..rank_of(x.shape())?).filter(|axis| !last.contains(axis));
        let order = Vec::from_iter(others.chain(last.iter().copied()));
        if order.iter().copied().eq(0..rank_of(x.shape())?) { Ok(x.clone()) } else { tf::transpose(x, order) }
    }

    /// A part of `x` along one axis.
    pub(super) fn part(x: &Tensor, axis: i64, range: impl Into<tf::Index>) -> Result<Tensor> {
        let mut key = vec![tf::Index::from(..); resolve(axis, x.shape())?];
        key.push(range.into());
        x.slice(key)
    }

    /// Whether each element is a NaN, which only a float can be.
    pub(super) fn is_nan(x: &Tensor) -> Result<Tensor> {
        if x.dtype().is_floating() { math::is_nan(x) } else { truth(tf::zeros_like(x)) }
    }

    /// `x` with `filler` in place of its NaNs.
    pub(super) fn without_nans(x: Tensor, filler: f64) -> Result<Tensor> {
        if x.dtype().is_floating() { tf::where_(math::is_nan(&x), filler, x) } else { Ok(x) }
    }
}
