//! The formula of each optimizer's op.

use math::{rsqrt, sign, sqrt, square};

use super::step;
use crate::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    const NESTEROV: &str = "use_nesterov: bool = false";
    const SLOTS: &str = "update_slots: bool = true";
    const BY_RATE: &str = "multiply_linear_by_lr: bool = false";
    vec![
        step("ResourceApplyGradientDescent", "(var: resource, alpha: T, delta: T)", gradient_descent),
        step(
            "ResourceApplyProximalGradientDescent",
            "(var: resource, alpha: T, l1: T, l2: T, delta: T)",
            proximal_gradient_descent,
        ),
        step(
            "ResourceSparseApplyProximalGradientDescent",
            "(var: resource, alpha: T, l1: T, l2: T, grad: T, indices: Tindices)",
            proximal_gradient_descent,
        ),
        step("ResourceApplyMomentum", "(var: resource, accum: resource, lr: T, grad: T, momentum: T)", momentum)
            .attrs(NESTEROV),
        step(
            "ResourceSparseApplyMomentum",
            "(var: resource, accum: resource, lr: T, grad: T, indices: Tindices, momentum: T)",
            momentum,
        )
        .attrs(NESTEROV),
        step(
            "ResourceApplyKerasMomentum",
            "(var: resource, accum: resource, lr: T, grad: T, momentum: T)",
            keras_momentum,
        )
        .attrs(NESTEROV),
        step(
            "ResourceSparseApplyKerasMomentum",
            "(var: resource, accum: resource, lr: T, grad: T, indices: Tindices, momentum: T)",
            keras_momentum,
        )
        .attrs(NESTEROV),
        step(
            "ResourceApplyAdadelta",
            "(var: resource, accum: resource, accum_update: resource, lr: T, rho: T, epsilon: T, grad: T)",
            adadelta,
        ),
        step(
            "ResourceSparseApplyAdadelta",
            "(var: resource, accum: resource, accum_update: resource, lr: T, rho: T, epsilon: T, grad: T,
                indices: Tindices)",
            adadelta,
        ),
        step("ResourceApplyAdagrad", "(var: resource, accum: resource, lr: T, grad: T)", adagrad).attrs(SLOTS),
        step(
            "ResourceSparseApplyAdagrad",
            "(var: resource, accum: resource, lr: T, grad: T, indices: Tindices)",
            adagrad,
        )
        .attrs(SLOTS),
        step("ResourceApplyAdagradV2", "(var: resource, accum: resource, lr: T, epsilon: T, grad: T)", adagrad)
            .attrs(SLOTS),
        step(
            "ResourceSparseApplyAdagradV2",
            "(var: resource, accum: resource, lr: T, epsilon: T, grad: T, indices: Tindices)",
            adagrad,
        )
        .attrs(SLOTS),
        step(
            "ResourceApplyProximalAdagrad",
            "(var: resource, accum: resource, lr: T, l1: T, l2: T, grad: T)",
            proximal_adagrad,
        ),
        step(
            "ResourceSparseApplyProximalAdagrad",
            "(var: resource, accum: resource, lr: T, l1: T, l2: T, grad: T, indices: Tindices)",
            proximal_adagrad,
        ),
        step(
            "ResourceApplyAdagradDA",
            "(var: resource, gradient_accumulator: resource, gradient_squared_accumulator: resource, grad: T,
                lr: T, l1: T, l2: T, global_step: int64)",
            adagrad_dual_averaging,
        ),
        step(
            "ResourceSparseApplyAdagradDA",
            "(var: resource, gradient_accumulator: resource, gradient_squared_accumulator: resource, grad: T,
                indices: Tindices, lr: T, l1: T, l2: T, global_step: int64)",
            adagrad_dual_averaging,
        ),
        step(
            "ResourceApplyFtrl",
            "(var: resource, accum: resource, linear: resource, grad: T, lr: T, l1: T, l2: T, lr_power: T)",
            ftrl,
        )
        .attrs(BY_RATE),
        step(
            "ResourceSparseApplyFtrl",
            "(var: resource, accum: resource, linear: resource, grad: T, indices: Tindices, lr: T, l1: T, l2: T,
                lr_power: T)",
            ftrl,
        )
        .attrs(BY_RATE),
        step(
            "ResourceApplyFtrlV2",
            "(var: resource, accum: resource, linear: resource, grad: T, lr: T, l1: T, l2: T, l2_shrinkage: T,
                lr_power: T)",
            ftrl,
        )
        .attrs(BY_RATE),
        step(
            "ResourceSparseApplyFtrlV2",
            "(var: resource, accum: resource, linear: resource, grad: T, indices: Tindices, lr: T, l1: T, l2: T,
                l2_shrinkage: T, lr_power: T)",
            ftrl,
        )
        .attrs(BY_RATE),
        step(
            "ResourceApplyRMSProp",
            "(var: resource, ms: resource, mom: resource, lr: T, rho: T, momentum: T, epsilon: T, grad: T)",
            rmsprop,
        ),
        step(
            "ResourceSparseApplyRMSProp",
            "(var: resource, ms: resource, mom: resource, lr: T, rho: T, momentum: T, epsilon: T, grad: T,
                indices: Tindices)",
            rmsprop,
        ),
        step(
            "ResourceApplyCenteredRMSProp",
            "(var: resource, mg: resource, ms: resource, mom: resource, lr: T, rho: T, momentum: T, epsilon: T,
                grad: T)",
            centered_rmsprop,
        ),
        step(
            "ResourceSparseApplyCenteredRMSProp",
            "(var: resource, mg: resource, ms: resource, mom: resource, lr: T, rho: T, momentum: T, epsilon: T,
                grad: T, indices: Tindices)",
            centered_rmsprop,
        ),
        step(
            "ResourceApplyAdam",
            "(var: resource, m: resource, v: resource, beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T,
                epsilon: T, grad: T)",
            adam,
        )
        .attrs(NESTEROV),
        step(
            "ResourceApplyAdamWithAmsgrad",
            "(var: resource, m: resource, v: resource, vhat: resource, beta1_power: T, beta2_power: T, lr: T,
                beta1: T, beta2: T, epsilon: T, grad: T)",
            amsgrad,
        ),
        step(
            "ResourceApplyAdaMax",
            "(var: resource, m: resource, v: resource, beta1_power: T, lr: T, beta1: T, beta2: T, epsilon: T,
                grad: T)",
            adamax,
        ),
        step(
            "ResourceApplyAddSign",
            "(var: resource, m: resource, lr: T, alpha: T, sign_decay: T, beta: T, grad: T)",
            add_sign,
        ),
        step(
            "ResourceApplyPowerSign",
            "(var: resource, m: resource, lr: T, logbase: T, sign_decay: T, beta: T, grad: T)",
            power_sign,
        ),
    ]
}

/// The schema has fixed how many there are.
fn named<const N: usize>(tensors: &[Tensor]) -> [&Tensor; N] {
    std::array::from_fn(|index| &tensors[index])
}

/// Moves an average towards `new`, and keeps the share `decay` of it.
fn decayed(average: &Tensor, new: impl IntoTensor, decay: &Tensor) -> Result<Tensor> {
    (average + (new.into_tensor()? - average) * (1 - decay)).eval()
}

/// Moves values towards zero by `amount`, but not past it.
fn shrunk(values: &Tensor, amount: impl IntoTensor) -> Result<Tensor> {
    let amount = tf::maximum(amount, 0)?;
    (sign(values)? * tf::maximum(tf::abs(values)? - amount, 0)).eval()
}

/// A step of gradient descent, and then the proximal step of both penalties.
fn proximal(variable: &Tensor, gradient: &Tensor, rate: &Tensor, [l1, l2]: [&Tensor; 2]) -> Result<Tensor> {
    let moved = (variable - gradient * rate).eval()?;
    (shrunk(&moved, rate * l1)? / (1 + l2 * rate)).eval()
}

fn gradient_descent(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [rate, gradient] = named(inputs);
    Ok(vec![(&old[0] - rate * gradient).eval()?])
}

fn proximal_gradient_descent(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [rate, l1, l2, gradient] = named(inputs);
    Ok(vec![proximal(&old[0], gradient, rate, [l1, l2])?])
}

fn momentum(op: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [rate, gradient, momentum] = named(inputs);
    let sum = (&old[1] * momentum + gradient).eval()?;
    let direction = if op.flag("use_nesterov") { (gradient + &sum * momentum).eval()? } else { sum.clone() };
    Ok(vec![(&old[0] - rate * direction).eval()?, sum])
}

fn keras_momentum(op: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [rate, gradient, momentum] = named(inputs);
    let advance = |velocity: &Tensor| (velocity * momentum - gradient * rate).eval();
    let velocity = advance(&old[1])?;
    let change = if op.flag("use_nesterov") { advance(&velocity)? } else { velocity.clone() };
    Ok(vec![(&old[0] + change).eval()?, velocity])
}

fn adadelta(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [variable, squares, updates] = named(old);
    let [rate, rho, epsilon, gradient] = named(inputs);
    let squares = decayed(squares, square(gradient), rho)?;
    let update = (sqrt(updates + epsilon)? * rsqrt(&squares + epsilon) * gradient).eval()?;
    Ok(vec![(variable - &update * rate).eval()?, squares, decayed(updates, square(&update), rho)?])
}

/// The second version has an epsilon between the rate and the gradient.
fn adagrad(op: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let gradient = &inputs[inputs.len() - 1];
    let squares = if op.flag("update_slots") { (&old[1] + square(gradient)).eval()? } else { old[1].clone() };
    let root = if let [_, epsilon, _] = inputs { (sqrt(&squares)? + epsilon).eval() } else { sqrt(&squares) };
    Ok(vec![(&old[0] - gradient * &inputs[0] / root).eval()?, squares])
}

fn proximal_adagrad(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [rate, l1, l2, gradient] = named(inputs);
    let squares = (&old[1] + square(gradient)).eval()?;
    let rates = (rate * rsqrt(&squares)).eval()?;
    Ok(vec![proximal(&old[0], gradient, &rates, [l1, l2])?, squares])
}

fn adagrad_dual_averaging(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [gradient, rate, l1, l2, steps] = named(inputs);
    let steps = tf::cast(steps, gradient.dtype())?;
    let sum = (&old[1] + gradient).eval()?;
    let squares = (&old[2] + square(gradient)).eval()?;
    let variable = -rate * shrunk(&sum, l1 * &steps) / (l2 * &steps * rate + sqrt(&squares));
    Ok(vec![variable.eval()?, sum, squares])
}

/// The second version has a shrinkage before the power.
fn ftrl(op: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [variable, old_squares, linear] = named(old);
    let [gradient, rate, l1, l2] = named(inputs);
    let power = (-&inputs[inputs.len() - 1]).eval()?;
    let pull = if let [.., shrinkage, _] = &inputs[4..] {
        (gradient + 2 * shrinkage * variable).eval()?
    } else {
        gradient.clone()
    };
    let squares = (old_squares + square(gradient)).eval()?;
    let root = tf::pow(&squares, &power)?;
    let growth = (&root - tf::pow(old_squares, &power)).eval()?;
    let scale = if op.flag("multiply_linear_by_lr") { rate.clone() } else { tf::ones_like(rate)? };
    let linear = (linear + pull * &scale - growth * (&scale / rate) * variable).eval()?;
    let quadratic = (root * (&scale / rate) + 2 * l2 * &scale).eval()?;
    let variable = math::divide_no_nan(-shrunk(&linear, l1 * &scale)?, quadratic)?;
    Ok(vec![variable, squares, linear])
}

fn rmsprop(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [variable, squares, velocity] = named(old);
    let [rate, rho, momentum, epsilon, gradient] = named(inputs);
    let squares = decayed(squares, square(gradient), rho)?;
    let velocity = (velocity * momentum + gradient * rate * rsqrt(&squares + epsilon)).eval()?;
    Ok(vec![(variable - &velocity).eval()?, squares, velocity])
}

fn centered_rmsprop(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [variable, mean, squares, velocity] = named(old);
    let [rate, rho, momentum, epsilon, gradient] = named(inputs);
    let mean = decayed(mean, gradient, rho)?;
    let squares = decayed(squares, square(gradient), rho)?;
    let velocity = (velocity * momentum + gradient * rate * rsqrt(&squares - square(&mean) + epsilon)).eval()?;
    Ok(vec![(variable - &velocity).eval()?, mean, squares, velocity])
}

/// Adam's two moments after a step, and its rate with their bias taken out.
fn moments(old: &[Tensor], inputs: &[Tensor]) -> Result<[Tensor; 3]> {
    let [power_1, power_2, rate, beta_1, beta_2, _, gradient] = named(inputs);
    let rate = (rate * sqrt(1 - power_2) / (1 - power_1)).eval()?;
    Ok([decayed(&old[1], gradient, beta_1)?, decayed(&old[2], square(gradient), beta_2)?, rate])
}

fn adam(op: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [_, _, _, beta_1, _, epsilon, gradient] = named(inputs);
    let [mean, squares, rate] = moments(old, inputs)?;
    let direction = if op.flag("use_nesterov") { decayed(&mean, gradient, beta_1)? } else { mean.clone() };
    Ok(vec![(&old[0] - direction * rate / (sqrt(&squares)? + epsilon)).eval()?, mean, squares])
}

fn amsgrad(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let epsilon = &inputs[5];
    let [mean, squares, rate] = moments(old, inputs)?;
    let peak = tf::maximum(&old[3], &squares)?;
    Ok(vec![(&old[0] - &mean * rate / (sqrt(&peak)? + epsilon)).eval()?, mean, squares, peak])
}

fn adamax(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [power_1, rate, beta_1, beta_2, epsilon, gradient] = named(inputs);
    let mean = decayed(&old[1], gradient, beta_1)?;
    let peak = tf::maximum(beta_2 * &old[2], tf::abs(gradient))?;
    Ok(vec![(&old[0] - rate / (1 - power_1) * &mean / (&peak + epsilon)).eval()?, mean, peak])
}

fn add_sign(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [rate, alpha, decay, beta, gradient] = named(inputs);
    let mean = decayed(&old[1], gradient, beta)?;
    let factor = alpha + decay * sign(gradient) * sign(&mean);
    Ok(vec![(&old[0] - rate * factor * gradient).eval()?, mean])
}

fn power_sign(_: &Op, old: &[Tensor], inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let [rate, log_base, decay, beta, gradient] = named(inputs);
    let mean = decayed(&old[1], gradient, beta)?;
    let factor = tf::exp(log_base * decay * sign(gradient) * sign(&mean))?;
    Ok(vec![(&old[0] - rate * factor * gradient).eval()?, mean])
}
