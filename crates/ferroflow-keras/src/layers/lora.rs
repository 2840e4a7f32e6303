//! Low-rank adaptation (LoRA): a frozen kernel, and a trained product of two thin factors that is added to it.

use super::prelude::*;

options! {
    /// The options of [`AnyLayer::enable_lora`]. A rank converts into it.
    Lora {
        /// The size of the axis between the two factors.
        rank: usize = 0,
        /// The product is scaled by this over the rank; by default by 1.
        lora_alpha: f64 as some = None,
        /// The first factor's first value; by default He's uniform.
        a_initializer: AnyInitializer as into = "he_uniform".into(),
        /// The second factor's first value; by default zeros, so that the layer starts unchanged.
        b_initializer: AnyInitializer as into = "zeros".into(),
    }
    from usize => rank
}

/// The factors of one kernel.
#[derive(Debug, Module)]
pub struct Adapter {
    a: Variable,
    b: Variable,
    scale: f64,
}

impl Adapter {
    /// Makes the factors for a kernel of this name and shape. They get its penalty.
    pub(super) fn new(name: &str, shape: &[usize], rules: Weight, lora: Lora, context: &BuildContext) -> Result<Self> {
        ensure!(lora.rank > 0, "the rank of LoRA must be positive");
        ensure!(rules.constraint.is_none(), "LoRA cannot keep to a constraint on the {name}");
        let Some((&columns, rows)) = shape.split_last() else { bail!("the {name} has no axis") };
        let factor = |letter: &str, shape: Vec<usize>, initializer: AnyInitializer| {
            context.add_weight(&format!("lora_{name}_{letter}"), shape, rules.clone().initializer(initializer))
        };
        let a = factor("a", [rows, &[lora.rank]].concat(), lora.a_initializer)?;
        let b = factor("b", vec![lora.rank, columns], lora.b_initializer)?;
        let scale = lora.lora_alpha.map_or(1.0, |alpha| alpha / lora.rank as f64);
        Ok(Self { a, b, scale })
    }

    fn times_b(&self, a: &Tensor) -> Result<Tensor> {
        (super::dense::project(a, &self.b.read_value()?, None)? * self.scale).eval()
    }

    /// What is added to the kernel.
    pub(crate) fn change(&self) -> Result<Tensor> {
        self.times_b(&self.a.read_value()?)
    }

    /// Some rows of that, without working out the others.
    pub(super) fn change_of_rows(&self, ids: &Tensor) -> Result<Tensor> {
        self.times_b(&self.a.sparse_read(ids)?)
    }

    /// Two factors whose product is that change. A quantised layer applies them in turn, as it has no kernel to add to.
    pub(super) fn scaled_factors(&self, dtype: DType) -> Result<[Tensor; 2]> {
        Ok([tf::cast(&self.a, dtype)?, tf::cast(&self.b * self.scale, dtype)?])
    }

    pub(crate) fn factors(&self) -> [&Variable; 2] {
        [&self.a, &self.b]
    }

    /// Values for the factors that leave a merged kernel as it is. Keras zeroes both, and then neither has a gradient.
    pub(crate) fn fresh_factors(&self) -> Result<[Tensor; 2]> {
        let a = Lora::new().a_initializer.get()?.call(self.a.shape().dims()?, self.a.dtype())?;
        Ok([a, tf::zeros(self.b.shape().dims()?, self.b.dtype())?])
    }
}

impl AnyLayer {
    /// Freezes the kernel of a built `Dense`, `EinsumDense`, `Conv` or `Embedding`, and trains a low-rank change of it
    /// instead. As in Keras, a `.keras` or `.weights.h5` file holds the changed kernel, and not the factors.
    ///
    /// ```
    /// use ferroflow::keras::layers::*;
    ///
    /// let dense = Dense::new(100).use_bias(false).shared();
    /// dense.build([1, 50])?;
    /// dense.enable_lora(2)?;
    /// let sizes: Vec<_> = dense.trainable_weights().iter().map(|weight| weight.shape().to_string()).collect();
    /// assert_eq!(sizes, ["(50, 2)", "(2, 100)"]);
    /// # ferroflow::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If the layer is of another kind, is not built, has LoRA already, or has a constraint on its kernel.
    pub fn enable_lora(&self, options: impl Into<Lora>) -> Result<()> {
        let enabled = self.extend(|layer, context| layer.add_adapter(options.into(), context));
        enabled.map_err(|error| error.context(format_args!("layer {:?}", self.name())))
    }
}

/// Inside `impl Layer`, for a layer with the options `lora_rank` and `lora_alpha` and an `adapter` for this weight.
macro_rules! adaptable {
    ($weight:ident, $initializer:ident, $regularizer:ident, $constraint:ident) => {
        fn adapter(&self) -> Option<&$crate::layers::lora::Adapter> {
            self.adapter.as_ref()
        }

        fn add_adapter(&mut self, lora: $crate::layers::Lora, context: &BuildContext) -> Result<()> {
            ensure!(self.adapter.is_none(), "LoRA is enabled already");
            let rules = Weight::of(&self.$initializer, &self.$regularizer, &self.$constraint);
            let (rank, alpha) = (lora.rank, lora.lora_alpha);
            let shape = match self.quantized_weight() {
                Some(quantized) => quantized.shape(),
                None => built(&self.$weight)?.shape().dims()?,
            };
            self.adapter = Some($crate::layers::lora::Adapter::new(stringify!($weight), shape, rules, lora, context)?);
            self.$weight.iter().for_each(|weight| weight.set_trainable(false));
            (self.lora_rank, self.lora_alpha) = (Some(rank), alpha);
            Ok(())
        }
    };
}

/// A kernel with what LoRA adds to it.
pub(crate) fn adapted(kernel: &Variable, adapter: Option<&Adapter>) -> Result<Tensor> {
    adapter.map_or_else(|| kernel.read_value(), |adapter| tf::add(adapter.change(), kernel))
}

/// Gives a layer that has just been built the adapter that its options ask for.
pub(super) fn add_declared_adapter(
    layer: &mut dyn Layer,
    rank: Option<usize>,
    lora_alpha: Option<f64>,
    context: &BuildContext,
) -> Result<()> {
    let Some(rank) = rank.filter(|&rank| rank > 0) else { return Ok(()) };
    layer.add_adapter(Lora { lora_alpha, ..rank.into() }, context)
}

/// [`with_kernel!`](super::dense::with_kernel), with the options and state of LoRA too. `after_adapter` lists later state.
macro_rules! with_lora {
    ($(#[$doc:meta])* $name:ident $(<const $n:ident>)? {
        $(class = $class:expr;)? new $arguments:tt $(after_adapter { $($later:tt)* })?
        options { $($options:tt)* } $($rest:tt)*
    }) => {
        super::dense::with_kernel! {
            $(#[$doc])*
            $name $(<const $n>)? {
                $(class = $class;)?
                new $arguments
                after_bias { adapter: Option<super::lora::Adapter>, $($($later)*)? }
                options {
                    $($options)*
                    /// Builds the layer with [LoRA](crate::AnyLayer::enable_lora) of this rank.
                    lora_rank: usize as some = None,
                    /// See [`Lora::lora_alpha`](super::Lora::lora_alpha).
                    lora_alpha: f64 as some = None,
                }
                $($rest)*
            }
        }

        impl $(<const $n: usize>)? $name $(<$n>)? {
            /// The kernel that a call uses.
            fn adapted_kernel(&self) -> Result<Tensor> {
                super::lora::adapted(self.kernel()?, self.adapter.as_ref())
            }

            fn add_declared_adapter(&mut self, context: &BuildContext) -> Result<()> {
                let (rank, alpha) = (self.lora_rank, self.lora_alpha);
                super::lora::add_declared_adapter(self, rank, alpha, context)
            }
        }
    };
}

pub(super) use {adaptable, with_lora};
