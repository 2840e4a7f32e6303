//! Max and average pooling.

use super::window::{Axes, WithDataFormat};
use crate::{IntoTensor, Result, Tensor, bail, op};

#[track_caller]
fn pool(
    names: [&str; 2],
    spatial: Option<usize>,
    arguments: [Result<Tensor>; 4],
    options: WithDataFormat,
) -> Result<Tensor> {
    let [input, ksize, strides, padding] = arguments;
    let input = input?;
    let Some(spatial @ 1..=3) = spatial.or(input.rank().map(|rank| rank.saturating_sub(2))) else {
        bail!("{}: the input must have rank 3, 4 or 5, not shape {}", names[0], input.shape());
    };
    let axes = Axes::new(spatial, options.data_format.as_deref())?;
    let call = op(names[usize::from(spatial == 3)]).input(axes.input(input)).attr("ksize", axes.steps("ksize", ksize)?);
    axes.run(call, strides, padding)
}

macro_rules! poolings {
    ($($(#[$doc:meta])* $name:ident = $ops:ident over $spatial:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// # Errors
        /// If the rank is wrong, or the window does not fit the padded input.
        #[track_caller]
        pub fn $name(
            input: impl IntoTensor,
            ksize: impl IntoTensor,
            strides: impl IntoTensor,
            padding: impl IntoTensor,
            options: impl Into<WithDataFormat>,
        ) -> Result<Tensor> {
            let arguments = [input.into_tensor(), ksize.into_tensor(), strides.into_tensor(), padding.into_tensor()];
            pool($ops, $spatial, arguments, options.into())
        }
    )*};
}

const MAX: [&str; 2] = ["MaxPool", "MaxPool3D"];
const AVERAGE: [&str; 2] = ["AvgPool", "AvgPool3D"];

poolings! {
    /// The greatest element of each window, over one to three spatial axes.
    ///
    /// ```
    /// # use ferroflow_core as tf;
    /// let signal = tf::reshape([1f32, 5., 2., 3., 4.], [1, 5, 1]);
    /// assert_eq!(tf::nn::max_pool(signal, 2, 2, "SAME", ())?.to_vec::<f32>()?, [5., 3., 4.]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    max_pool = MAX over None;
    /// [`max_pool`] over one spatial axis.
    max_pool1d = MAX over Some(1);
    /// [`max_pool`] over two spatial axes.
    max_pool2d = MAX over Some(2);
    /// [`max_pool`] over three spatial axes.
    max_pool3d = MAX over Some(3);
    /// The mean of each window, over one to three spatial axes. Padding does not count.
    avg_pool = AVERAGE over None;
    /// [`avg_pool`] over one spatial axis.
    avg_pool1d = AVERAGE over Some(1);
    /// [`avg_pool`] over two spatial axes.
    avg_pool2d = AVERAGE over Some(2);
    /// [`avg_pool`] over three spatial axes.
    avg_pool3d = AVERAGE over Some(3);
}
