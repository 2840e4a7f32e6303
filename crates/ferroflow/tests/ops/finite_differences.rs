//! Comparing a function's gradients with its slopes along random directions.

use std::rc::Rc;

use ferroflow::{self as tf, DType, Result, Tensor, Variable, math};

type Function = dyn Fn(&[Variable]) -> Result<Vec<Tensor>>;

/// A function and a point at which to differentiate it. It gets variables, so that ops on those can be checked too.
#[derive(Clone)]
pub struct Sample {
    pub function: Rc<Function>,
    pub point: Vec<Tensor>,
}

pub fn is_continuous(tensor: &Tensor) -> bool {
    tensor.dtype().is_floating() || tensor.dtype().is_complex()
}

/// Standard normal values in the shape and dtype of `model`.
pub fn noise_like(model: &Tensor) -> Result<Tensor> {
    let part = || tf::random::normal(model.shape(), DType::Float64);
    tf::cast(if model.dtype().is_complex() { math::complex(part(), part()) } else { part() }, model.dtype())
}

/// The inner product of two tensors, with complex numbers as pairs of real ones.
fn dot(a: impl tf::IntoTensor, b: &Tensor) -> Result<f64> {
    let wide = if b.dtype().is_complex() { DType::Complex128 } else { DType::Float64 };
    tf::reduce_sum(math::real(tf::cast(a, wide)? * math::conj(tf::cast(b, wide))), ())?.item()
}

pub fn variables(point: &[Tensor]) -> Result<Vec<Variable>> {
    point.iter().map(Variable::new).collect()
}

impl Sample {
    fn at(&self, point: &[Tensor]) -> Result<Vec<Tensor>> {
        (self.function)(&variables(point)?)
    }

    /// The function from this one's inputs and its outputs' gradients to its inputs' gradients.
    pub fn backward(&self) -> Result<Self> {
        let (forward, count) = (self.function.clone(), self.point.len());
        let weights = self.at(&self.point)?.iter().map(noise_like).collect::<Result<Vec<_>>>()?;
        let function = move |variables: &[Variable]| {
            let (inputs, weights) = variables.split_at(count);
            let tape = tf::GradientTape::new();
            let options = tf::GradientOptions::from(tf::UnconnectedGradients::Zero).output_gradients(weights.to_vec());
            tape.gradient_with(forward(inputs)?, inputs, options)?.iter().map(tf::Gradient::to_tensor).collect()
        };
        Ok(Self { function: Rc::new(function), point: [self.point.clone(), weights].concat() })
    }

    /// Checks the gradient of each input. It is `false` where the function is not smooth and finite enough to tell.
    pub fn check(&self) -> Result<bool> {
        let backward = self.backward()?;
        let (weights, gradients) = (&backward.point[self.point.len()..], backward.at(&backward.point)?);
        let is_precise = backward.point.iter().all(|tensor| tensor.dtype().real_dtype() == DType::Float64);
        let (step, tolerance) = if is_precise { (1e-6, 1e-5) } else { (1e-3, 1e-2) };
        for (input, gradient) in gradients.iter().enumerate() {
            let direction = noise_like(gradient)?;
            let height = |distance: f64| {
                let mut point = self.point.clone();
                point[input] = (&point[input] + &direction * distance).eval()?;
                self.at(&point)?.iter().zip(weights).map(|(output, weight)| dot(output, weight)).sum::<Result<f64>>()
            };
            let [before, here, after] = [height(-step)?, height(0.0)?, height(step)?];
            let (measured, claimed) = ((after - before) / (2.0 * step), dot(gradient, &direction)?);
            let allowed = tolerance * (1.0 + measured.abs());
            let bend = (after - 2.0 * here + before).abs() / step;
            if !(bend <= allowed && here.abs() < 1e3) {
                return Ok(false);
            }
            tf::ensure!(
                (claimed - measured).abs() <= allowed,
                "the gradient of float input {input} gives the slope {claimed}, but it is {measured}"
            );
        }
        Ok(true)
    }
}
