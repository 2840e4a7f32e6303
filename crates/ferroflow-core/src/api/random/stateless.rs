//! Random values from an explicit seed or state. They are those that TensorFlow gives on a CPU.

use super::{Normal, Uniform, scale, spread};
use crate::api::as_vector;
use crate::{DType, IntoTensor, OpBuilder, Result, Tensor, Variable, VariableOptions, ensure, math, op, s};

const PHILOX: i32 = 1;

/// Where the values come from: the key and the counter of the generator.
struct Stream([Tensor; 2]);

impl Stream {
    #[track_caller]
    fn of(seed: impl IntoTensor) -> Result<Self> {
        op("StatelessRandomGetKeyCounter").input(seed).unpack().map(Self)
    }

    #[track_caller]
    fn call(self, name: &str, first: Tensor, other_seed: Option<u64>) -> Result<OpBuilder> {
        ensure!(other_seed.is_none(), "{name}: the options cannot give a second seed");
        Ok(op(name).input(first).inputs(self.0).input(PHILOX))
    }

    #[track_caller]
    fn uniform(self, shape: Tensor, options: Uniform) -> Result<Tensor> {
        let name = if options.dtype.is_integer() { "StatelessRandomUniformIntV2" } else { "StatelessRandomUniformV2" };
        spread(self.call(name, shape, options.seed)?, options)
    }

    #[track_caller]
    fn normal(self, name: &str, shape: Tensor, options: Normal) -> Result<Tensor> {
        scale(self.call(name, shape, options.seed)?, options)
    }
}

/// [`uniform`](super::uniform) values that depend only on `seed`, which is two integers.
///
/// ```
/// # use ferroflow_core as tf;
/// let draw = || tf::random::stateless_uniform([3], [1, 2], ())?.to_vec::<f32>();
/// assert_eq!(draw()?, draw()?);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn stateless_uniform(shape: impl IntoTensor, seed: impl IntoTensor, options: impl Into<Uniform>) -> Result<Tensor> {
    Stream::of(seed)?.uniform(as_vector(shape)?, options.into())
}

/// [`normal`](super::normal) values that depend only on `seed`, which is two integers.
#[track_caller]
pub fn stateless_normal(shape: impl IntoTensor, seed: impl IntoTensor, options: impl Into<Normal>) -> Result<Tensor> {
    Stream::of(seed)?.normal("StatelessRandomNormalV2", as_vector(shape)?, options.into())
}

/// [`truncated_normal`](super::truncated_normal) values that depend only on `seed`, which is two integers.
#[track_caller]
pub fn stateless_truncated_normal(
    shape: impl IntoTensor,
    seed: impl IntoTensor,
    options: impl Into<Normal>,
) -> Result<Tensor> {
    Stream::of(seed)?.normal("StatelessTruncatedNormalV2", as_vector(shape)?, options.into())
}

/// [`categorical`](super::categorical) classes that depend only on `seed`, which is two integers.
#[track_caller]
pub fn stateless_categorical(
    logits: impl IntoTensor,
    num_samples: impl IntoTensor,
    seed: impl IntoTensor,
) -> Result<Tensor> {
    op("StatelessMultinomial").input(logits).input(num_samples).input(seed).output()
}

/// A [`shuffle`](super::shuffle) that depends only on `seed`, which is two integers.
#[track_caller]
pub fn stateless_shuffle(value: impl IntoTensor, seed: impl IntoTensor) -> Result<Tensor> {
    Stream::of(seed)?.call("StatelessShuffle", value.into_tensor()?, None)?.output()
}

/// A stream of random values whose state is a variable, so that it can be saved. Clones share the stream.
#[derive(Clone, Debug)]
pub struct Generator {
    state: Variable,
}

impl Generator {
    /// The stream of a seed.
    pub fn from_seed(seed: u64) -> Result<Self> {
        Self::from_state([seed.cast_signed(), 0, 0])
    }

    /// The stream that goes on from a [`state`](Self::state).
    ///
    /// # Errors
    /// Unless that is three int64 numbers.
    pub fn from_state(state: impl IntoTensor) -> Result<Self> {
        let options = VariableOptions::new().name("StateVar").trainable(false).dtype(DType::Int64).shape([3]);
        Variable::with_options(state, options).map(|state| Self { state })
    }

    /// The two halves of the counter, and the key.
    pub fn state(&self) -> &Variable {
        &self.state
    }

    /// Starts again, from a seed.
    pub fn reset_from_seed(&self, seed: u64) -> Result<()> {
        self.state.assign([seed.cast_signed(), 0, 0])
    }

    /// Takes the stretch of the stream for values of `shape`.
    #[track_caller]
    fn advance(&self, shape: &Tensor) -> Result<Stream> {
        let count =
            crate::cast(math::reduce_prod(math::maximum(crate::cast(shape, DType::Int64), 0), ()), DType::UInt64);
        let old = op("RngReadAndSkip").input(self.state.handle()).input(PHILOX).input(count).output();
        let old = crate::bitcast(old, DType::UInt64)?;
        Ok(Stream([old.slice(s![2..])?, old.slice(s![..2])?]))
    }

    /// The next [`uniform`](super::uniform) values.
    #[track_caller]
    pub fn uniform(&self, shape: impl IntoTensor, options: impl Into<Uniform>) -> Result<Tensor> {
        let shape = as_vector(shape)?;
        self.advance(&shape)?.uniform(shape, options.into())
    }

    /// The next [`normal`](super::normal) values.
    #[track_caller]
    pub fn normal(&self, shape: impl IntoTensor, options: impl Into<Normal>) -> Result<Tensor> {
        let shape = as_vector(shape)?;
        self.advance(&shape)?.normal("StatelessRandomNormalV2", shape, options.into())
    }

    /// The next [`truncated_normal`](super::truncated_normal) values.
    #[track_caller]
    pub fn truncated_normal(&self, shape: impl IntoTensor, options: impl Into<Normal>) -> Result<Tensor> {
        let shape = as_vector(shape)?;
        self.advance(&shape)?.normal("StatelessTruncatedNormalV2", shape, options.into())
    }

    /// The next integers, from the whole range of a dtype of 32 or 64 bits.
    #[track_caller]
    pub fn uniform_full_int(&self, shape: impl IntoTensor, dtype: DType) -> Result<Tensor> {
        let shape = as_vector(shape)?;
        self.advance(&shape)?.call("StatelessRandomUniformFullIntV2", shape, None)?.attr("dtype", dtype).output()
    }

    /// Generators whose streams are independent of this one's and of each other's.
    pub fn split(&self, count: usize) -> Result<Vec<Self>> {
        let keys = crate::unstack(self.uniform_full_int([count], DType::Int64), 0)?;
        keys.into_iter().map(|key| Self::from_state((0, 0, key))).collect()
    }
}
