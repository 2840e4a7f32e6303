//! An `EinsumDense`'s equation with a quantised kernel, as a product of matrices where it is one.

use super::{Geometry, Mode, QuantizedWeight};
use crate::layers::geometry::{rank_of, size, size_of};
use crate::prelude::*;

/// The letters of an equation's axes, for an input of a known rank. An ellipsis is spelled out.
pub(crate) struct Equation {
    input: Vec<char>,
    kernel: Vec<char>,
    output: Vec<char>,
}

fn text(letters: &[char]) -> String {
    letters.iter().collect()
}

/// Where each of `letters` stands among `axes`, for those that do.
fn positions(letters: &[char], axes: &[char]) -> Vec<usize> {
    letters.iter().filter_map(|letter| axes.iter().position(|axis| axis == letter)).collect()
}

/// `x`, whose axes are `from`, with the axes `to`.
fn arranged(x: Tensor, from: &[char], to: &[char]) -> Result<Tensor> {
    if from == to {
        return Ok(x);
    }
    tf::transpose(x, Vec::from_iter(positions(to, from).into_iter().map(|axis| axis as i64)))
}

/// `x` with its first `count` axes, and then these sizes.
fn reshaped_after(x: Tensor, count: usize, sizes: &[usize]) -> Result<Tensor> {
    if sizes.len() == 1 && x.rank() == Some(count + 1) {
        return Ok(x);
    }
    let leading = (0..count).map(|axis| size_of(&x, axis as i64));
    tf::reshape(&x, tf::stack(leading.chain(sizes.iter().map(|&one| size(one))), 0))
}

impl Equation {
    pub(crate) fn new(equation: &str, input: &TensorShape) -> Result<Self> {
        let parts = equation.split_once("->").and_then(|(operands, output)| Some((operands.split_once(',')?, output)));
        let Some(((given, kernel), output)) = parts else {
            bail!("the equation {equation:?} is not like \"ab,bc->ac\"")
        };
        let elided = rank_of(input)?.saturating_sub(given.trim_matches('.').len());
        let spelled: String = unused_letters(equation).take(elided).collect();
        let letters = |operand: &str| Vec::from_iter(operand.replace("...", &spelled).chars());
        let parsed = Self { input: letters(given), kernel: kernel.chars().collect(), output: letters(output) };
        let fits = Some(parsed.input.len()) == input.rank();
        ensure!(fits, "the equation {equation:?} does not fit an input of shape {input}");
        Ok(parsed)
    }

    /// The letters of `operand` that are summed over, and those that reach the output.
    fn summed_and_kept(&self, operand: &[char]) -> (Vec<char>, Vec<char>) {
        operand.iter().partition(|letter| !self.output.contains(letter))
    }

    /// The axes of the kernel that are summed over.
    pub(crate) fn summed_axes(&self) -> Result<Vec<usize>> {
        let is_distinct = |letters: &[char]| positions(letters, letters).into_iter().eq(0..letters.len());
        ensure!(
            [&self.input, &self.kernel, &self.output].into_iter().all(|letters| is_distinct(letters)),
            "an equation that has a letter twice in one operand cannot be quantised"
        );
        Ok(positions(&self.summed_and_kept(&self.kernel).0, &self.kernel))
    }

    /// Keras lines the scales of int8 up with the output.
    pub(crate) fn geometry(&self, kernel_shape: &[usize]) -> Result<Geometry> {
        let (summed, kept) = (self.summed_axes()?, positions(&self.output, &self.kernel));
        let size =
            |letter: &char| self.kernel.iter().position(|own| own == letter).map_or(1, |axis| kernel_shape[axis]);
        Ok(Geometry::Kernel { summed, kept, scale_shape: self.output.iter().map(size).collect() })
    }

    /// The equation's result for `x` and `kernel`, as float32.
    pub(crate) fn contract(&self, x: &Tensor, kernel: &QuantizedWeight) -> Result<Tensor> {
        let (terms, columns) = self.summed_and_kept(&self.kernel);
        let (input_terms, rows) = self.summed_and_kept(&self.input);
        let shares_terms = terms.len() == input_terms.len() && terms.iter().all(|term| input_terms.contains(term));
        let is_product = shares_terms && !terms.is_empty() && !columns.iter().any(|column| rows.contains(column));
        let lies_as_matrix = match kernel.config().mode {
            Mode::Int8 => {
                let has_scales_in_order = positions(&columns, &self.output).is_sorted();
                has_scales_in_order && (self.kernel.starts_with(&terms) || self.kernel.ends_with(&terms))
            }
            Mode::Int4 { .. } => self.kernel.starts_with(&terms),
        };
        if !(is_product && lies_as_matrix) {
            let x = kernel.rounded_input(&tf::cast(x, DType::Float32)?, &positions(&input_terms, &self.input))?;
            return einsum(&self.input, &self.kernel, &self.output, [x, kernel.dequantized()?]);
        }
        let sizes = |letters| Vec::from_iter(positions(letters, &self.kernel).iter().map(|&axis| kernel.shape()[axis]));
        let (term_sizes, column_sizes) = (sizes(&terms), sizes(&columns));
        let x = arranged(x.clone(), &self.input, &[&rows[..], &terms].concat())?;
        let wanted: TensorShape = rows.iter().map(|_| None).chain(term_sizes.iter().copied().map(Some)).collect();
        ensure!(x.shape().is_compatible_with(&wanted), "the input's summed axes must have the sizes {term_sizes:?}");
        let product = kernel.multiply(&reshaped_after(x, rows.len(), &[term_sizes.iter().product()])?)?;
        arranged(reshaped_after(product, rows.len(), &column_sizes)?, &[rows, columns].concat(), &self.output)
    }

    /// The equation's result for `x` and the kernel `a · b`, which is never formed.
    pub(crate) fn contract_factors(&self, x: &Tensor, [a, b]: [Tensor; 2]) -> Result<Tensor> {
        let all = text(&[&self.input[..], &self.kernel, &self.output].concat());
        let (Some(rank), Some((&last, others))) = (unused_letters(&all).next(), self.kernel.split_last()) else {
            bail!("LoRA needs a kernel with an axis, and a letter that the equation does not use");
        };
        let (of_a, of_b) = ([others, &[rank]].concat(), vec![rank, last]);
        // The factor with the axes that are summed over comes first, so that what lies between the two is small.
        let [(first, of_first), (second, of_second)] =
            if self.output.contains(&last) { [(a, of_a), (b, of_b)] } else { [(b, of_b), (a, of_a)] };
        let mut between = Vec::new();
        for letter in self.input.iter().chain(&of_first) {
            if (self.output.contains(letter) || of_second.contains(letter)) && !between.contains(letter) {
                between.push(*letter);
            }
        }
        let narrow = einsum(&self.input, &of_first, &between, [x.clone(), first])?;
        einsum(&between, &of_second, &self.output, [narrow, second])
    }
}

fn unused_letters(used: &str) -> impl Iterator<Item = char> {
    ('a'..='z').chain('A'..='Z').filter(move |letter| !used.contains(*letter))
}

fn einsum(left: &[char], right: &[char], output: &[char], operands: [Tensor; 2]) -> Result<Tensor> {
    tf::einsum(&format!("{},{}->{}", text(left), text(right), text(output)), operands)
}
