//! The built-in optimizers. Each is plain ops, which a traced step fuses into one pass over a weight.

use super::{Optimizer, Slot, Update, UpdateRule};
use crate::config::family;
use crate::dialect::{Dialect, Quirk};
use crate::prelude::*;

/// Declares a rule's options, and the optimizer that is its builder.
macro_rules! optimizers {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($(#[$option_doc:meta])* $option:ident: $type:ty = $default:expr,)* } $(.$setting:ident($value:expr))?;
    )*) => {
        /// The types of the rules, which users meet only through the optimizers' names.
        // The names are Keras's.
        #[allow(clippy::upper_case_acronyms)]
        mod rule {
            use crate::prelude::*;

            $(configurable!($(#[$doc])* $name { new() options { $($(#[$option_doc])* $option: $type = $default,)* } state { dialect: crate::dialect::Dialect, } });)*
        }

        $(
            $(#[$doc])*
            pub type $name = Optimizer<rule::$name>;

            impl $name {
                /// Makes one with Keras's defaults.
                pub fn new() -> Self {
                    Self::from_rule(rule::$name::new())$(.$setting($value))?
                }

                $(
                    $(#[$option_doc])*
                    pub fn $option(mut self, $option: $type) -> Self {
                        *self.rule = self.rule.$option($option);
                        self
                    }
                )*
            }

            impl Default for $name {
                fn default() -> Self {
                    Self::new()
                }
            }
        )*

        const _: () = {
            use rule::{$($name),*};
            family!(UpdateRule "optimizer" in "keras.optimizers": $($name),*;);
        };
    };
}

optimizers! {
    /// Gradient descent, perhaps with momentum. Its learning rate is 0.01 by default.
    SGD {
        /// The share of the last step that is kept; 0 by default.
        momentum: f64 = 0.0,
        /// Looks ahead along the momentum.
        nesterov: bool = false,
    };
    /// Divides each gradient by the root of a moving average of its square.
    RMSprop {
        /// The share of the average that each step keeps; 0.9 by default.
        rho: f64 = 0.9,
        /// The share of the last step that is kept; 0 by default.
        momentum: f64 = 0.0,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
        /// Divides by the gradient's spread instead.
        centered: bool = false,
    };
    /// Follows moving averages of each gradient and its square.
    Adam {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the square; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
        /// Divides by the greatest average square so far.
        amsgrad: bool = false,
    };
    /// [`Adam`] with a weight decay of 0.004 by default.
    AdamW {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the square; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
        /// Divides by the greatest average square so far.
        amsgrad: bool = false,
    }.weight_decay(0.004);
    /// Divides each gradient by the root of the sum of its squares so far.
    Adagrad {
        /// Where that sum starts; 0.1 by default.
        initial_accumulator_value: f64 = 0.1,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// Scales each gradient by the ratio of recent steps to recent gradients.
    Adadelta {
        /// The share of the averages that each step keeps; 0.95 by default.
        rho: f64 = 0.95,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// [`Adam`] with a decaying maximum in place of the average square.
    Adamax {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the maximum; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// [`Adam`] with Nesterov's momentum.
    Nadam {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the square; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// Steps by the sign of a moving average of the gradient.
    Lion {
        /// The share of the average in the sign; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The share of the average that each step keeps; 0.99 by default.
        beta_2: f64 = 0.99,
    };
}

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
fn set(slot: &Variable, value: impl IntoTensor) -> Result<Tensor> {
    let value = value.into_tensor()?;
    slot.assign(&value)?;
    Ok(value)
}

/// Moves an average towards `value`, keeping a share of it, and returns it.
fn average(slot: &Variable, value: impl IntoTensor, kept: f64) -> Result<Tensor> {
    let old = slot.read_value()?;
    set(slot, &old + (value.into_tensor()? - &old) * (1.0 - kept))
}

/// `1 - base^step`, which corrects an average for having started at zero.
fn filled(base: f64, step: &Tensor) -> Result<Tensor> {
    tf::subtract(1, tf::pow(base, step))
}

/// As in Keras, the rows of a sparse gradient are squared before those that repeat are added up.
fn squared(gradient: &tf::Gradient) -> Result<Tensor> {
    gradient.clone().map(tf::square)?.to_tensor()
}

fn moments() -> Vec<Slot> {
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
    ($($name:ident),*) => {$(
        impl UpdateRule for rule::$name {
            configured!();

            fn slots(&self) -> Vec<Slot> {
                moments().into_iter().chain(self.amsgrad.then(|| Slot::new("velocity_hat"))).collect()
            }

            fn update_step(&self, Update { gradient, variable, learning_rate, step, slots }: &Update) -> Result<()> {
                let rate = (learning_rate * tf::sqrt(filled(self.beta_2, step)) / filled(self.beta_1, step)).eval()?;
                if let Some(rows) = gradient.as_indexed_slices().filter(|_| is_wide_table(variable) && !self.amsgrad) {
                    let call = op("FusedSparseAdam").inputs([variable, &slots[0], &slots[1]].map(Variable::handle));
                    let call = call.inputs([rows.indices(), rows.values(), &rate]).attr("epsilon", self.epsilon);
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

adams!(Adam, AdamW);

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
        moments().into_iter().chain([Slot::new("u_product").initial_value(1.0).shared()]).collect()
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
