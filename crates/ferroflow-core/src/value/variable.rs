//! Variables: the mutable state of models.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::{DType, Result, Tensor, TensorShape, TensorSpec};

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
    /// Whether a layer with mixed precision reads it in the dtype in which it computes.
    autocasts: AtomicBool,
    /// Only a variable of an imported graph can lack a value.
    pub is_initialized: AtomicBool,
    /// Counts the writes, so that a plan can tell whether what it derived from the value still holds.
    version: AtomicU64,
    /// What Keras hangs on a weight, such as its constraint.
    note: OnceLock<Box<dyn std::any::Any + Send + Sync>>,
    pub value: RwLock<Tensor>,
    /// The last value that the host saw, while a later one is only on a GPU.
    #[cfg(feature = "gpu")]
    backup: parking_lot::Mutex<Option<Tensor>>,
}

impl Variable {
    #[doc(hidden)]
    pub fn uninitialized(name: &str, spec: TensorSpec) -> Self {
        let value = RwLock::new(Tensor::from_strings(Vec::new(), &[0]));
        let cell = VariableCell {
            name: name.to_owned(),
            spec,
            trainable: AtomicBool::new(false),
            autocasts: AtomicBool::new(true),
            is_initialized: AtomicBool::new(false),
            version: AtomicU64::new(0),
            note: OnceLock::new(),
            value,
            #[cfg(feature = "gpu")]
            backup: Default::default(),
        };
        Self { handle: Tensor::from_object(DType::Resource, Arc::new(cell)) }
    }

    #[doc(hidden)]
    pub fn initialize(&self, value: Tensor) {
        self.cell().replace(value);
    }

    /// Replaces the value with what `read` gives, and frees the old one first so that the two never take memory at once.
    /// Other threads wait meanwhile. `read` must give the same dtype and shape; if it fails, zeros are left.
    #[doc(hidden)]
    pub fn reload(&self, read: impl FnOnce() -> Result<Tensor>) -> Result<()> {
        let mut value = self.cell().write_anywhere();
        let dims = value.take().dims().to_vec();
        let read = read();
        let replacement = read.clone().or_else(|_| Tensor::untouched_zeros(self.dtype(), &dims));
        self.cell().is_initialized.store(replacement.is_ok(), Ordering::Release);
        *value = replacement?;
        read.map(drop)
    }

    pub(crate) fn version(&self) -> u64 {
        self.cell().version()
    }

    /// The very tensor that it holds, without an op.
    #[doc(hidden)]
    pub fn current(&self) -> Tensor {
        self.cell().value.read().clone()
    }

    #[doc(hidden)]
    pub fn from_handle(handle: &Tensor) -> Option<Self> {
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

    pub(crate) fn autocasts(&self) -> bool {
        self.cell().autocasts.load(Ordering::Relaxed)
    }

    #[doc(hidden)]
    pub fn set_autocast(&self, autocasts: bool) {
        self.cell().autocasts.store(autocasts, Ordering::Relaxed);
    }

    #[doc(hidden)]
    pub fn set_note(&self, note: impl std::any::Any + Send + Sync) {
        self.cell().note.get_or_init(|| Box::new(note));
    }

    #[doc(hidden)]
    pub fn note<T: std::any::Any>(&self) -> Option<&T> {
        self.cell().note.get()?.downcast_ref()
    }
}

/// A variable that is not kept alive.
#[cfg(feature = "gpu")]
pub(crate) struct WeakVariable(std::sync::Weak<dyn std::any::Any + Send + Sync>);

#[cfg(feature = "gpu")]
impl WeakVariable {
    pub(crate) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    pub(crate) fn upgrade(&self) -> Option<Variable> {
        self.0.upgrade().map(|cell| Variable { handle: Tensor::from_object(DType::Resource, cell) })
    }
}

#[cfg(feature = "gpu")]
impl Variable {
    pub(crate) fn downgrade(&self) -> WeakVariable {
        WeakVariable(Arc::downgrade(self.handle.shared_object().expect("a variable is made from its cell")))
    }

    pub(crate) fn is_initialized(&self) -> bool {
        self.cell().is_initialized.load(Ordering::Acquire)
    }

    /// Returns the backup that it had.
    pub(crate) fn set_backup(&self, backup: Option<Tensor>) -> Option<Tensor> {
        std::mem::replace(&mut self.cell().backup.lock(), backup)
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

impl VariableCell {
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// The variable's note, which is made if it has none, unless it is of another type.
    pub(crate) fn note_or_default<T: std::any::Any + Send + Sync + Default>(&self) -> Option<&T> {
        self.note.get_or_init(|| Box::new(T::default())).downcast_ref()
    }

    pub(crate) fn replace(&self, value: Tensor) {
        *self.write_anywhere() = value;
        self.is_initialized.store(true, Ordering::Release);
    }

    /// The value, to be changed by a kernel of the CPU's. Another thread may have moved it to a GPU since that kernel's inputs
    /// were fetched, and would wait for this lock while a download under it waited for that thread.
    pub(crate) fn write(&self) -> parking_lot::RwLockWriteGuard<'_, Tensor> {
        loop {
            let value = self.write_anywhere();
            if !value.is_only_on_device() {
                return value;
            }
            let remote = value.clone();
            drop(value);
            if remote.at_home().is_err() {
                return self.write_anywhere();
            }
        }
    }

    /// The value, to be replaced or to be changed where it is.
    pub(crate) fn write_anywhere(&self) -> parking_lot::RwLockWriteGuard<'_, Tensor> {
        let value = self.value.write();
        self.version.fetch_add(1, Ordering::Release);
        value
    }
}
