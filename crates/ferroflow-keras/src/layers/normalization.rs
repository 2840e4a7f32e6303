//! Layers that shift and scale each sample by its own statistics, and what batch norm shares with them.

use super::prelude::*;

/// [`configurable!`], with the options and weights of a learned scale and offset added.
macro_rules! affine {
    ($(#[$doc:meta])* $name:ident { new $arguments:tt options { $($options:tt)* } state { $($state:tt)* } $($rest:tt)* }) => {
        configurable! {
            $(#[$doc])*
            $name {
                new $arguments
                options {
                    $($options)*
                    /// What is added to the variance; by default 0.001.
                    epsilon: f64 = 1e-3,
                    /// Whether a learned offset, beta, is added, as it is by default.
                    center: bool = true,
                    /// Whether a learned scale, gamma, is applied, as it is by default.
                    scale: bool = true,
                    /// The offset's first value; by default zeros.
                    beta_initializer: AnyInitializer as into = "zeros".into(),
                    /// The scale's first value; by default ones.
                    gamma_initializer: AnyInitializer as into = "ones".into(),
                    /// A penalty on the offset.
                    beta_regularizer: AnyRegularizer as some_into = None,
                    /// A penalty on the scale.
                    gamma_regularizer: AnyRegularizer as some_into = None,
                    /// What the offset is kept to.
                    beta_constraint: AnyConstraint as some_into = None,
                    /// What the scale is kept to.
                    gamma_constraint: AnyConstraint as some_into = None,
                }
                state { gamma: Option<Variable>, beta: Option<Variable>, $($state)* }
                $($rest)*
            }
        }

        impl $name {
            fn add_affine(&mut self, context: &BuildContext, shape: &[usize]) -> Result<()> {
                let rules = Weight::of(&self.gamma_initializer, &self.gamma_regularizer, &self.gamma_constraint);
                self.gamma = self.scale.then(|| context.add_weight("gamma", shape, rules)).transpose()?;
                let rules = Weight::of(&self.beta_initializer, &self.beta_regularizer, &self.beta_constraint);
                self.beta = self.center.then(|| context.add_weight("beta", shape, rules)).transpose()?;
                Ok(())
            }

            /// The offset and the scale in the given shape, or numbers that change nothing.
            fn affine(&self, shape: &[usize], dtype: DType) -> Result<(Tensor, Tensor)> {
                let beta = self.beta.as_ref().map_or_else(|| tf::zeros(shape, dtype), |beta| in_shape(beta, shape))?;
                let gamma = self.gamma.as_ref().map_or_else(|| tf::ones(shape, dtype), |gamma| in_shape(gamma, shape))?;
                Ok((beta, gamma))
            }
        }
    };
}

pub(super) use affine;

affine! {
    /// Normalises each sample over some of its axes.
    LayerNormalization {
        new()
        options {
            /// The axes; by default the last.
            axis: Axes as into = (-1).into(),
            /// Whether to divide by the standard deviation and apply the scale, and neither centre nor offset.
            rms_scaling: bool = false,
        }
        state {}
    }
}

affine! {
    /// Normalises each sample over its spatial axes and over groups of its channels.
    GroupNormalization {
        new()
        options {
            /// The count of groups, or -1 for one to a channel; by default 32.
            groups: i64 = 32,
            /// The axis of the channels; by default the last.
            axis: i64 = -1,
        }
        state {}
    }
}

configurable! {
    /// Divides each sample by its root mean square, and multiplies it by a learned scale. As in Keras, it passes no
    /// mask on.
    RMSNormalization {
        new()
        options {
            /// The axes that the mean is over; by default the last. As in Keras, the scale has their sizes, but is
            /// lined up with the last axes.
            axis: Axes as into = (-1).into(),
            /// What is added to the mean square; by default 1e-6.
            epsilon: f64 = 1e-6,
        }
        state { scale: Option<Variable>, }
    }

    /// Scales each sample to a Euclidean norm of 1.
    UnitNormalization {
        new()
        options {
            /// The axes that the norm is over; by default the last.
            axis: Axes as some_into = Some((-1).into()),
        }
    }
}

pub(super) fn in_shape(weight: &Variable, shape: &[usize]) -> Result<Tensor> {
    if weight.shape().dims()? == shape { weight.read_value() } else { tf::reshape(weight, shape) }
}

/// The shape in which a weight over `axes` broadcasts against the input.
pub(super) fn broadcastable(input: &TensorShape, axes: &[usize]) -> Result<Vec<usize>> {
    let size = |axis| if axes.contains(&axis) { input.dim(axis as i64) } else { Ok(1) };
    (axes.first().copied().unwrap_or(0)..rank_of(input)?).map(size).collect()
}

/// The mean and variance over `axes`, of the entries that are not masked.
pub(super) fn moments(x: &Tensor, mask: Option<&Tensor>, axes: &Axes) -> Result<(Tensor, Tensor)> {
    let Some(mask) = mask else { return nn::moments(x, axes.kept()) };
    let mask = tf::broadcast_to(aligned_mask(mask, x), tf::shape(x, ()))?;
    let count = tf::add(tf::reduce_sum(tf::cast(&mask, x.dtype()), axes.kept()), crate::backend::epsilon())?;
    let mean = tf::divide(tf::reduce_sum(tf::where_(&mask, x, 0), axes.kept()), &count)?;
    let deviations = tf::where_(&mask, x - &mean, 0);
    Ok((mean, tf::divide(tf::reduce_sum(tf::square(deviations), axes.kept()), count)?))
}

/// Whether `FusedGroupNorm` has a tuned kernel for `x`, whose channels are last.
pub(super) fn suits_group_norm(x: &Tensor) -> bool {
    x.dtype() == DType::Float32 && x.rank() >= Some(2) && x.shape().get(-1) > Some(0)
}

impl Layer for RMSNormalization {
    configured!();
    ragged_rule!(|layer, x| RaggedRule::along(&layer.axis, x));
    dtype_rule!(Averaged(RmsNormKeepsIntegers));
    precision!(Float32);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let input = context.shape()?;
        let sizes = self.axis.resolved(input)?.into_iter().map(|axis| input.dim(axis as i64));
        self.scale = Some(context.add_weight("scale", sizes.collect::<Result<Vec<_>>>()?, "ones")?);
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let scale = tf::cast(built(&self.scale)?, x.dtype())?;
        if x.dtype() == DType::Float32 && self.axis.resolved(x.shape())? == [rank_of(x.shape())? - 1] {
            return op("FusedRMSNorm").inputs([x, &scale]).attr("epsilon", self.epsilon).output().into_tensors();
        }
        let mean_square = tf::reduce_mean(tf::square(x), self.axis.kept())?;
        (x * math::rsqrt(mean_square + self.epsilon) * scale).into_tensors()
    }
}

impl Layer for LayerNormalization {
    configured!();
    ragged_rule!(|layer, x| RaggedRule::along(&layer.axis, x));
    passes_masks!();
    dtype_rule!(Normalized(LayerNormTruncatesIntegers));
    precision!(Float32FromInputs);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let input = context.shape()?;
        let in_order = Axes(self.axis.resolved(input)?.into_iter().map(|axis| axis as i64).collect());
        let axes = if context.dialect.has(Quirk::LayerNormKeepsAxisOrder) { &self.axis } else { &in_order };
        let sizes = axes.0.iter().map(|&axis| input.dim(axis)).collect::<Result<Vec<_>>>()?;
        if self.rms_scaling {
            (self.center, self.scale) = (false, true);
        }
        self.add_affine(context, &sizes)
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let (beta, gamma) = self.affine(&broadcastable(x.shape(), &self.axis.resolved(x.shape())?)?, x.dtype())?;
        if x.dtype() == DType::Float32 && gamma.rank() == Some(1) && !self.rms_scaling {
            return op("FusedLayerNorm")
                .inputs([x, &gamma, &beta])
                .attr("epsilon", self.epsilon)
                .output()
                .into_tensors();
        }
        let (mean, variance) = nn::moments(x, self.axis.kept())?;
        let centred = if self.rms_scaling { x.clone() } else { tf::subtract(x, mean)? };
        (centred * math::rsqrt(variance + self.epsilon) * gamma + beta).into_tensors()
    }
}

impl GroupNormalization {
    /// The count of groups and the size of each.
    fn split(&self, channels: usize) -> Result<[usize; 2]> {
        let groups = if self.groups == -1 { channels } else { self.groups.try_into().unwrap_or(0) };
        ensure!(
            groups > 0 && channels.is_multiple_of(groups),
            "{} groups do not divide {channels} channels",
            self.groups
        );
        Ok([groups, channels / groups])
    }
}

impl Layer for GroupNormalization {
    configured!();
    passes_masks!();
    dtype_rule!(Normalized(GroupNormTruncatesIntegers));
    precision!(Float32FromInputs);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let channels = context.shape()?.dim(self.axis)?;
        self.split(channels)?;
        self.add_affine(context, &[channels])
    }

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = move_axis(inputs.single()?, self.axis, -1)?;
        let (split, rank) = (self.split(x.shape().dim(-1)?)?, rank_of(x.shape())? as i64);
        let mask = mask_of(&inputs[0]).filter(|_| context.has(Quirk::GroupNormHeedsMasks));
        if mask.is_none() && suits_group_norm(&x) {
            let (beta, gamma) = self.affine(&[split[0] * split[1]], x.dtype())?;
            let call = op("FusedGroupNorm").inputs([x, gamma, beta]).attr("epsilon", self.epsilon);
            return move_axis(&call.attr("groups", split[0]).outputs()?[0], -1, self.axis).into_tensors();
        }
        let grouped = with_leading_axes(x.clone(), &x, &split)?;
        let grouped_mask = |mask: &Tensor| {
            let whole = tf::broadcast_to(mask, tf::shape(&inputs[0], ()))?;
            with_leading_axes(move_axis(&whole, self.axis, -1)?, &x, &split)
        };
        let mask = mask.map(grouped_mask).transpose()?;
        let (mean, variance) = moments(&grouped, mask.as_ref(), &Axes((1..rank - 1).chain([rank]).collect()))?;
        let (beta, gamma) = self.affine(&split, x.dtype())?;
        let normal = nn::batch_normalization(grouped, mean, variance, beta, gamma, self.epsilon);
        move_axis(&tf::reshape(normal, tf::shape(&x, ()))?, -1, self.axis).into_tensors()
    }
}

impl Layer for UnitNormalization {
    configured!();
    ragged_rule!(|layer, x| layer.axis.as_ref().map_or(RaggedRule::WrongAxis, |axes| RaggedRule::along(axes, x)));
    passes_masks!();
    dtype_rule!(Float);

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let least_norm = if context.has(Quirk::CoarseUnitNorm) { 1e-6 } else { 1e-12 };
        unit_vectors(x, &Axes::or_all(self.axis.as_ref(), x.shape())?, least_norm).into_tensors()
    }
}

/// Divides by the Euclidean norm over `axes`, or by `least_norm` where that is greater.
pub(crate) fn unit_vectors(x: &Tensor, axes: &Axes, least_norm: f64) -> Result<Tensor> {
    let squared_norm = tf::reduce_sum(tf::square(x), axes.kept());
    tf::multiply(x, math::rsqrt(tf::maximum(squared_norm, least_norm * least_norm)))
}
