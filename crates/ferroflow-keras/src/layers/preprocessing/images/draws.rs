//! The random numbers of one call of an image layer.

use std::cell::Cell;

use tf::random;

use crate::layers::prelude::*;

/// Gives each draw a seed of its own, since separate draws with one seed could be equal. All draws are `float32`.
pub(super) struct Draws {
    seed: Cell<Option<u64>>,
}

impl Draws {
    pub(super) fn new(seed: Option<u64>) -> Self {
        Self { seed: Cell::new(seed) }
    }

    /// Sets the next seed with `set`, if the layer has one.
    fn seeded<O>(&self, options: O, set: fn(O, u64) -> O) -> O {
        // A large step keeps the draws of layers with the seeds 1, 2 and 3 apart.
        const STEP: u64 = 0x9E37_79B9;
        let seed = self.seed.replace(self.seed.get().map(|seed| seed.wrapping_add(STEP)));
        seed.into_iter().fold(options, set)
    }

    pub(super) fn uniform(&self, shape: impl IntoTensor, [low, high]: [f64; 2]) -> Result<Tensor> {
        let unit = random::uniform(shape, self.seeded(random::Uniform::new(), random::Uniform::seed))?;
        (unit * (high - low) + low).eval()
    }

    /// One number between the bounds.
    pub(super) fn scalar(&self, bounds: [f64; 2]) -> Result<Tensor> {
        tf::squeeze(self.uniform([1], bounds), 0)
    }

    /// A number between the bounds for each image.
    pub(super) fn each(&self, images: &Tensor, bounds: [f64; 2]) -> Result<Tensor> {
        self.uniform(batch_shape(images), bounds)
    }

    /// 1 or -1 for each image.
    pub(super) fn signs(&self, images: &Tensor) -> Result<Tensor> {
        (tf::cast(self.each(images, [0.0, 1.0])?.less(0.5), DType::Float32)? * 2 - 1).eval()
    }

    /// Whether each image is chosen, with a chance between the bounds. The flags line up with the images.
    pub(super) fn chosen(&self, images: &Tensor, chance: [f64; 2]) -> Result<Tensor> {
        tf::reshape(self.each(images, [0.0, 1.0])?.less(self.each(images, chance)), [-1, 1, 1, 1])
    }

    /// Integers from 0 to below `count`.
    pub(super) fn indices(&self, shape: impl IntoTensor, count: impl IntoTensor) -> Result<Tensor> {
        let options = random::Uniform::new().dtype(DType::Int32).maxval(count);
        random::uniform(shape, self.seeded(options, random::Uniform::seed))
    }

    /// The positions of the images in a random order.
    pub(super) fn order(&self, images: &Tensor) -> Result<Tensor> {
        tf::argsort(self.each(images, [0.0, 1.0]), ())
    }

    pub(super) fn normal(&self, shape: impl IntoTensor) -> Result<Tensor> {
        random::normal(shape, self.seeded(random::Normal::new(), random::Normal::seed))
    }

    /// A matrix of `shape` whose rows follow the symmetric Dirichlet distribution, and so add up to 1.
    pub(super) fn dirichlet(&self, shape: impl IntoTensor, alpha: impl IntoTensor) -> Result<Tensor> {
        // Gamma(α) is Gamma(α + 1) · U^(1/α). As a logarithm that does not vanish for a small α.
        let shape = shape.into_tensor()?;
        let alpha = tf::cast(alpha, DType::Float32)?;
        let options = self.seeded(random::Gamma::new(), random::Gamma::seed);
        let boosted = math::log(random::gamma(&shape, &alpha + 1, options))?;
        let shrinking = math::log(1 - self.uniform(&shape, [0.0, 1.0])?)?;
        nn::softmax(boosted + shrinking / alpha, ())
    }

    /// For each image, a number from the distribution Beta(α, α).
    pub(super) fn beta(&self, images: &Tensor, alpha: impl IntoTensor) -> Result<Tensor> {
        self.dirichlet(tf::stack([size_of(images, 0), size(2)], 0), alpha)?.slice(s![.., 0])
    }
}

fn batch_shape(images: &Tensor) -> Result<Tensor> {
    tf::stack([size_of(images, 0)], 0)
}
