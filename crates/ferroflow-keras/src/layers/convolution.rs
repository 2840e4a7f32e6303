//! Convolutions: plain, transposed, depthwise and separable.

use super::dense::{biased, with_bias, with_kernel};
use super::lora::{adaptable, with_lora};
use super::prelude::*;

/// Declares a convolution through `$declare`, with the options that all of them have.
macro_rules! convolution {
    ($declare:ident $(#[$doc:meta])* $name:ident $class:literal { new $arguments:tt options { $($options:tt)* } $($rest:tt)* }) => {
        $declare! {
            $(#[$doc])*
            $name<const N> {
                class = format!($class, N);
                new $arguments
                options {
                    /// How far the window moves at each step; by default 1.
                    strides: Sizes<N> as into = 1.into(),
                    /// By default `"valid"`.
                    padding: Padding as into = Padding::Valid,
                    /// By default the channels are last.
                    data_format: DataFormat as into = DataFormat::ChannelsLast,
                    /// The distance between the window's taps; by default 1.
                    dilation_rate: Sizes<N> as into = 1.into(),
                    /// Whether a bias is added, as it is by default.
                    use_bias: bool = true,
                    $($options)*
                }
                $($rest)*
            }
        }

        impl<const N: usize> $name<N> {
            fn window(&self) -> Window<'_> {
                let (sizes, strides, dilations) = (&self.kernel_size.0, &self.strides.0, &self.dilation_rate.0);
                Window { sizes, strides, dilations, padding: &self.padding }
            }

            /// Runs `convolve` with the channels last, then adds the bias and applies the activation.
            fn finish(&self, inputs: &Tensors, convolve: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensors> {
                let output = self.data_format.around(inputs, N, |x| biased(convolve(x)?, self.bias()));
                self.activation.apply(output).into_tensors()
            }
        }
    };
}

convolution! {
    with_lora
    /// Slides `filters` learned windows over `N` spatial axes.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras::layers::*};
    ///
    /// let maps = Conv2D::new(8, 3).strides(2).padding("same").apply(tf::ones([1, 28, 28, 3], ()))?;
    /// assert_eq!(maps.shape()?, [1, 14, 14, 8]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    Conv "Conv{}D" {
        new(filters: usize, kernel_size: Sizes<N> as into)
        options {
            /// Into how many groups the channels are split, each with its own filters; by default 1.
            groups: usize = 1,
        }
    }
}

convolution! {
    with_kernel
    /// The gradient of a [`Conv`] as a layer, which makes its input larger by the strides.
    ConvTranspose "Conv{}DTranspose" {
        new(filters: usize, kernel_size: Sizes<N> as into)
        options {
            /// What is added to the end of each spatial axis of the output.
            output_padding: Vec<usize> as some_into = None,
        }
        harmless ["groups=1"]
    }
}

convolution! {
    with_bias
    /// Convolves each channel with filters of its own.
    DepthwiseConv "DepthwiseConv{}D" {
        new(kernel_size: Sizes<N> as into)
        options {
            /// The count of filters for each channel; by default 1.
            depth_multiplier: usize = 1,
            /// The kernel's first value; by default Glorot's uniform.
            depthwise_initializer: AnyInitializer as into = "glorot_uniform".into(),
            /// A penalty on the kernel.
            depthwise_regularizer: AnyRegularizer as some_into = None,
            /// What the kernel is kept to.
            depthwise_constraint: AnyConstraint as some_into = None,
        }
        state { kernel: Option<Variable>, }
        harmless ["groups=1", "kernel_initializer"]
    }
}

convolution! {
    with_bias
    /// A [`DepthwiseConv`] followed by a convolution of size 1 that mixes the channels.
    SeparableConv "SeparableConv{}D" {
        new(filters: usize, kernel_size: Sizes<N> as into)
        options {
            /// The count of depthwise filters for each channel; by default 1.
            depth_multiplier: usize = 1,
            /// The depthwise kernel's first value; by default Glorot's uniform.
            depthwise_initializer: AnyInitializer as into = "glorot_uniform".into(),
            /// The pointwise kernel's first value; by default Glorot's uniform.
            pointwise_initializer: AnyInitializer as into = "glorot_uniform".into(),
            /// A penalty on the depthwise kernel.
            depthwise_regularizer: AnyRegularizer as some_into = None,
            /// A penalty on the pointwise kernel.
            pointwise_regularizer: AnyRegularizer as some_into = None,
            /// What the depthwise kernel is kept to.
            depthwise_constraint: AnyConstraint as some_into = None,
            /// What the pointwise kernel is kept to.
            pointwise_constraint: AnyConstraint as some_into = None,
        }
        state { depthwise_kernel: Option<Variable>, pointwise_kernel: Option<Variable>, }
        harmless ["groups=1", "kernel_initializer", "kernel_regularizer", "kernel_constraint"]
    }
}

aliases! {
    Conv: Conv1D 1, Conv2D 2, Conv3D 3;
    ConvTranspose: Conv1DTranspose 1, Conv2DTranspose 2, Conv3DTranspose 3;
    DepthwiseConv: DepthwiseConv1D 1, DepthwiseConv2D 2;
    SeparableConv: SeparableConv1D 1, SeparableConv2D 2;
    Conv: Convolution1D 1, Convolution2D 2, Convolution3D 3;
    ConvTranspose: Convolution1DTranspose 1, Convolution2DTranspose 2, Convolution3DTranspose 3;
    SeparableConv: SeparableConvolution1D 1, SeparableConvolution2D 2;
}

/// How a convolution's window moves over an input whose channels are last.
pub(crate) struct Window<'a> {
    pub sizes: &'a [usize],
    pub strides: &'a [usize],
    pub dilations: &'a [usize],
    pub padding: &'a Padding,
}

impl Window<'_> {
    fn span(&self, axis: usize) -> usize {
        (self.sizes[axis] - 1) * self.dilations[axis] + 1
    }

    fn options(&self) -> nn::Conv {
        nn::Conv::new().dilations(self.dilations)
    }

    /// The input with any causal padding added, and the padding that is left to the op.
    fn padded(&self, x: Tensor) -> Result<(Tensor, &'static str)> {
        if *self.padding != Padding::Causal {
            return Ok((x, self.padding.text()?));
        }
        ensure!(self.sizes.len() == 1, "causal padding is only for one spatial axis");
        Ok((tf::pad(x, [[0, 0], [self.span(0) - 1, 0], [0, 0]], ())?, "valid"))
    }

    pub(crate) fn convolve(&self, x: Tensor, kernel: impl IntoTensor) -> Result<Tensor> {
        let (x, padding) = self.padded(x)?;
        match self.sizes.len() {
            1 => nn::conv1d(x, kernel, self.strides, padding, self.options()),
            2 => nn::conv2d(x, kernel, self.strides, padding, self.options()),
            _ => nn::conv3d(x, kernel, self.strides, padding, self.options()),
        }
    }

    pub(crate) fn depthwise(&self, x: Tensor, kernel: impl IntoTensor) -> Result<Tensor> {
        let (x, padding) = self.padded(x)?;
        if self.sizes.len() > 1 {
            return nn::depthwise_conv2d(x, kernel, self.strides, padding, self.options());
        }
        // TensorFlow's depthwise op wants equal strides, and a stride changes nothing along an axis of size 1.
        let (row, kernel) = (tf::expand_dims(x, 1), tf::expand_dims(kernel, 0));
        let options = nn::Conv::new().dilations([1, self.dilations[0]]);
        tf::squeeze(nn::depthwise_conv2d(row, kernel, self.strides[0], padding, options), 1)
    }

    /// Computes the whole transposed convolution, and then cuts or pads its edges as Keras's output size demands.
    pub(crate) fn transposed(&self, x: Tensor, kernel: &Tensor, output_padding: Option<&[usize]>) -> Result<Tensor> {
        ensure!(*self.padding != Padding::Causal, "a transposed convolution cannot be causal");
        let mut shape = vec![size_of(&x, 0)?];
        for (axis, &stride) in self.strides.iter().enumerate() {
            let extra = output_padding.and_then(|amounts| amounts.get(axis).or(amounts.first()).copied());
            ensure!(extra.is_none_or(|extra| extra < stride), "output_padding must be less than the strides");
            let beyond_last_start = match (extra, self.padding) {
                (None, Padding::Same) => stride,
                (None, _) => self.span(axis).max(stride),
                (Some(extra), Padding::Same) => self.span(axis) % 2 + extra,
                (Some(extra), _) => self.span(axis) + extra,
            };
            shape.push(((size_of(&x, axis as i64 + 1)? - 1) * size(stride) + size(beyond_last_start)).eval()?);
        }
        shape.push(size(kernel.shape().dim(-2)?)?);
        let (shape, padding) = (tf::stack(shape, 0), self.padding.text()?);
        match self.sizes.len() {
            1 => nn::conv1d_transpose(x, kernel, shape, self.strides, padding, self.options()),
            2 => nn::conv2d_transpose(x, kernel, shape, self.strides, padding, self.options()),
            _ => nn::conv3d_transpose(x, kernel, shape, self.strides, padding, self.options()),
        }
    }

    fn kernel_shape(&self, from: usize, to: usize) -> Result<Vec<usize>> {
        ensure!(from > 0 && to > 0, "there must be at least one channel and one filter");
        Ok([self.sizes, &[from, to]].concat())
    }
}

impl<const N: usize> Layer for Conv<N> {
    configured!();
    dtype_rule!(Float);
    adaptable!(kernel, kernel_initializer, kernel_regularizer, kernel_constraint);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let (channels, filters, groups) = (self.data_format.channels(context.shape()?, N)?, self.filters, self.groups);
        let divides = groups > 0 && channels % groups == 0 && filters % groups == 0;
        ensure!(divides, "{groups} groups must divide both {channels} channels and {filters} filters");
        self.add_kernel(context, &self.window().kernel_shape(channels / groups, filters)?, None)?;
        self.add_bias(context, self.use_bias.then_some(&[filters]))?;
        self.add_declared_adapter(context)
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let convolve = |x: Tensor| {
            // The op would take a multiple of the channels for more groups.
            let channels = self.kernel()?.shape().dim(-2)? * self.groups;
            let fits = x.shape().get(-1).is_none_or(|given| given == channels);
            ensure!(fits, "the input must have {channels} channels, not shape {}", inputs[0].shape());
            self.window().convolve(x, self.adapted_kernel()?)
        };
        let Some(bias) = self.bias().filter(|_| self.groups > 1) else { return self.finish(inputs, convolve) };
        // In an exported model TensorFlow would fuse a BiasAdd into a kernel that cannot do groups.
        let bias = tf::reshape(bias, [vec![1; N + 1], vec![self.filters]].concat())?;
        self.activation.apply(self.data_format.around(inputs, N, |x| tf::add(convolve(x), bias))).into_tensors()
    }
}

impl<const N: usize> Layer for ConvTranspose<N> {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let channels = self.data_format.channels(context.shape()?, N)?;
        self.add_kernel(context, &self.window().kernel_shape(self.filters, channels)?, None)?;
        self.add_bias(context, self.use_bias.then_some(&[self.filters]))
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        self.finish(inputs, |x| {
            self.window().transposed(x, &self.kernel()?.read_value()?, self.output_padding.as_deref())
        })
    }
}

impl<const N: usize> Layer for DepthwiseConv<N> {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let channels = self.data_format.channels(context.shape()?, N)?;
        let rules = Weight::of(&self.depthwise_initializer, &self.depthwise_regularizer, &self.depthwise_constraint);
        let shape = self.window().kernel_shape(channels, self.depth_multiplier)?;
        self.kernel = Some(context.add_weight("kernel", shape, rules)?);
        self.add_bias(context, self.use_bias.then_some(&[channels * self.depth_multiplier]))
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        self.finish(inputs, |x| self.window().depthwise(x, built(&self.kernel)?))
    }
}

impl<const N: usize> Layer for SeparableConv<N> {
    configured!();
    dtype_rule!(Float);

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let channels = self.data_format.channels(context.shape()?, N)?;
        let rules = Weight::of(&self.depthwise_initializer, &self.depthwise_regularizer, &self.depthwise_constraint);
        let shape = self.window().kernel_shape(channels, self.depth_multiplier)?;
        self.depthwise_kernel = Some(context.add_weight("depthwise_kernel", shape, rules)?);
        let rules = Weight::of(&self.pointwise_initializer, &self.pointwise_regularizer, &self.pointwise_constraint);
        let shape = pointwise(N).kernel_shape(channels * self.depth_multiplier, self.filters)?;
        self.pointwise_kernel = Some(context.add_weight("pointwise_kernel", shape, rules)?);
        self.add_bias(context, self.use_bias.then_some(&[self.filters]))
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        self.finish(inputs, |x| {
            let separate = self.window().depthwise(x, built(&self.depthwise_kernel)?)?;
            pointwise(N).convolve(separate, built(&self.pointwise_kernel)?)
        })
    }
}

pub(crate) fn pointwise(spatial: usize) -> Window<'static> {
    let ones = &[1; 3][..spatial.min(3)];
    Window { sizes: ones, strides: ones, dilations: ones, padding: &Padding::Valid }
}
