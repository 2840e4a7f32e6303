//! [`TensorArray`].

use crate::ops::lists::{List, shape_tensor};
use crate::value::tensors::Composite;
use crate::{
    DType, FromTensors, IntoTensor, IntoTensors, Result, Tensor, TensorShape, Tensors, cast, error, op, options,
};

options! {
    /// The keyword arguments of [`TensorArray::new`].
    TensorArrayOptions {
        /// What is known of each item's shape. An item that was never written can be read only if all of it is.
        element_shape: TensorShape as into = TensorShape::unknown(),
        /// Whether a write past the end makes the array longer. By default only an array of size 0 grows.
        dynamic_size: bool as some = None,
    }
}

/// A list of tensors that a [`while_loop`](crate::while_loop) can fill, eagerly or traced, with gradients.
///
/// Writing returns a new array and leaves the old one as it was, at little cost.
///
/// ```
/// use ferroflow as tf;
///
/// let squares = tf::TensorArray::new(tf::int32, 4, ())?;
/// let (_, squares) = tf::while_loop(
///     |(i, _): &(tf::Tensor, tf::TensorArray)| i.less(4),
///     |(i, squares)| Ok(((&i + 1).eval()?, squares.write(&i, &i * &i)?)),
///     (0, squares),
/// )?;
/// assert_eq!(squares.stack()?.to_vec::<i32>()?, [0, 1, 4, 9]);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a write returns a new array, and leaves the old one as it was"]
pub struct TensorArray {
    list: Tensor,
    dtype: DType,
    grows: bool,
}

#[allow(clippy::missing_errors_doc)]
impl TensorArray {
    /// An array of `size` items that are yet to be written.
    ///
    /// Here and in every method, an index out of range or a tensor of another dtype or shape is an error.
    #[track_caller]
    pub fn new(dtype: DType, size: impl IntoTensor, options: impl Into<TensorArrayOptions>) -> Result<Self> {
        let TensorArrayOptions { element_shape, dynamic_size } = options.into();
        let size = cast(size, DType::Int32)?;
        let grows = dynamic_size.unwrap_or_else(|| size.item::<i32>().is_ok_and(|size| size == 0));
        let call = op("TensorListReserve").input(shape_tensor(&element_shape)).input(size);
        Ok(Self { list: call.attr("element_dtype", dtype).output()?, dtype, grows })
    }

    /// An array of the rows of `value`, which can grow.
    #[track_caller]
    pub fn from_tensor(value: impl IntoTensor) -> Result<Self> {
        let value = value.into_tensor()?;
        let list = op("TensorListFromTensor").input(&value).input(-1).output()?;
        Ok(Self { list, dtype: value.dtype(), grows: true })
    }

    /// The dtype of the items.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The count of items, as an int32 scalar.
    #[track_caller]
    pub fn size(&self) -> Result<Tensor> {
        op("TensorListLength").input(&self.list).output()
    }

    /// One item.
    #[track_caller]
    pub fn read(&self, index: impl IntoTensor) -> Result<Tensor> {
        self.reading("TensorListGetItem").input(cast(index, DType::Int32)).input(-1).output()
    }

    /// Several items, stacked.
    #[track_caller]
    pub fn gather(&self, indices: impl IntoTensor) -> Result<Tensor> {
        self.reading("TensorListGather").input(cast(indices, DType::Int32)).input(-1).output()
    }

    /// All items, along a new first axis.
    #[track_caller]
    pub fn stack(&self) -> Result<Tensor> {
        self.reading("TensorListStack").input(-1).output()
    }

    /// All items, joined along their first axis.
    #[track_caller]
    pub fn concat(&self) -> Result<Tensor> {
        self.reading("TensorListConcatV2").input(-1).input([0i64; 0]).unpack().map(|[joined, _]| joined)
    }

    /// The array with one item replaced.
    #[track_caller]
    pub fn write(&self, index: impl IntoTensor, value: impl IntoTensor) -> Result<Self> {
        let call = op("TensorListSetItem")
            .input(&self.list)
            .input(cast(index, DType::Int32))
            .input(value.into_tensor_like(self.dtype));
        Ok(Self { list: call.attr("resize_if_index_out_of_bounds", self.grows).output()?, ..*self })
    }

    /// The array with the rows of `value` at `indices`.
    #[track_caller]
    pub fn scatter(&self, indices: impl IntoTensor, value: impl IntoTensor) -> Result<Self> {
        let indices = cast(indices, DType::Int32)?;
        if !self.grows {
            crate::debugging::assert_less(
                &indices,
                self.size(),
                "an index is past the end of a TensorArray of fixed size",
            )?;
        }
        let call = op("TensorListScatterIntoExistingList").input(&self.list).input(value).input(indices);
        Ok(Self { list: call.output()?, ..*self })
    }

    /// The array with the rows of `value` as its first items.
    #[track_caller]
    pub fn unstack(&self, value: impl IntoTensor) -> Result<Self> {
        let value = value.into_tensor()?;
        self.scatter(crate::range(crate::shape(&value, ())?.slice(crate::s![0])?), value)
    }

    #[track_caller]
    fn reading(&self, name: &str) -> crate::OpBuilder {
        op(name).input(&self.list).attr("element_dtype", self.dtype)
    }
}

impl IntoTensors for TensorArray {
    fn into_tensors(self) -> Result<Tensors> {
        Ok(if self.grows { self.list.into() } else { Tensors::composite(Composite::FixedArray, [self.list]) })
    }
}

impl IntoTensors for &TensorArray {
    fn into_tensors(self) -> Result<Tensors> {
        self.clone().into_tensors()
    }
}

impl FromTensors for TensorArray {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        let grows = tensors.composite_kind() != Some(Composite::FixedArray);
        let list = tensors.into_tensor()?;
        let known =
            List::hinted(&list).ok_or_else(|| error!(InvalidArgument, "{list} is not known to be a TensorArray"))?;
        Ok(Self { dtype: known.dtype, list, grows })
    }
}
