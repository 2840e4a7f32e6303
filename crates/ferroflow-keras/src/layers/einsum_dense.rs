//! A dense layer over any axes.

use super::dense::quantizable;
use super::lora::{adaptable, with_lora};
use super::prelude::*;
use crate::quantizers::{Equation, QuantizationConfig, QuantizedWeight};

/// The output's sizes without the batch axis. It converts from an array in which -1 is a size taken from the input.
type OutputShape = TensorShape;

with_lora! {
    /// The product of the input and a kernel by an einsum equation, such as `"abc,cd->abd"` or `"...x,xy->...y"`.
    /// `output_shape` leaves out the batch axis and any ellipsis, and has -1 for a size that the input gives.
    EinsumDense {
        new(equation: String as into, output_shape: OutputShape as into)
        after_adapter { quantized: Option<QuantizedWeight>, }
        options {
            /// The letters of the output's axes that get a bias; by default there is no bias.
            bias_axes: String as some_into = None,
        }
    }
}

impl EinsumDense {
    /// The product of the kernel's axes that are summed over, and that of those which reach the output.
    fn fans(&self, kernel: &[usize]) -> [usize; 2] {
        let (operands, output) = self.equation.split_once("->").unwrap_or_default();
        let letters = operands.rsplit(',').next().unwrap_or_default();
        [false, true].map(|is_output| {
            let axes = letters.chars().zip(kernel).filter(|(letter, _)| output.contains(*letter) == is_output);
            axes.map(|(_, &size)| size).fold(1, usize::saturating_mul)
        })
    }

    fn quantized_product(&self, x: &Tensor, kernel: &QuantizedWeight) -> Result<Tensor> {
        let equation = Equation::new(&self.equation, x.shape())?;
        let product = tf::cast(equation.contract(x, kernel), x.dtype());
        let Some(adapter) = &self.adapter else { return product };
        tf::add(product, equation.contract_factors(x, adapter.scaled_factors(x.dtype())?))
    }

    /// The axes of the kernel that are summed over, and its rank, if the equation can be quantised.
    pub(crate) fn summed_axes(&self) -> Result<(Vec<usize>, usize)> {
        let input_letters = self.equation.split(',').next().unwrap_or_default().trim_matches('.').len();
        let equation = Equation::new(&self.equation, &TensorShape::of_rank(input_letters))?;
        Ok((equation.summed_axes()?, self.kernel()?.shape().dims()?.len()))
    }

    /// The shapes of the kernel and of the bias.
    fn weight_shapes(&self, input: &TensorShape) -> Result<(Vec<usize>, Option<Vec<usize>>)> {
        let equation = &self.equation;
        let parts = equation.split_once("->").and_then(|(operands, output)| Some((operands.split_once(',')?, output)));
        let Some(((given, kernel), output)) = parts else {
            bail!("the equation {equation:?} is not like \"ab,bc->ac\"")
        };
        let (sizes, wanted) = (input.as_list()?, self.output_shape.as_list()?);
        let letters = |spec: &str| spec.trim_matches('.').chars().collect::<Vec<_>>();
        let (is_elided_left, given_letters, output_letters) = (given.starts_with('.'), letters(given), letters(output));
        let fits =
            if given.contains('.') { sizes.len() >= given_letters.len() } else { sizes.len() == given_letters.len() };
        ensure!(fits, "the equation {equation:?} does not fit an input of shape {input}");

        let elided = sizes.len() - given_letters.len();
        let of_input = given_letters.iter().zip(sizes.into_iter().skip(if is_elided_left { elided } else { 0 }));
        let of_output = output_letters.iter().rev().zip(wanted.into_iter().rev());
        let known: Vec<_> = of_input.chain(of_output).filter_map(|(letter, size)| Some((*letter, size?))).collect();
        let size = |letter: char| {
            let mut sizes = known.iter().filter(|(known, _)| *known == letter).map(|(_, size)| *size);
            let size =
                sizes.next().ok_or_else(|| error!(InvalidArgument, "axis {letter} of {equation:?} has no size"))?;
            ensure!(sizes.all(|other| other == size), "axis {letter} of {equation:?} has two sizes");
            Ok(size)
        };

        let bias = self.bias_axes.as_ref().map(|axes| {
            ensure!(
                axes.chars().all(|axis| output_letters.contains(&axis)),
                "bias_axes {axes:?} are not in {output:?}"
            );
            let spanned = output_letters.iter().skip_while(|letter| !axes.contains(**letter));
            let sizes = spanned.map(|&letter| if axes.contains(letter) { size(letter) } else { Ok(1) });
            sizes.chain((0..if is_elided_left { 0 } else { elided }).map(|_| Ok(1))).collect()
        });
        Ok((kernel.chars().map(size).collect::<Result<_>>()?, bias.transpose()?))
    }
}

impl Layer for EinsumDense {
    configured!();
    dtype_rule!(Float);
    adaptable!(kernel, kernel_initializer, kernel_regularizer, kernel_constraint);
    quantizable!();

    fn build(&mut self, context: &BuildContext) -> Result<()> {
        let (kernel, bias) = self.weight_shapes(context.shape()?)?;
        self.add_kernel(context, &kernel, Some(self.fans(&kernel)))?;
        self.add_bias(context, bias.as_deref())?;
        self.add_declared_adapter(context)
    }

    fn quantize_weights(&mut self, config: &QuantizationConfig, context: &BuildContext) -> Result<()> {
        let kernel = self.kernel()?;
        let geometry = Equation::new(&self.equation, context.shape()?)?.geometry(kernel.shape().dims()?)?;
        self.quantized = Some(QuantizedWeight::new("kernel", kernel, geometry, config, context)?);
        self.kernel = None;
        Ok(())
    }

    fn call(&self, inputs: &Tensors, _: &CallContext) -> Result<Tensors> {
        let x = inputs.single()?;
        let product = match &self.quantized {
            Some(kernel) => self.quantized_product(x, kernel),
            None => tf::einsum(&self.equation, [x, &self.adapted_kernel()?]),
        };
        self.activation.apply(self.bias.iter().fold(product, tf::add)).into_tensors()
    }
}
