//! Layers that rearrange each sample.

use super::prelude::*;

configurable! {
    /// Returns its inputs.
    Identity { new() }

    /// Joins all axes but the batch into one.
    Flatten {
        new()
        options {
            /// With the channels first they are moved last beforehand, so that weights suit either format.
            data_format: DataFormat as into = DataFormat::ChannelsLast,
        }
    }

    /// Gives each sample a new shape, in which one size may be -1.
    Reshape { new(target_shape: Axes as into) }

    /// Reorders the axes of each sample, which count from 1.
    Permute { new(dims: Vec<i64> as into) }

    /// Repeats each sample's vector `n` times, along a new second axis.
    RepeatVector { new(n: usize) }
}

impl Layer for Identity {
    configured!();
    ragged_rule!(Packed);
    loses_masks_with!(ScalingLosesMasks);

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        Ok(inputs.clone())
    }
}

/// Reshapes each sample. A -1 is worked out here where it can be, since an unknown batch size would hide it.
fn reshape_samples(x: &Tensor, target: &[i64]) -> Result<Tensors> {
    let count = x.shape().as_list()?.into_iter().skip(1).collect::<TensorShape>().num_elements();
    let given = target.iter().filter_map(|&size| usize::try_from(size).ok()).fold(1, usize::saturating_mul);
    let open = target.iter().filter(|&&size| size < 0).count();
    let fits = count.is_none_or(|count| if open == 0 { count == given } else { given > 0 && count % given == 0 });
    ensure!(fits && open <= 1, "samples of an input of shape {} cannot take the shape {target:?}", x.shape());
    let resolved = |&wanted: &i64| match (usize::try_from(wanted), count) {
        (Ok(wanted), _) => size(wanted),
        (Err(_), Some(count)) => size(count / given),
        (Err(_), None) => (-1).into_tensor(),
    };
    tf::reshape(x, tf::stack([size_of(x, 0)].into_iter().chain(target.iter().map(resolved)), 0)).into_tensors()
}

impl Layer for Flatten {
    configured!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let channels = if x.rank() > Some(1) { self.data_format.channel_axis() } else { -1 };
        reshape_samples(&move_axis(x, channels, -1)?, &[-1])
    }
}

impl Layer for Reshape {
    fn class_name(&self) -> String {
        Self::declared_class()
    }

    /// Keras wants a list even of one size.
    fn config(&self) -> Result<Config> {
        self.declared_config()?.with("target_shape", self.target_shape.0.clone())
    }

    fn check_options(&self) -> Result<()> {
        self.check_declared()
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        reshape_samples(inputs.single()?, &self.target_shape.0)
    }
}

impl Layer for Permute {
    configured!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        tf::transpose(inputs, [&[0], &self.dims[..]].concat()).into_tensors()
    }
}

impl Layer for RepeatVector {
    configured!();

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        check_rank(inputs.single()?.shape(), 2)?;
        tf::tile(tf::expand_dims(inputs, 1), [1, self.n, 1]).into_tensors()
    }
}
