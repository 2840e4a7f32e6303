//! The kernels that make a convolution a short-time Fourier transform, and the windows of such transforms.

use std::f64::consts::{PI, TAU};

use serde_json::Value;

use super::Initializer;
use crate::layers::{Numbers, Sizes};
use crate::prelude::*;

/// What each frame of a signal is multiplied by. It converts from SciPy's name for a window that has no parameter, from
/// the values, and from `None`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SignalWindow {
    /// Nothing.
    None,
    /// The window of this name.
    Named(String),
    /// These values.
    Given(Numbers),
}

tf::plain_data!(SignalWindow);

impl From<&str> for SignalWindow {
    fn from(name: &str) -> Self {
        Self::Named(name.to_owned())
    }
}

impl From<Vec<f64>> for SignalWindow {
    fn from(values: Vec<f64>) -> Self {
        Self::Given(values.into())
    }
}

impl From<Option<&str>> for SignalWindow {
    fn from(name: Option<&str>) -> Self {
        name.map_or(Self::None, Self::from)
    }
}

impl ConfigValue for SignalWindow {
    fn to_json(&self) -> Result<Value> {
        match self {
            Self::None => Ok(Value::Null),
            Self::Named(name) => name.to_json(),
            Self::Given(values) => values.to_json(),
        }
    }

    fn from_json(value: &Value) -> Result<Self> {
        match value {
            Value::Null | Value::String(_) => Ok(value.as_str().into()),
            values => Numbers::from_json(values).map(Self::Given),
        }
    }
}

impl SignalWindow {
    /// The `float64` values, unless there is no window. A periodic one is a longer symmetric one without its end.
    pub(crate) fn values(&self, length: usize, is_periodic: bool) -> Result<Option<Tensor>> {
        Sizes([length]).check()?;
        let values = match self {
            Self::None => return Ok(None),
            Self::Given(values) => values.to_vec()?,
            Self::Named(_) if length == 1 => vec![1.0],
            Self::Named(name) => {
                let symmetric = (length + usize::from(is_periodic)) as f64;
                (0..length).map(|index| height(name, index as f64, symmetric)).collect::<Result<_>>()?
            }
        };
        ensure!(values.len() == length, "the window must have {length} values, not {}", values.len());
        Tensor::from_vec(values, [length]).map(Some)
    }
}

/// One value of a symmetric window of `length`.
fn height(name: &str, index: f64, length: f64) -> Result<f64> {
    // From -1 at the first value to 1 at the last.
    let place = 2.0 * index / (length - 1.0) - 1.0;
    let distance = place.abs();
    let from_middle = (index - (length - 1.0) / 2.0).abs();
    let cosines =
        |weights: &[f64]| (0..).zip(weights).map(|(k, weight)| weight * (f64::from(k) * PI * place).cos()).sum();
    Ok(match name {
        "boxcar" | "box" | "ones" | "rect" | "rectangular" => 1.0,
        "hann" | "han" => cosines(&[0.5, 0.5]),
        "hamming" | "hamm" | "ham" => cosines(&[0.54, 0.46]),
        "blackman" | "black" | "blk" => cosines(&[0.42, 0.5, 0.08]),
        "blackmanharris" | "blackharr" | "bkh" => cosines(&[0.35875, 0.48829, 0.14128, 0.01168]),
        "nuttall" | "nutl" | "nut" => cosines(&[0.363_581_9, 0.489_177_5, 0.136_599_5, 0.010_641_1]),
        "flattop" | "flat" | "flt" => {
            cosines(&[0.215_578_95, 0.416_631_58, 0.277_263_158, 0.083_578_947, 0.006_947_368])
        }
        "bartlett" | "bart" | "brt" => 1.0 - distance,
        "triang" | "triangle" | "tri" => 1.0 - from_middle / (length / 2.0).ceil(),
        "cosine" | "halfcosine" => (PI * (index + 0.5) / length).sin(),
        "barthann" | "brthan" | "bth" => 0.62 - 0.24 * distance + 0.38 * (PI * distance).cos(),
        "bohman" | "bman" | "bmn" => (1.0 - distance) * (PI * distance).cos() + (PI * distance).sin() / PI,
        "tukey" | "tuk" => 0.5 + 0.5 * (TAU * (distance - 0.5).max(0.0)).cos(),
        "lanczos" | "sinc" if distance == 0.0 => 1.0,
        "lanczos" | "sinc" => (PI * distance).sin() / (PI * distance),
        "parzen" | "parz" | "par" => match 2.0 * from_middle / length {
            share if share <= 0.5 => 1.0 - 6.0 * share * share * (1.0 - share),
            share => 2.0 * (1.0 - share).powi(3),
        },
        _ => return Err(error!(Unimplemented, "the window {name:?} is not supported; give its values")),
    })
}

named_enum! {
    /// What a windowed transform is divided by.
    WindowScaling "scaling" {
        /// The window's Euclidean norm.
        Density = "density",
        /// The sum of the window's magnitudes.
        Spectrum = "spectrum",
    }

    /// A part of a complex number.
    ComplexPart "side" {
        /// The real one.
        Real = "real",
        /// The imaginary one.
        Imag = "imag",
    }
}

configurable! {
    /// A `[frame length, 1, frequencies]` kernel, with which a convolution gives a part of the Fourier transform.
    STFT {
        new()
        options {
            /// `"real"`, the default, or `"imag"`.
            side: ComplexPart as into = ComplexPart::Real,
            /// By default `"hann"`.
            window: SignalWindow as into = "hann".into(),
            /// By default `"density"`.
            scaling: Option<WindowScaling> = Some(WindowScaling::Density),
            /// Whether the window is periodic, rather than symmetric.
            periodic: bool = false,
        }
    }
}

impl Initializer for STFT {
    configured!();

    fn call(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let &[length, 1, frequencies @ (2..)] = shape else { bail!("STFT cannot initialise the shape {shape:?}") };
        let range = |count: usize| tf::cast(tf::range(crate::layers::geometry::size(count)?), DType::Float64);
        let angles = tf::expand_dims(range(length), 1)? * range(frequencies) * (-PI / (frequencies - 1) as f64);
        let mut kernel = if self.side == ComplexPart::Real { math::cos(angles) } else { math::sin(angles) }?;
        if let Some(window) = self.window.values(length, self.periodic)? {
            let scaled = match self.scaling {
                Some(WindowScaling::Density) => tf::divide(&window, math::reduce_euclidean_norm(&window, ()))?,
                Some(_) => tf::divide(&window, tf::reduce_sum(tf::abs(&window), ()))?,
                None => window,
            };
            kernel = tf::multiply(kernel, tf::expand_dims(scaled, 1))?;
        }
        tf::cast(tf::expand_dims(kernel, 1), dtype)
    }
}
