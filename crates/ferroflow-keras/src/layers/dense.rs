//! The fully connected layer, and the options of every layer that has a kernel and a bias.

use super::lora::{adaptable, with_lora};
use super::prelude::*;
use crate::quantizers::{Geometry, QuantizationConfig, QuantizedWeight};

/// [`configurable!`], with the options and state that go with a bias and an activation added. `after_bias`
/// lists the state that Keras makes later than the bias.
macro_rules! with_bias {
    ($(#[$doc:meta])* $name:ident $(<const $n:ident>)? {
        $(class = $class:expr;)? new $arguments:tt $(after_bias { $($later:tt)* })?
        options { $($options:tt)* } state { $($state:tt)* } $($rest:tt)*
    }) => {
        configurable! {
            $(#[$doc])*
            $name $(<const $n>)? {
                $(class = $class;)?
                new $arguments
                options {
                    $($options)*
                    /// What is applied to the output; by default nothing.
                    activation: AnyActivation as into = AnyActivation::LINEAR,
                    /// The bias's first value; by default zeros.
                    bias_initializer: AnyInitializer as into = "zeros".into(),
                    /// A penalty on the bias.
                    bias_regularizer: AnyRegularizer as some_into = None,
                    /// What the bias is kept to.
                    bias_constraint: AnyConstraint as some_into = None,
                }
                state { $($state)* bias: Option<Variable>, $($($later)*)? }
                $($rest)*
            }
        }

        impl $(<const $n: usize>)? $name $(<$n>)? {
            /// The bias, if the layer is built and has one.
            pub fn bias(&self) -> Option<&Variable> {
                self.bias.as_ref()
            }

            fn add_bias(&mut self, context: &BuildContext, shape: Option<&[usize]>) -> Result<()> {
                let rules = Weight::of(&self.bias_initializer, &self.bias_regularizer, &self.bias_constraint);
                self.bias = shape.map(|shape| context.add_weight("bias", shape, rules)).transpose()?;
                Ok(())
            }
        }
    };
}

/// [`with_bias!`], with those that go with a kernel too.
macro_rules! with_kernel {
    ($(#[$doc:meta])* $name:ident $(<const $n:ident>)? {
        $(class = $class:expr;)? new $arguments:tt $(after_bias $later:tt)? options { $($options:tt)* } $($rest:tt)*
    }) => {
        super::dense::with_bias! {
            $(#[$doc])*
            $name $(<const $n>)? {
                $(class = $class;)?
                new $arguments
                $(after_bias $later)?
                options {
                    $($options)*
                    /// The kernel's first value; by default Glorot's uniform.
                    kernel_initializer: AnyInitializer as into = "glorot_uniform".into(),
                    /// A penalty on the kernel.
                    kernel_regularizer: AnyRegularizer as some_into = None,
                    /// What the kernel is kept to.
                    kernel_constraint: AnyConstraint as some_into = None,
                }
                state { kernel: Option<Variable>, }
                $($rest)*
            }
        }

        impl $(<const $n: usize>)? $name $(<$n>)? {
            /// The kernel, without what LoRA adds to it.
            ///
            /// # Errors
            /// If the layer is not built, or is quantised.
            pub fn kernel(&self) -> Result<&Variable> {
                super::dense::float_weight(self, &self.kernel)
            }

            fn add_kernel(&mut self, context: &BuildContext, shape: &[usize], fans: Option<[usize; 2]>) -> Result<()> {
                let rules = Weight::of(&self.kernel_initializer, &self.kernel_regularizer, &self.kernel_constraint);
                self.kernel = Some(context.add_weight_with_fans("kernel", &shape.into(), rules, fans)?);
                Ok(())
            }
        }
    };
}

pub(super) use {with_bias, with_kernel};

/// A kernel or a table, which quantising takes away.
pub(super) fn float_weight<'a>(layer: &dyn Layer, weight: &'a Option<Variable>) -> Result<&'a Variable> {
    if layer.quantized_weight().is_some() {
        return Err(error!(FailedPrecondition, "the layer is quantised; its weights() has the codes and the scales"));
    }
    built(weight)
}

/// Inside `impl Layer`, for a layer with the state `quantized` and a `quantize_weights` that fills it.
macro_rules! quantizable {
    () => {
        fn can_be_quantized(&self) -> bool {
            true
        }

        fn quantized_weight(&self) -> Option<&$crate::quantizers::QuantizedWeight> {
            self.quantized.as_ref()
        }
    };
}

pub(super) use quantizable;

with_lora! {
    /// `activation(input · kernel + bias)`, along the last axis.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras::layers::*};
    ///
    /// let dense = Dense::new(2).kernel_initializer("ones").activation("relu").shared();
    /// assert_eq!(dense.apply(tf::constant([[1f32, 2., 3.]]))?[0].to_vec::<f32>()?, [6., 6.]);
    /// assert_eq!(dense.count_params(), 8);
    /// # tf::Result::<()>::Ok(())
    /// ```
    Dense {
        new(units: usize)
        after_adapter { quantized: Option<QuantizedWeight>, }
        options {
            /// Whether a bias is added, as it is by default.
            use_bias: bool = true,
        }
    }
}

/// `x · kernel + bias` along the last axis, as one product of two matrices.
pub(super) fn project(x: &Tensor, kernel: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let (features, units) = (kernel.shape().dim(0)?, kernel.shape().dim(1)?);
    let fits = x.shape().get(-1).is_none_or(|given| given == features) && x.rank() != Some(0);
    ensure!(fits, "the input's last axis must have size {features}, but its shape is {}", x.shape());
    let is_matrix = x.rank() == Some(2);
    let rows = if is_matrix { x.clone() } else { tf::reshape(x, tf::stack([(-1).into_tensor(), size(features)], 0))? };
    let product = biased(tf::matmul(rows, kernel, ())?, bias)?;
    if is_matrix { Ok(product) } else { with_leading_axes(product, x, &[units]) }
}

pub(super) fn biased(x: Tensor, bias: Option<impl IntoTensor>) -> Result<Tensor> {
    bias.into_iter().try_fold(x, |x, bias| nn::bias_add(x, bias, ()))
}

impl Layer for Dense {
    configured!();
    ragged_rule!(|_, x| RaggedRule::along_last(x));
    passes_masks!();
    dtype_rule!(Float);
    adaptable!(kernel, kernel_initializer, kernel_regularizer, kernel_constraint);
    quantizable!();

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        ensure!(self.units > 0, "units must be positive");
        let shape = context.shape()?;
        ensure!(shape.rank() >= Some(2), "the input must have a batch axis and features, not shape {shape}");
        self.add_kernel(context, &[shape.dim(-1)?, self.units], None)?;
        self.add_bias(context, self.use_bias.then_some(&[self.units]))?;
        self.add_declared_adapter(context)
    }

    fn quantize_weights(&mut self, config: &QuantizationConfig, context: &BuildContext) -> Result<()> {
        let geometry = Geometry::matrix(self.units);
        self.quantized = Some(QuantizedWeight::new("kernel", self.kernel()?, geometry, config, context)?);
        self.kernel = None;
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let bias = self.bias().map(Variable::read_value).transpose()?;
        let Some(kernel) = &self.quantized else {
            return self.activation.apply(project(x, &self.adapted_kernel()?, bias.as_ref())).into_tensors();
        };
        let mut product = tf::cast(kernel.multiply(x), x.dtype())?;
        if let Some(adapter) = &self.adapter {
            let [a, b] = adapter.scaled_factors(x.dtype())?;
            product = tf::add(product, project(&project(x, &a, None)?, &b, None))?;
        }
        self.activation.apply(biased(product, bias)).into_tensors()
    }
}
