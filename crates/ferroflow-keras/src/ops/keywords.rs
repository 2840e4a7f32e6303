//! Python's keyword arguments, for all the functions.

use super::call::Given;
use crate::prelude::*;

/// The keyword arguments of a function of [`keras::ops`](super).
///
/// `()` converts to none. A number, a flag, an array of integers, a text or a dtype converts to the function's first keyword.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Keywords(Vec<(Option<&'static str>, Given)>);

macro_rules! keywords {
    ($($name:ident)*) => {$(
        #[doc = concat!("Python's `", stringify!($name), "`.")]
        pub fn $name(self, value: impl IntoTensor) -> Self {
            self.with(stringify!($name), Given::one(value))
        }
    )*};
}

impl Keywords {
    /// No keywords, so that each has its default.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Python's `dtype`.
    pub fn dtype(self, dtype: DType) -> Self {
        self.with("dtype", Given::DType(dtype))
    }

    /// Passes Python's `None` for a keyword whose default is something else, as `axis` is in `sort`.
    pub fn none(self, keyword: &'static str) -> Self {
        self.with(keyword, Given::Nothing)
    }

    keywords! {
        alpha antialias approximate assume_unique atol axes axis axis1 axis2 axisa axisb axisc b base beam_width beta
        bias bins bottom_cropping bottom_padding center compute_uv constant_values crop_to_aspect_ratio data_format
        decimals default dilation dilation_rate dx endpoint epsilon equal_nan fft_length fill_mode fill_value
        filter_sigma filter_size flash_attention from_logits full_matrices gamma increasing indexing initial
        interpolation invert is_causal is_stable k k1 k2 keepdims kernel_size left_cropping left_padding length lower
        mask mask_index max_val merge_repeated method minlength mode n nan negative_slope neginf num num_classes
        num_segments offset ord order output_padding output_size pad_to_aspect_ratio padding posinf range rcond
        reduction retstep return_counts return_index return_inverse right_cropping right_padding rms_scaling rtol scale
        seed side sigma size sorted step stop strategy stride strides synchronized target_height target_width threshold
        tol top_cropping top_padding top_paths upper weights window x
    }

    fn with(mut self, keyword: &'static str, value: Given) -> Self {
        self.0.push((Some(keyword), value));
        self
    }

    /// Each value under its name, for a function that takes the `known` keywords.
    pub(super) fn named(self, known: &[&'static str]) -> Result<Vec<(&'static str, Given)>> {
        let checked = |(name, value): (Option<&'static str>, Given)| {
            let name = name.or(known.first().copied()).unwrap_or_default();
            ensure!(known.contains(&name), "there is no keyword {name}; the keywords are {}", known.join(", "));
            Ok((name, value))
        };
        self.0.into_iter().map(checked).collect()
    }

    fn first(value: Given) -> Self {
        Self(vec![(None, value)])
    }
}

impl From<()> for Keywords {
    fn from((): ()) -> Self {
        Self::new()
    }
}

impl From<DType> for Keywords {
    fn from(dtype: DType) -> Self {
        Self::new().dtype(dtype)
    }
}

impl<const N: usize> From<[i64; N]> for Keywords {
    fn from(values: [i64; N]) -> Self {
        Self::first(Given::one(values))
    }
}

macro_rules! first_keywords {
    ($($type:ty),*) => {$(
        impl From<$type> for Keywords {
            fn from(value: $type) -> Self {
                Self::first(Given::one(value))
            }
        }
    )*};
}

first_keywords!(i64, f64, bool, &str);
