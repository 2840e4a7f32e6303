//! How far a converted model's outputs are from the original's.

use std::fmt;

use crate::prelude::*;
use crate::{SignatureRunner, TensorDetails};

/// How far one output of a converted model moved, over all the samples.
#[derive(Clone, Debug, Default)]
pub struct Drift {
    signature: String,
    output: String,
    largest: f64,
    squared_error: f64,
    squared_size: f64,
    rows: usize,
    agreeing_rows: usize,
}

impl Drift {
    pub(super) fn new(signature: &str, output: &str) -> Self {
        Self { signature: signature.to_owned(), output: output.to_owned(), ..Self::default() }
    }

    /// The key of the output's signature.
    pub fn signature(&self) -> &str {
        &self.signature
    }

    /// The output's name.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// The greatest difference of any element. It is infinite if the shapes differed, or only one side was finite.
    pub fn max_error(&self) -> f64 {
        self.largest
    }

    /// The root mean square of the differences, as a part of that of the original values.
    pub fn relative_error(&self) -> f64 {
        if self.squared_error == 0. { 0. } else { (self.squared_error / self.squared_size).sqrt() }
    }

    /// The part of the rows whose greatest element stayed in its place: for a classifier, of the predictions that are
    /// the same. `None` unless the output is a batch of float vectors.
    pub fn top_agreement(&self) -> Option<f64> {
        (self.rows > 0).then(|| self.agreeing_rows as f64 / self.rows as f64)
    }

    pub(super) fn add(&mut self, original: &Tensor, converted: &Tensor) -> Result<()> {
        if original.shape() != converted.shape() {
            (self.largest, self.squared_error) = (f64::INFINITY, f64::INFINITY);
            return Ok(());
        }
        let (before, after) = (numbers(original)?, numbers(converted)?);
        for (&before, &after) in before.iter().zip(&after) {
            let is_same = before == after || (before.is_nan() && after.is_nan());
            let error = if is_same { 0. } else { (after - before).abs().min(f64::INFINITY) };
            self.largest = self.largest.max(error);
            self.squared_error += error * error;
            self.squared_size += if before.is_finite() { before * before } else { 0. };
        }
        if let &[_, .., width @ (2..)] = original.dims()
            && original.dtype().is_floating()
        {
            for (before, after) in before.chunks(width).zip(after.chunks(width)) {
                self.rows += 1;
                self.agreeing_rows += usize::from(top(before) == top(after));
            }
        }
        Ok(())
    }
}

/// Whether an output has numbers to compare.
pub(super) fn is_measurable(dtype: DType) -> bool {
    dtype.is_floating() || dtype.is_integer() || dtype == DType::Bool
}

fn numbers(tensor: &Tensor) -> Result<Vec<f64>> {
    tf::cast(tensor, DType::Float64)?.to_vec()
}

/// The position of the first of a row's greatest elements.
fn top(row: &[f64]) -> usize {
    (0..row.len()).fold(0, |best, index| if row[index] > row[best] { index } else { best })
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let percent = 100. * self.relative_error();
        write!(f, "{} moved by {percent:.2}% in the mean, and by at most {:.2e}", self.output, self.largest)?;
        self.top_agreement().map_or(Ok(()), |part| write!(f, "; {:.1}% of its rows keep their top class", 100. * part))
    }
}

/// A signature's outputs for a list of inputs, both as real numbers even where the file takes or gives integers for
/// them.
pub(super) fn call_with_reals(runner: &SignatureRunner, arguments: &Tensors) -> Result<Tensors> {
    let stored = |((name, details), real): (&(String, TensorDetails), &Tensor)| match details.quantization() {
        Some((scale, zero)) => {
            (name.clone(), tf::saturate_cast(tf::add(tf::round(real / scale), zero as f32), details.dtype()))
        }
        None => (name.clone(), Ok(real.clone())),
    };
    let results = runner.call(Tensors::named(runner.get_input_details().iter().zip(arguments).map(stored)))?;
    let real = |(name, details): &(String, TensorDetails)| {
        let stored = results.field(name).into_tensor()?;
        match details.quantization() {
            Some((scale, zero)) => ((tf::cast(stored, DType::Float32)? - zero as f32) * scale).eval(),
            None => Ok(stored),
        }
    };
    runner.get_output_details().iter().map(real).collect()
}
