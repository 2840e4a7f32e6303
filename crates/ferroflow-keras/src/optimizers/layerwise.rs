//! The rules whose step depends on a weight as a whole: on its norm, its rows or its singular values.

use regex::RegexSet;

use super::catalog::rule;
use super::elementwise::{average, filled, moments, set, squared};
use super::state::Start;
use super::{Slot, Update, UpdateRule};
use crate::engine::path_of;
use crate::prelude::*;

/// Each round adds ops to the traced step, and a handful converge.
const MAX_NEWTON_SCHULZ_ROUNDS: usize = 100;

fn norm(x: impl IntoTensor) -> Result<Tensor> {
    tf::sqrt(tf::reduce_sum(tf::square(x), ()))
}

/// Zeros in the shape of a matrix's means along one of its last two axes.
fn factor(weight: &Variable, axis_from_end: usize) -> Result<Start> {
    let mut sizes = weight.shape().dims()?.to_vec();
    if sizes.len() < 2 {
        return Ok(Start::Placeholder);
    }
    sizes.remove(sizes.len() - axis_from_end);
    tf::zeros(sizes, weight.dtype()).map(Start::Value)
}

impl UpdateRule for rule::Adafactor {
    configured!();

    fn slots(&self) -> Vec<Slot> {
        let rows = Slot::new("rows").starting(|weight| factor(weight, 1));
        let columns = Slot::new("columns").starting(|weight| factor(weight, 2));
        vec![rows, columns.paired(), Slot::new("velocity").paired()]
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, step, slots }: &Update) -> Result<()> {
        let plain_square = squared(gradient)?;
        let square = (&plain_square + self.epsilon_1).eval()?;
        let fresh_share = tf::pow(step, self.beta_2_decay)?;
        let follow = |slot: &Variable, value: Tensor| set(slot, slot * (1.0 - &fresh_share) + value * &fresh_share);
        let velocity = match &slots[..] {
            [rows, columns, velocity] => {
                let rows = follow(rows, tf::reduce_mean(&square, -1)?)?;
                let columns = follow(columns, tf::reduce_mean(&square, -2)?)?;
                let relative_rows = &rows / tf::reduce_mean(&rows, tf::Reduce::from(-1).keepdims(true));
                set(velocity, tf::expand_dims(relative_rows, -1)? * tf::expand_dims(columns, -2))?
            }
            _ => follow(&slots[0], square)?,
        };
        let direction = gradient.to_tensor()? / tf::sqrt(&velocity);
        let excess = tf::maximum(tf::sqrt(tf::reduce_mean(plain_square / velocity, ()))? / self.clip_threshold, 1)?;
        let size = tf::maximum(tf::sqrt(tf::reduce_mean(tf::square(variable), ())), self.epsilon_2)?;
        let rate = tf::minimum(learning_rate, math::rsqrt(step))?;
        variable.assign_sub(direction * (size * rate / excess))
    }
}

impl UpdateRule for rule::Lamb {
    configured!();

    fn slots(&self) -> Vec<Slot> {
        moments()
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, step, slots }: &Update) -> Result<()> {
        let momentum = average(&slots[0], gradient.to_tensor()?, self.beta_1)? / filled(self.beta_1, step);
        let velocity = average(&slots[1], squared(gradient)?, self.beta_2)? / filled(self.beta_2, step);
        let direction = (momentum / (tf::sqrt(velocity)? + self.epsilon)).eval()?;
        let (size, length) = (norm(variable)?, norm(&direction)?);
        let trust = tf::where_(size.greater(0)? & length.greater(0), &size / &length, 1)?;
        variable.assign_sub(direction * (trust * learning_rate))
    }
}

/// Whether Muon leaves a weight to AdamW.
fn is_left_to_adam(weight: &Variable, exclude_embeddings: bool, exclude_layers: &[String]) -> Result<bool> {
    let path = path_of(weight);
    let excluded = RegexSet::new(exclude_layers).map_err(|cause| error!(InvalidArgument, "exclude_layers: {cause}"))?;
    let is_embedding = path.to_lowercase().contains("embedding");
    Ok(weight.shape().rank() != Some(2) || exclude_embeddings && is_embedding || excluded.is_match(path))
}

impl rule::Muon {
    /// The matrix with all its singular values near 1.
    fn orthogonalized(&self, matrix: Tensor) -> Result<Tensor> {
        ensure!(self.ns_steps <= MAX_NEWTON_SCHULZ_ROUNDS, "ns_steps can be at most {MAX_NEWTON_SCHULZ_ROUNDS}");
        // The products are smallest for a matrix that is wider than tall.
        let is_tall = matrix.shape().dim(0)? > matrix.shape().dim(1)?;
        let turned = |x: Tensor| if is_tall { tf::transpose(x, ()) } else { Ok(x) };
        let mut x = turned((&matrix / (norm(&matrix)? + 1e-7)).eval()?)?;
        for _ in 0..self.ns_steps {
            let gram = x.matmul(tf::transpose(&x, ()))?;
            let polynomial = (&gram * self.muon_b + gram.matmul(&gram)? * self.muon_c).eval()?;
            x = (&x * self.muon_a + polynomial.matmul(&x)).eval()?;
        }
        turned(x)
    }

    fn adam_step(&self, Update { gradient, variable, learning_rate, step, slots }: &Update) -> Result<()> {
        let correction = tf::sqrt(filled(self.adam_beta_2, step))? / filled(self.adam_beta_1, step);
        let rate = (correction * learning_rate * self.adam_lr_ratio).eval()?;
        let momentum = average(&slots[0], gradient.to_tensor()?, self.adam_beta_1)?;
        let velocity = average(&slots[1], squared(gradient)?, self.adam_beta_2)?;
        variable.assign_sub(momentum * rate / (tf::sqrt(velocity)? + self.epsilon))
    }
}

impl UpdateRule for rule::Muon {
    configured!();

    fn default_weight_decay(&self) -> Option<f64> {
        Some(0.004)
    }

    fn weight_decay_of(&self, weight: &Variable, setting: Option<f64>) -> Result<Option<f64>> {
        let is_adams = is_left_to_adam(weight, self.exclude_embeddings, &self.exclude_layers)?;
        Ok(if is_adams { self.adam_weight_decay } else { setting })
    }

    fn slots(&self) -> Vec<Slot> {
        let (exclude_embeddings, exclude_layers) = (self.exclude_embeddings, self.exclude_layers.clone());
        let for_adam = move |weight: &Variable| match is_left_to_adam(weight, exclude_embeddings, &exclude_layers)? {
            true => tf::zeros_like(weight).map(Start::Value),
            false => Ok(Start::Absent),
        };
        vec![Slot::new("momentum"), Slot::new("velocity").starting(for_adam).paired()]
    }

    fn update_step(&self, update: &Update) -> Result<()> {
        let Update { gradient, variable, learning_rate, slots, .. } = update;
        let [momentum] = &slots[..] else { return self.adam_step(update) };
        let gradient = gradient.to_tensor()?;
        let momentum = set(momentum, momentum * self.momentum + &gradient)?;
        let direction = if self.nesterov { (gradient + momentum * self.momentum).eval()? } else { momentum };
        let longer_side = variable.shape().dim(0)?.max(variable.shape().dim(1)?);
        let scale = self.rms_rate.map_or(1.0, |rate| rate * (longer_side as f64).sqrt());
        variable.assign_sub(self.orthogonalized(direction)? * (learning_rate * scale))
    }
}
