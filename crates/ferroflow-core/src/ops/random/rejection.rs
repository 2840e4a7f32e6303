//! Distributions whose values take a varying number of draws.

use ferroflow_kernels::random::Philox;

use super::{distributions, generator, stateful};
use crate::dispatch::Derivative;
use crate::ops::cast::cast;
use crate::ops::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let mut gamma = sampler("RandomGamma", "(shape: S, alpha: T) -> (output: T)", Draws::gamma).attrs("T in floats");
    // Its values do depend smoothly on `alpha`, so a silent zero would be wrong.
    gamma.derivative = Derivative::Missing;
    let poisson = sampler("RandomPoissonV2", "(shape: S, rate: R) -> (output: dtype)", Draws::poisson);
    vec![gamma, poisson.attrs("R in floats | index = float64; dtype in floats | index = int64")]
}

/// An op that draws `shape` values for each element of a parameter.
fn sampler(name: &'static str, signature: &'static str, draw: fn(&mut Draws, f64) -> f64) -> OpDef {
    stateful(name, signature)
        .attrs("S in index")
        .shape(|args| Ok(args.shape_input(0)?.into_shape().concatenate(args.input(1).shape())))
        .kernel(move |call| {
            let (parameters, mut draws) = (cast(call.input(1), DType::Float64)?, Draws::of(call));
            let is_valid = parameters.data::<f64>().iter().all(|parameter| (0.0..f64::INFINITY).contains(parameter));
            ensure!(is_valid, "{} must be finite and not negative", call.args().input_name(1));
            let mut values = Tensor::allocate(DType::Float64, call.output_dims(0))?;
            let pairs = values.data_mut::<f64>().iter_mut().zip(parameters.data().iter().cycle());
            pairs.for_each(|(value, &parameter)| *value = draw(&mut draws, parameter));
            cast(&values, call.specs[0].dtype)
        })
}

/// Values from a stateful op's stream, one at a time.
pub struct Draws(Philox);

impl Draws {
    /// The numbers for one call of a stateful random op.
    pub fn of(call: &Call) -> Self {
        Self(generator(call))
    }

    /// The stream of ops without a seed.
    pub fn unseeded() -> Self {
        Self(super::streams::next_unseeded())
    }

    /// In `[0, 1)`.
    pub fn uniform(&mut self) -> f64 {
        let mut words = [0; 2];
        self.0.fill(&mut words);
        self.0.counter += 1;
        distributions::unit_f64(&words)
    }

    /// A draw from the standard normal distribution.
    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.uniform()).ln()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// After Marsaglia and Tsang (2000).
    fn gamma(&mut self, alpha: f64) -> f64 {
        if alpha < 1.0 {
            return self.gamma(alpha + 1.0) * self.uniform().powf(alpha.recip());
        }
        let d = alpha - 1.0 / 3.0;
        loop {
            let x = self.normal();
            let v = (1.0 + x / (9.0 * d).sqrt()).powi(3);
            if v > 0.0 && self.uniform().ln() < 0.5 * x * x + d * (1.0 - v + v.ln()) {
                return d * v;
            }
        }
    }

    /// By counting arrivals for small rates, and otherwise by Hörmann's transformed rejection (1993).
    fn poisson(&mut self, rate: f64) -> f64 {
        if rate < 10.0 {
            let products = std::iter::successors(Some(self.uniform()), |product| Some(product * self.uniform()));
            return products.take_while(|&product| product > (-rate).exp()).count() as f64;
        }
        let b = 0.931 + 2.53 * rate.sqrt();
        let (a, scale, squeeze) = (0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2.0));
        loop {
            let (u, v) = (self.uniform() - 0.5, self.uniform());
            let margin = 0.5 - u.abs();
            let k = ((2.0 * a / margin + b) * u + rate + 0.43).floor();
            let is_under_density =
                || (v * scale / (a / (margin * margin) + b)).ln() <= k * rate.ln() - rate - libm::lgamma(k + 1.0);
            if (margin >= 0.07 && v <= squeeze) || (k >= 0.0 && (margin >= 0.013 || v <= margin) && is_under_density())
            {
                return k;
            }
        }
    }
}
