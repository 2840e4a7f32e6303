//! Keras's rules for dtypes: what a layer casts on the way in and out, and what mixed dtypes come to.

use super::{Precision, notes};
use crate::backend::floatx;
use crate::dialect::{Dialect, Quirk};
use crate::prelude::*;

/// How a layer treats the dtypes of its inputs.
#[derive(Clone, Copy)]
pub enum DtypeRule {
    /// They stay as they are.
    Untouched,
    /// Floats are cast to the layer's dtype. This is the rule for users' layers.
    Autocast,
    /// As `Autocast`, and then all are promoted to one dtype.
    Promoted,
    /// Integers and flags are cast to the layer's dtype too.
    Float,
    /// As `Float`, for a layer of images. Like the next three, it leaves named inputs to the layer.
    Pixels,
    /// As `Pixels`, but integers give integers.
    Equalized,
    /// As `Pixels`, but most versions turn resized integers into integers again.
    Resized,
    /// As `Pixels`, but some versions leave integers alone outside of training.
    Recoloured,
    /// As `Float`, but with this quirk integers give integers.
    Averaged(Quirk),
    /// As `Float`, but with this quirk integers give whole numbers.
    Normalized(Quirk),
}

impl DtypeRule {
    /// The rule for one call.
    pub(super) fn when(self, training: Option<bool>, are_inputs_named: bool, dialect: Dialect) -> Self {
        if are_inputs_named && matches!(self, Self::Pixels | Self::Equalized | Self::Resized | Self::Recoloured) {
            return Self::Untouched;
        }
        let is_idle = matches!(self, Self::Recoloured) && training == Some(false);
        if is_idle && dialect.has(Quirk::IdleRecolouringKeepsIntegers) { Self::Autocast } else { self }
    }

    /// Images are changed in many small steps, and in 16 bits a pixel's position is not even exact.
    pub(super) fn precision(self) -> Precision {
        match self {
            Self::Pixels | Self::Equalized | Self::Resized | Self::Recoloured => Precision::Float32,
            _ => Precision::Policy,
        }
    }

    pub(super) fn cast_inputs(self, inputs: &mut Tensors, dtype: DType, dialect: Dialect) -> Result<()> {
        let is_cast = |given: DType| match self {
            Self::Untouched => false,
            Self::Autocast | Self::Promoted => given.is_floating(),
            _ => given.is_floating() || given.is_integer() || given == DType::Bool,
        };
        for input in inputs.iter_mut().filter(|input| dtype.is_floating() && is_cast(input.dtype())) {
            let is_wide = matches!(self, Self::Averaged(_)) && gives_float64(input.dtype(), dialect);
            *input = notes::cast(input, if is_wide { DType::Float64 } else { dtype })?;
        }
        if let (Self::Promoted, Some(common)) = (self, inputs.iter().map(Tensor::dtype).reduce(promote)) {
            *inputs = inputs.map(|input| notes::cast(input, common))?;
        }
        Ok(())
    }

    /// What becomes of an output that was computed in floats from an input of the dtype `given`.
    pub(crate) fn cast_output(self, output: &Tensor, given: DType, dialect: Dialect) -> Result<Tensor> {
        let cast = match self {
            _ if !given.is_integer() => return Ok(output.clone()),
            Self::Resized if dialect.has(Quirk::RoundsResizedIntegers) => tf::saturate_cast(tf::round(output), given),
            Self::Resized if dialect.has(Quirk::TruncatesResizedIntegers) => tf::cast(output, given),
            Self::Equalized => tf::cast(output, given),
            Self::Averaged(quirk) if dialect.has(quirk) => tf::cast(output, given),
            Self::Normalized(quirk) if dialect.has(quirk) => tf::cast(tf::saturate_cast(output, given), output.dtype()),
            _ => return Ok(output.clone()),
        };
        notes::noted_like(output, &cast?)
    }
}

/// Says which [`DtypeRule`] a layer follows, inside its `impl Layer`.
macro_rules! dtype_rule {
    ($rule:ident $(($quirk:ident))?) => {
        fn dtype_rule(&self) -> $crate::engine::DtypeRule {
            $crate::engine::DtypeRule::$rule $(($crate::dialect::Quirk::$quirk))?
        }
    };
}

pub(crate) use dtype_rule;

/// The dtype in which Keras 3 combines two others. A float beats any integer, and nothing gets 64 bits unasked.
pub(crate) fn promote(left: DType, right: DType) -> DType {
    let kind = |dtype: DType| (dtype.is_complex(), dtype.is_floating(), dtype.is_integer());
    let is_unsigned = |dtype: DType| matches!(dtype, DType::UInt8 | DType::UInt16 | DType::UInt32 | DType::UInt64);
    let wider = if left.size() >= right.size() { left } else { right };
    if left == right || [left, right].contains(&DType::String) {
        return left;
    }
    if kind(left) != kind(right) {
        return if kind(left) > kind(right) { left } else { right };
    }
    if left.is_floating() && left.size() == right.size() {
        return DType::Float32;
    }
    if is_unsigned(left) == is_unsigned(right) {
        return wider;
    }
    let (unsigned, signed) = if is_unsigned(left) { (left, right) } else { (right, left) };
    match unsigned {
        _ if signed.size() > unsigned.size() => signed,
        DType::UInt8 => DType::Int16,
        DType::UInt64 => floatx(),
        _ => DType::Int32,
    }
}

pub(crate) fn gives_float64(dtype: DType, dialect: Dialect) -> bool {
    matches!(dtype, DType::Int64 | DType::UInt64) && dialect.has(Quirk::WideIntegersGiveFloat64)
}

pub(crate) fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::Float16 | DType::BFloat16)
}

/// Floats of 16 bits as [`floatx`], in which losses and metrics are computed whatever the layers' policies.
pub(crate) fn widened(x: &Tensor) -> Result<Tensor> {
    if !is_half(x.dtype()) {
        return Ok(x.clone());
    }
    // A sigmoid of 16 bits soon rounds to 1, and without its logits a cross-entropy would then have no gradient.
    let wide = notes::cast(x, floatx())?;
    notes::logits_of(x).map_or(Ok(wide.clone()), |logits| notes::with_logits(&wide, tf::cast(logits, floatx())?))
}

/// [`as_float`], and [`widened`].
pub(crate) fn as_wide_float(x: &Tensor) -> Result<Tensor> {
    widened(&as_float(x)?)
}

/// Integers and flags as floats, with their mask.
pub(crate) fn as_float(x: &Tensor) -> Result<Tensor> {
    if x.dtype().is_floating() || x.dtype().is_complex() { Ok(x.clone()) } else { notes::cast(x, floatx()) }
}
