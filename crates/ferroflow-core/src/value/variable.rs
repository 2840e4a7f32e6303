//! Variables: the mutable state of models.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;

use crate::dispatch::context;
use crate::graph::{Folding, Program};
use crate::value::index;
use crate::{
    DType, Element, IntoIndex, IntoTensor, NDArray, Result, Tensor, TensorShape, TensorSpec, autodiff, ensure, op,
    options,
};

/// A tensor that can be replaced. Clones are handles to the same variable, and it is `Send + Sync`.
///
/// Functions and operators take it as they take a tensor, and read it at that moment. A value that was read never
/// changes afterwards.
///
/// ```
/// # use ferroflow_core::{self as tf, s};
/// let v = tf::Variable::new([[1f32, 1.], [1., 1.]])?;
/// let before = v.read_value()?;
/// v.assign_slice(s![0, 0], 9)?;
/// v.assign_sub(&before * 0.5)?;
/// assert_eq!(v.to_vec::<f32>()?, [8.5, 0.5, 0.5, 0.5]);
/// assert_eq!(before.to_vec::<f32>()?, [1.; 4]);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Variable {
    handle: Tensor,
}

/// The note on a value that was read from a trainable variable to be passed to a function.
pub(crate) struct TrainableValue;

thread_local! {
    /// How many variables this thread has made while it traced a function.
    pub(crate) static MADE_WHILE_TRACING: Cell<u64> = const { Cell::new(0) };
}

/// How many variables this thread has made while it traced a function, outside of `init_scope`.
pub fn variables_made_while_tracing() -> u64 {
    MADE_WHILE_TRACING.get()
}

/// What a variable's handle points to.
pub(crate) struct VariableCell {
    pub name: String,
    pub spec: TensorSpec,
    trainable: AtomicBool,
    /// Only a variable of an imported graph can lack a value.
    pub is_initialized: AtomicBool,
    /// Counts the writes, so that a plan can tell whether what it derived from the value still holds.
    version: std::sync::atomic::AtomicU64,
    /// What Keras hangs on a weight, such as its constraint.
    note: std::sync::OnceLock<Box<dyn std::any::Any + Send + Sync>>,
    pub value: RwLock<Tensor>,
}

options! {
    /// The keyword arguments of [`Variable::with_options`]. A name converts into it.
    VariableOptions {
        /// The name, which need not be unique.
        name: String as into = "Variable".into(),
        /// Whether tapes watch it by themselves and `fit` trains it. The default is true.
        trainable: bool = true,
        /// The dtype that a bare number takes, and any other initial value must have.
        dtype: DType as some = None,
        /// A partial shape that later values must fit, instead of the initial value's.
        shape: TensorShape as some_into = None,
    }
    from &str => name
}

impl Variable {
    /// A trainable variable with the dtype and shape of `initial_value`.
    ///
    /// # Errors
    /// While tracing, if the value depends on the function's inputs.
    #[track_caller]
    pub fn new(initial_value: impl IntoTensor) -> Result<Self> {
        Self::with_options(initial_value, ())
    }

    /// [`new`](Self::new) with Python's keyword arguments.
    ///
    /// # Errors
    /// As `new`, and if the value does not have the given dtype and shape.
    #[track_caller]
    pub fn with_options(initial_value: impl IntoTensor, options: impl Into<VariableOptions>) -> Result<Self> {
        let options = options.into();
        Self::create(&initial_value.into_operand()?.settle(options.dtype)?, options)
            .map_err(|error| error.of("Variable"))
    }

    fn create(initial_value: &Tensor, options: VariableOptions) -> Result<Self> {
        let value = Program::lift(initial_value)?.alias();
        value.check_readable_as(value.dtype())?;
        let spec =
            TensorSpec::new(options.shape.as_ref().unwrap_or(value.shape()), options.dtype.unwrap_or(value.dtype()));
        ensure!(spec.is_compatible_with(&value), "the initial value is {}, not {spec}", value.spec());
        let variable = Self::uninitialized(&options.name, spec);
        variable.set_trainable(options.trainable);
        variable.initialize(value);
        if context::graph().is_some_and(|graph| graph.folding() != Folding::Nothing) {
            MADE_WHILE_TRACING.set(MADE_WHILE_TRACING.get() + 1);
        }
        crate::Graph::adopt(&variable, initial_value).map(|()| variable)
    }

    pub(crate) fn uninitialized(name: &str, spec: TensorSpec) -> Self {
        let (trainable, is_initialized, version, note) = Default::default();
        let value = RwLock::new(Tensor::from_strings(Vec::new(), &[0]));
        let cell = VariableCell { name: name.to_owned(), spec, trainable, is_initialized, version, note, value };
        Self { handle: Tensor::from_object(DType::Resource, Arc::new(cell)) }
    }

    pub(crate) fn initialize(&self, value: Tensor) {
        self.cell().replace(value);
    }

    pub(crate) fn version(&self) -> u64 {
        self.cell().version.load(Ordering::Acquire)
    }

    /// The very tensor that it holds, without an op.
    pub(crate) fn current(&self) -> Tensor {
        self.cell().value.read().clone()
    }

    pub(crate) fn from_handle(handle: &Tensor) -> Option<Self> {
        handle.object::<VariableCell>().map(|_| Self { handle: handle.clone() })
    }

    fn cell(&self) -> &VariableCell {
        self.handle.object().expect("a variable is made from its cell")
    }

    /// The `resource` tensor that [`raw_ops`](crate::raw_ops) take.
    pub fn handle(&self) -> &Tensor {
        &self.handle
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.cell().name
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.cell().spec.dtype
    }

    /// The shape that every value fits.
    pub fn shape(&self) -> &TensorShape {
        &self.cell().spec.shape
    }

    /// Whether tapes watch it by themselves and `fit` trains it.
    pub fn trainable(&self) -> bool {
        self.cell().trainable.load(Ordering::Relaxed)
    }

    /// Freezes or unfreezes it.
    pub fn set_trainable(&self, trainable: bool) {
        self.cell().trainable.store(trainable, Ordering::Relaxed);
    }

    #[doc(hidden)]
    pub fn set_note(&self, note: impl std::any::Any + Send + Sync) {
        self.cell().note.get_or_init(|| Box::new(note));
    }

    #[doc(hidden)]
    pub fn note<T: std::any::Any>(&self) -> Option<&T> {
        self.cell().note.get()?.downcast_ref()
    }

    /// The value now; while tracing, the value at this point of each call.
    #[track_caller]
    pub fn read_value(&self) -> Result<Tensor> {
        autodiff::note_variable_access(self)?;
        op("ReadVariableOp").input(&self.handle).attr("dtype", self.dtype()).output()
    }

    /// The value, with a note that lets a traced function treat it as the variable's.
    pub(crate) fn as_argument(&self) -> Result<Tensor> {
        let value = self.read_value()?;
        Ok(if self.trainable() { value.noted(TrainableValue) } else { value })
    }

    /// The rows at `indices`. Its gradient is sparse, so that an optimizer need not touch the other rows.
    ///
    /// # Errors
    /// If an index is out of range.
    #[track_caller]
    pub fn sparse_read(&self, indices: impl IntoTensor) -> Result<Tensor> {
        autodiff::note_variable_access(self)?;
        op("ResourceGather").input(&self.handle).input(indices).attr("dtype", self.dtype()).output()
    }

    /// A [slice](Tensor::slice) of the value.
    #[track_caller]
    pub fn slice(&self, index: impl IntoIndex) -> Result<Tensor> {
        self.read_value()?.slice(index)
    }

    /// The value as an array.
    ///
    /// # Errors
    /// While tracing.
    pub fn numpy(&self) -> Result<NDArray> {
        self.read_value()?.numpy()
    }

    /// See [`Tensor::item`].
    pub fn item<T: Element>(&self) -> Result<T> {
        self.read_value()?.item()
    }

    /// See [`Tensor::to_vec`].
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.read_value()?.to_vec()
    }

    /// Replaces the value.
    ///
    /// # Errors
    /// If `value` has another dtype or shape.
    #[track_caller]
    pub fn assign(&self, value: impl IntoTensor) -> Result<()> {
        self.update("AssignVariableOp", None, value.into_tensor_like(self.dtype()))
    }

    /// Python's `+=`. It fails as [`assign`](Self::assign) does.
    #[track_caller]
    pub fn assign_add(&self, delta: impl IntoTensor) -> Result<()> {
        self.update("AssignAddVariableOp", None, delta.into_tensor_like(self.dtype()))
    }

    /// Python's `-=`. It fails as [`assign`](Self::assign) does.
    #[track_caller]
    pub fn assign_sub(&self, delta: impl IntoTensor) -> Result<()> {
        self.update("AssignSubVariableOp", None, delta.into_tensor_like(self.dtype()))
    }

    /// Python's `variable[index].assign(value)`. The value is broadcast to the slice.
    ///
    /// # Errors
    /// If the index is out of range or holds a mask or an index array, or `value` does not fit.
    #[track_caller]
    pub fn assign_slice(&self, index: impl IntoIndex, value: impl IntoTensor) -> Result<()> {
        let call = index::strided(op("ResourceStridedSliceAssign").input(&self.handle), &index.into_index()?)?;
        call.input(value.into_tensor_like(self.dtype())).unpack().map(|[]| ())
    }

    /// Replaces the rows at `indices`.
    ///
    /// # Errors
    /// If an index is out of range, or `rows` does not fit. The variable is then unchanged.
    #[track_caller]
    pub fn scatter_update(&self, indices: impl IntoTensor, rows: impl IntoTensor) -> Result<()> {
        self.update("ResourceScatterUpdate", Some(indices.into_tensor()?), rows.into_tensor_like(self.dtype()))
    }

    /// Adds to the rows at `indices`, once for each time that an index occurs. It fails as
    /// [`scatter_update`](Self::scatter_update) does.
    #[track_caller]
    pub fn scatter_add(&self, indices: impl IntoTensor, rows: impl IntoTensor) -> Result<()> {
        self.update("ResourceScatterAdd", Some(indices.into_tensor()?), rows.into_tensor_like(self.dtype()))
    }

    /// Subtracts from the rows at `indices`. It fails as [`scatter_update`](Self::scatter_update) does.
    #[track_caller]
    pub fn scatter_sub(&self, indices: impl IntoTensor, rows: impl IntoTensor) -> Result<()> {
        self.update("ResourceScatterSub", Some(indices.into_tensor()?), rows.into_tensor_like(self.dtype()))
    }

    #[track_caller]
    fn update(&self, name: &str, indices: Option<Tensor>, value: Result<Tensor>) -> Result<()> {
        op(name).input(&self.handle).inputs(indices).input(value).unpack().map(|[]| ())
    }
}

impl IntoTensor for &Variable {
    const IS_TENSOR: bool = true;

    #[track_caller]
    fn into_tensor(self) -> Result<Tensor> {
        self.read_value()
    }
}

impl IntoTensor for Variable {
    const IS_TENSOR: bool = true;

    #[track_caller]
    fn into_tensor(self) -> Result<Tensor> {
        self.read_value()
    }
}

/// Whether the two are the same variable, whatever their values.
impl PartialEq for Variable {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.cell(), other.cell())
    }
}

impl Eq for Variable {}

impl std::hash::Hash for Variable {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.cell(), state);
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = self.cell().value.read().numpy().map_err(|_| fmt::Error)?;
        let values = format!("{values:?}");
        let line_break = if values.contains('\n') { "\n" } else { "" };
        write!(
            f,
            "<tf.Variable '{}' shape={} dtype={}, numpy={line_break}{values}>",
            self.name(),
            self.shape(),
            self.dtype()
        )
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl VariableCell {
    pub(crate) fn replace(&self, value: Tensor) {
        *self.write() = value;
        self.is_initialized.store(true, Ordering::Release);
    }

    /// The value, to be changed.
    pub(crate) fn write(&self) -> parking_lot::RwLockWriteGuard<'_, Tensor> {
        let value = self.value.write();
        self.version.fetch_add(1, Ordering::Release);
        value
    }
}
