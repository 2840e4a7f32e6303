//! The tensor: a dtype, a shape, and either values or a place in a graph.

mod convert;
mod literal;
pub(crate) mod remote;
mod storage;
pub(crate) mod symbol;
mod variants;
pub(crate) mod workspace;

use std::any::Any;
use std::sync::{Arc, OnceLock};

pub use convert::{IntoTensor, Nested};
use ferroflow_kernels::Buffer;
pub use literal::{Literal, Operand};
pub use storage::Ints;
pub(crate) use storage::check_byte_len;
pub(crate) use storage::check_limit;
use symbol::{Origin, Symbol};

use crate::value::shape::Show;
use crate::{ByteString, DType, Element, Result, TensorShape, TensorSpec, ensure, error};

/// An immutable array whose dtype and rank are known at run time. Cloning one is cheap, and it is `Send + Sync`.
///
/// An eager tensor holds values. Inside [`function`](crate::function()), and between the layers of a functional
/// model, a tensor is symbolic: it has a dtype and a possibly partial shape, and stands for values to come.
///
/// ```
/// # use ferroflow_core as tf;
/// let x = tf::constant([[1f32, 2.], [3., 4.]])?;
/// let y = (x.matmul(&x)? * 0.5 - 1).eval()?;
/// assert_eq!(y.shape(), [2, 2]);
/// assert_eq!(y.as_slice::<f32>()?, [2.5, 4., 6.5, 10.]);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

struct Inner {
    spec: TensorSpec,
    value: Value,
    /// What Keras hangs on a tensor, such as its mask.
    note: OnceLock<Box<dyn Any + Send + Sync>>,
    /// A host tensor's copy on a device.
    mirror: OnceLock<remote::Mirror>,
}

enum Value {
    /// May be longer than the tensor, when the buffer was reused. `None` only while it is being dropped.
    Bytes(Option<Buffer>),
    Strings(Vec<ByteString>),
    /// Part of a tensor that holds bytes or strings itself, from `start` in those units.
    View {
        owner: Tensor,
        start: usize,
    },
    /// What a resource or variant tensor holds.
    Object(Arc<dyn Any + Send + Sync>),
    Symbol(Symbol),
    Remote(Arc<remote::Remote>),
}

/// Tells tensors apart for gradients. It means something only while the tensor, or a clone of it, is alive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorId(usize, usize, usize);

impl Tensor {
    /// A tensor of `values` in row-major order. It takes over the vector's memory.
    ///
    /// # Errors
    /// If the shape is not fully known or holds another number of elements.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl Into<TensorShape>) -> Result<Self> {
        let shape = shape.into();
        let dims = shape.dims()?;
        let count = storage::checked_len(T::DTYPE, dims)?;
        ensure!(values.len() == count, "{} values cannot fill shape {}, which holds {count}", values.len(), Show(dims));
        T::adopt(values, T::DTYPE, dims)
    }

    /// A tensor of little-endian elements in row-major order. It takes over the vector's memory.
    ///
    /// # Errors
    /// If the dtype has no fixed size, or the number of bytes does not match the shape.
    pub fn from_bytes(mut bytes: Vec<u8>, dtype: DType, shape: impl Into<TensorShape>) -> Result<Self> {
        let shape = shape.into();
        check_byte_len(bytes.len(), dtype, shape.dims()?)?;
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Self::from_buffer(Buffer::from_vec(bytes), dtype, shape.raw())
    }

    fn new(spec: TensorSpec, value: Value) -> Self {
        Self(Arc::new(Inner { spec, value, note: OnceLock::new(), mirror: OnceLock::new() }))
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.spec.dtype
    }

    /// The shape, which is fully known for an eager tensor.
    #[inline]
    pub fn shape(&self) -> &TensorShape {
        &self.0.spec.shape
    }

    /// The shape and dtype together.
    #[inline]
    pub fn spec(&self) -> &TensorSpec {
        &self.0.spec
    }

    /// The number of axes, which is always known for an eager tensor.
    pub fn rank(&self) -> Option<usize> {
        self.shape().rank()
    }

    /// Whether this stands for values to come rather than holding them.
    #[inline]
    pub fn is_symbolic(&self) -> bool {
        self.symbol().is_some()
    }

    /// A symbolic tensor's name, such as `MatMul:0`.
    pub fn name(&self) -> Option<String> {
        self.symbol().map(|symbol| symbol.origin.name())
    }

    /// The elements in row-major order, without a copy.
    ///
    /// # Errors
    /// If the tensor is symbolic, or `T` is not its element type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.check_readable_as(T::DTYPE)?;
        Ok(self.data())
    }

    /// The elements in row-major order.
    ///
    /// # Errors
    /// As [`as_slice`](Self::as_slice).
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.as_slice().map(<[T]>::to_vec)
    }

    /// The only element.
    ///
    /// # Errors
    /// As [`as_slice`](Self::as_slice), and if there is not exactly one.
    pub fn item<T: Element>(&self) -> Result<T> {
        match self.as_slice::<T>()? {
            [only] => Ok(only.clone()),
            _ => Err(error!(InvalidArgument, "a tensor of shape {} is not a single element", self.shape())),
        }
    }

    /// The elements' little-endian bytes in row-major order, without a copy.
    ///
    /// # Errors
    /// If the tensor is symbolic, or its dtype has no fixed size.
    pub fn as_bytes(&self) -> Result<&[u8]> {
        self.check_readable_as(self.dtype())?;
        ensure!(self.dtype().size() > 0, "a {} tensor is not one run of bytes", self.dtype());
        Ok(self.bytes())
    }

    pub(crate) fn check_readable_as(&self, dtype: DType) -> Result<()> {
        if self.is_symbolic() {
            return Err(error!(FailedPrecondition, "{self} is symbolic, so it has no values to read"));
        }
        ensure!(!dtype.is_handle(), "a {dtype} tensor has no elements to read");
        ensure!(dtype == self.dtype(), "a {} tensor cannot be read as {dtype}; cast it first", self.dtype());
        self.at_home().map(drop)
    }

    /// Hangs `note` on a tensor that has just been made, and so has none.
    pub(crate) fn noted(self, note: impl Any + Send + Sync) -> Self {
        self.0.note.get_or_init(|| Box::new(note));
        self
    }

    #[doc(hidden)]
    pub fn note<T: Any>(&self) -> Option<&T> {
        self.0.note.get()?.downcast_ref()
    }

    /// This tensor with an identity of its own and no note, as the result of an op must have.
    #[inline]
    pub(crate) fn make_fresh(&mut self) {
        if self.is_cloned() || self.0.note.get().is_some() {
            *self = self.alias();
        }
    }

    #[doc(hidden)]
    #[inline]
    pub fn id(&self) -> TensorId {
        match self.symbol().map(|symbol| &symbol.origin) {
            Some(Origin::Node(graph, edge)) => TensorId(graph.address(), edge.node, edge.output),
            Some(Origin::Step(step, output)) => TensorId(Arc::as_ptr(step).addr(), 0, *output),
            None => TensorId(Arc::as_ptr(&self.0).addr(), 0, 0),
        }
    }
}
