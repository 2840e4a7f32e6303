//! The rules that update each element by itself. Most are plain ops, which a traced step fuses into one pass over a weight.

use super::catalog::rule;
use super::state::Start;
use super::{Slot, Update, UpdateRule};
use crate::dialect::{Dialect, Quirk};
use crate::prelude::*;

/// The methods of a rule that depends on its dialect, with whether it had a sparse kernel.
macro_rules! follows_dialect {
    (|$rule:pat_param| $had_sparse_kernel:expr) => {
        fn set_dialect(&mut self, dialect: Dialect) {
            self.dialect = dialect;
        }

        fn had_sparse_kernel(&self) -> bool {
            let $rule = self;
            $had_sparse_kernel
        }
    };
}

/// `sqrt(squares + epsilon)`, or else `sqrt(squares) + epsilon`.
fn root(squares: Tensor, epsilon: f64, is_epsilon_outside: bool) -> Result<Tensor> {
    if is_epsilon_outside { tf::add(tf::sqrt(squares), epsilon) } else { tf::sqrt(squares + epsilon) }
}

/// Assigns `value` and returns it.
pub(super) fn set(slot: &Variable, value: impl IntoTensor) -> Result<Tensor> {
    let value = value.into_tensor()?;
    slot.assign(&value)?;
    Ok(value)
}

/// Moves an average towards `value`, keeping a share of it, and returns it.
pub(super) fn average(slot: &Variable, value: impl IntoTensor, kept: f64) -> Result<Tensor> {
    let old = slot.read_value()?;
    set(slot, &old + (value.into_tensor()? - &old) * (1.0 - kept))
}

/// `1 - base^step`, which corrects an average for having started at zero.
pub(super) fn filled(base: f64, step: &Tensor) -> Result<Tensor> {
    tf::subtract(1, tf::pow(base, step))
}

/// As in Keras, the rows of a sparse gradient are squared before those that repeat are added up.
pub(super) fn squared(gradient: &tf::Gradient) -> Result<Tensor> {
    gradient.clone().map(tf::square)?.to_tensor()
}

pub(super) fn moments() -> Vec<Slot> {
    vec![Slot::new("momentum"), Slot::new("velocity").paired()]
}

impl UpdateRule for rule::SGD {
    configured!();
    follows_dialect!(|_| true);

    fn default_learning_rate(&self) -> f64 {
        0.01
    }

    fn slots(&self) -> Vec<Slot> {
        (self.momentum != 0.0).then(|| Slot::new("momentum")).into_iter().collect()
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, slots, .. }: &Update) -> Result<()> {
        let Some(momentum) = slots.first() else {
            return match gradient.as_indexed_slices() {
                Some(rows) => variable.scatter_sub(rows.indices(), rows.values() * learning_rate),
                None => variable.assign_sub(gradient * learning_rate),
            };
        };
        let descent = (gradient * learning_rate).eval()?;
        let velocity = set(momentum, momentum * self.momentum - &descent)?;
        variable.assign_add(if self.nesterov { (velocity * self.momentum - descent).eval()? } else { velocity })
    }
}

impl UpdateRule for rule::RMSprop {
    configured!();
    follows_dialect!(|rule| rule.momentum > 0.0);

    fn slots(&self) -> Vec<Slot> {
        let names = [("velocity", true), ("momentum", self.momentum > 0.0), ("average_gradient", self.centered)];
        names.into_iter().filter(|(_, is_used)| *is_used).map(|(name, _)| Slot::new(name)).collect()
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, slots, .. }: &Update) -> Result<()> {
        let (square, gradient) = (squared(gradient)?, gradient.to_tensor()?);
        let mut spread = average(&slots[0], square, self.rho)?;
        if self.centered {
            spread = (spread - tf::square(average(&slots[slots.len() - 1], &gradient, self.rho))).eval()?;
        }
        let is_epsilon_outside = self.momentum == 0.0 && self.dialect.has(Quirk::EpsilonOutsideRoot);
        let step = (gradient * learning_rate / root(spread, self.epsilon, is_epsilon_outside)).eval()?;
        variable.assign_sub(if self.momentum > 0.0 { set(&slots[1], &slots[1] * self.momentum + step)? } else { step })
    }
}

/// Whether a weight's rows fill vectors, so that updating them one by one is no slower than a pass over it all.
fn is_wide_table(weight: &Variable) -> bool {
    weight.dtype() == DType::Float32 && weight.shape().rank() == Some(2) && weight.shape().get(1) >= Some(16)
}

macro_rules! adams {
    ($($name:ident $weight_decay:expr),*) => {$(
        impl UpdateRule for rule::$name {
            configured!();

            fn default_weight_decay(&self) -> Option<f64> {
                $weight_decay
            }

            fn slots(&self) -> Vec<Slot> {
                moments().into_iter().chain(self.amsgrad.then(|| Slot::new("velocity_hat"))).collect()
            }

            fn update_step(&self, Update { gradient, variable, learning_rate, step, slots }: &Update) -> Result<()> {
                let rate = (learning_rate * tf::sqrt(filled(self.beta_2, step)) / filled(self.beta_1, step)).eval()?;
                if !self.amsgrad && let Some(call) = fused_adam(gradient, variable, slots) {
                    let call = call.input(&rate).attr("epsilon", self.epsilon);
                    let call = call.attr("momentum_rate", 1.0 - self.beta_1).attr("velocity_rate", 1.0 - self.beta_2);
                    return call.outputs().map(drop);
                }
                let (square, gradient) = (squared(gradient)?, gradient.to_tensor()?);
                let momentum = average(&slots[0], &gradient, self.beta_1)?;
                let mut velocity = average(&slots[1], square, self.beta_2)?;
                if let Some(greatest) = slots.get(2) {
                    velocity = set(greatest, tf::maximum(greatest, velocity))?;
                }
                variable.assign_sub(momentum * rate / (tf::sqrt(velocity)? + self.epsilon))
            }
        }
    )*};
}

adams!(Adam None, AdamW Some(0.004));

/// The op that makes Adam's whole update of this variable, if there is one, with its inputs up to the rate.
fn fused_adam(gradient: &tf::Gradient, variable: &Variable, slots: &[Variable]) -> Option<tf::raw_ops::OpBuilder> {
    let handles = [variable, &slots[0], &slots[1]].map(Variable::handle);
    if let Some(rows) = gradient.as_indexed_slices() {
        return is_wide_table(variable)
            .then(|| op("FusedSparseAdam").inputs(handles).inputs([rows.indices(), rows.values()]));
    }
    let whole = gradient.to_tensor().ok()?;
    let fits = variable.dtype() == DType::Float32 && whole.shape().is_compatible_with(variable.shape());
    fits.then(|| op("FusedAdam").inputs(handles).input(whole))
}

impl UpdateRule for rule::Adagrad {
    configured!();
    follows_dialect!(|_| false);

    fn slots(&self) -> Vec<Slot> {
        vec![Slot::new("accumulator").initial_value(self.initial_accumulator_value)]
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, slots, .. }: &Update) -> Result<()> {
        let step = |gradient: &Tensor, squares| {
            gradient * learning_rate / root(squares, self.epsilon, self.dialect.has(Quirk::EpsilonOutsideRoot))
        };
        let Some(rows) = gradient.as_indexed_slices() else {
            let squares = set(&slots[0], &slots[0] + squared(gradient)?)?;
            return variable.assign_sub(step(&gradient.to_tensor()?, squares));
        };
        // Nothing decays, so the other rows stay as they are.
        slots[0].scatter_add(rows.indices(), tf::square(rows.values()))?;
        variable.scatter_sub(rows.indices(), step(rows.values(), slots[0].sparse_read(rows.indices())?))
    }
}

impl UpdateRule for rule::Adadelta {
    configured!();
    follows_dialect!(|_| true);

    fn slots(&self) -> Vec<Slot> {
        vec![Slot::new("accumulated_grad"), Slot::new("accumulated_delta_var").paired()]
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, slots, .. }: &Update) -> Result<()> {
        let (square, gradient) = (squared(gradient)?, gradient.to_tensor()?);
        let squares = average(&slots[0], square, self.rho)?;
        let step = (gradient * tf::sqrt(&slots[1] + self.epsilon) / tf::sqrt(squares + self.epsilon)).eval()?;
        average(&slots[1], tf::square(&step), self.rho)?;
        variable.assign_sub(step * learning_rate)
    }
}

impl UpdateRule for rule::Adamax {
    configured!();
    follows_dialect!(|_| true);

    fn slots(&self) -> Vec<Slot> {
        vec![Slot::new("momentum"), Slot::new("norm").paired()]
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, step, slots }: &Update) -> Result<()> {
        let size = gradient.clone().map(tf::abs)?.to_tensor()?;
        let (gradient, rate) = (gradient.to_tensor()?, (learning_rate / filled(self.beta_1, step)).eval()?);
        let momentum = average(&slots[0], &gradient, self.beta_1)?;
        let norm = set(&slots[1], tf::maximum(&slots[1] * self.beta_2, size))?;
        variable.assign_sub(momentum * rate / (norm + self.epsilon))
    }
}

impl rule::Nadam {
    /// The momentum of a step, which warms up towards `beta_1`.
    fn momentum_at(&self, step: impl IntoTensor) -> Result<Tensor> {
        let decay = 0.96f64.powf(if self.dialect.has(Quirk::SlowNadamWarmUp) { 0.004 } else { 1.0 });
        (self.beta_1 * (1.0 - 0.5 * tf::pow(decay, step)?)).eval()
    }
}

impl UpdateRule for rule::Nadam {
    configured!();
    follows_dialect!(|_| false);

    fn slots(&self) -> Vec<Slot> {
        moments().into_iter().chain([Slot::new("u_product").initial_value(1.0).derived()]).collect()
    }

    fn begin_step(&self, step: &Tensor, shared: &[Variable]) -> Result<()> {
        shared[0].assign(&shared[0] * self.momentum_at(step))
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, step, slots }: &Update) -> Result<()> {
        let square = squared(gradient)?;
        let (gradient, product) = (gradient.to_tensor()?, tf::cast(&slots[2], variable.dtype())?);
        let (now, next) = (self.momentum_at(step)?, self.momentum_at(step + 1)?);
        let momentum = average(&slots[0], &gradient, self.beta_1)?;
        let velocity = average(&slots[1], square, self.beta_2)?;
        let ahead = momentum * (&next / (1.0 - &product * &next)) + gradient * ((1.0 - now) / (1.0 - &product));
        variable.assign_sub(ahead * learning_rate / (tf::sqrt(velocity / filled(self.beta_2, step))? + self.epsilon))
    }
}

impl UpdateRule for rule::Lion {
    configured!();

    fn slots(&self) -> Vec<Slot> {
        vec![Slot::new("momentum")]
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, slots, .. }: &Update) -> Result<()> {
        let gradient = gradient.to_tensor()?;
        variable.assign_sub(learning_rate * tf::sign(&slots[0] * self.beta_1 + &gradient * (1.0 - self.beta_1)))?;
        average(&slots[0], gradient, self.beta_2).map(drop)
    }
}

impl UpdateRule for rule::Ftrl {
    configured!();
    follows_dialect!(|_| true);

    fn slots(&self) -> Vec<Slot> {
        vec![Slot::new("accumulator").initial_value(self.initial_accumulator_value), Slot::new("linear").paired()]
    }

    fn begin_step(&self, _: &Tensor, _: &[Variable]) -> Result<()> {
        let strengths = [
            self.l1_regularization_strength,
            self.l2_regularization_strength,
            self.l2_shrinkage_regularization_strength,
        ];
        ensure!(strengths.iter().all(|&strength| strength >= 0.0), "Ftrl's strengths cannot be negative");
        ensure!(self.initial_accumulator_value >= 0.0, "initial_accumulator_value cannot be negative");
        ensure!(self.learning_rate_power <= 0.0, "learning_rate_power cannot be positive");
        Ok(())
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, slots, .. }: &Update) -> Result<()> {
        let stiffness = |squares: Tensor| tf::divide(tf::pow(squares, -self.learning_rate_power), learning_rate);
        let before = stiffness(slots[0].read_value()?)?;
        let after = stiffness(set(&slots[0], &slots[0] + squared(gradient)?)?)?;
        let pull = gradient.to_tensor()? + variable * (2.0 * self.l2_shrinkage_regularization_strength);
        let linear = set(&slots[1], &slots[1] + (pull - (&after - before) * variable))?;
        let quadratic = after + (self.beta / learning_rate + 2.0 * self.l2_regularization_strength);
        let l1 = self.l1_regularization_strength;
        variable.assign((tf::clip_by_value(&linear, -l1, l1)? - &linear) / quadratic)
    }
}

impl UpdateRule for rule::ScheduleFreeAdamW {
    configured!();

    fn default_learning_rate(&self) -> f64 {
        0.0025
    }

    fn slots(&self) -> Vec<Slot> {
        let from_weight = |weight: &Variable| weight.read_value().map(Start::Value);
        vec![Slot::new("momentum").starting(from_weight), Slot::new("velocity").paired()]
    }

    fn update_step(&self, Update { gradient, variable, learning_rate, step, slots }: &Update) -> Result<()> {
        let rate = (learning_rate * tf::minimum(step / self.warmup_steps.max(1), 1)).eval()?;
        let velocity = average(&slots[1], squared(gradient)?, self.beta_2)?;
        let spread = tf::sqrt(velocity / filled(self.beta_2, step))? + self.epsilon;
        let fast = set(&slots[0], &slots[0] - gradient.to_tensor()? * rate / spread)?;
        // The weight lies between the fast sequence and its mean. Keras on TensorFlow recovers that mean with the fast
        // value after the step, and so it is here.
        let fast_part = (&fast * (1.0 - self.beta_1)).eval()?;
        let mean = ((variable - &fast_part) / self.beta_1).eval()?;
        variable.assign(fast_part + (&mean + (fast - &mean) / step) * self.beta_1)
    }
}
