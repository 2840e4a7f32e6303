//! How much a file from a stranger may ask for.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result, error};

/// One of the process's [`Limits`].
pub struct Limit {
    name: &'static str,
    value: AtomicUsize,
}

impl Limit {
    /// Its value now.
    #[inline]
    pub fn get(&self) -> usize {
        self.value.load(Relaxed)
    }

    /// The error for going past it, which tells what to raise.
    #[cold]
    pub(crate) fn exceeded(&self, what: impl std::fmt::Display) -> Error {
        error!(ResourceExhausted, "{what}, and Limits::{} is {}", self.name, self.get())
    }
}

macro_rules! limits {
    ($($(#[$doc:meta])* $field:ident in $limit:ident = $default:expr,)*) => {
        $(
            $(#[$doc])*
            pub static $limit: Limit = Limit { name: stringify!($field), value: AtomicUsize::new($default) };
        )*

        /// Bounds on what files and models may ask for, in the whole process. To go past one is a `ResourceExhausted`
        /// error. The defaults are above what real models need.
        ///
        /// ```
        /// use ferroflow as tf;
        ///
        /// let earlier = tf::Limits::current();
        /// tf::Limits::current().max_tensor_bytes(1000).apply();
        /// assert_eq!(tf::zeros([251], ()).unwrap_err().kind(), tf::ErrorKind::ResourceExhausted);
        /// earlier.apply();
        /// assert_eq!(tf::zeros([251], ())?.shape(), [251]);
        /// # tf::Result::<()>::Ok(())
        /// ```
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[must_use = "limits take effect on `apply`"]
        pub struct Limits {
            $($field: usize,)*
        }

        impl Limits {
            /// The defaults.
            pub fn new() -> Self {
                Self { $($field: $default,)* }
            }

            /// The limits in force.
            pub fn current() -> Self {
                Self { $($field: $limit.get(),)* }
            }

            $(
                $(#[$doc])*
                pub fn $field(mut self, $field: usize) -> Self {
                    self.$field = $field;
                    self
                }
            )*

            /// Puts these limits in force on all threads.
            pub fn apply(&self) {
                $($limit.value.store(self.$field, Relaxed);)*
            }
        }
    };
}

limits! {
    /// The bytes that a piece of a file may unpack to: an entry of an archive, a record, an HDF5 dataset, or a constant
    /// that repeats its last value. A Keras file's uncompressed weights do not count. 4 GiB by default.
    max_unpacked_bytes in UNPACKED_BYTES = ferroflow_formats::DEFAULT_MAX_BYTES,
    /// The bytes of a decoded image's pixels. 1 GiB by default, as in TensorFlow.
    max_image_bytes in IMAGE_BYTES = 1 << 30,
    /// How deep a file's calls, branches and loops, or its lists, may lie in each other. 64 by default, which fits a
    /// thread's usual stack of 2 MiB; more may need a larger one.
    max_call_depth in CALL_DEPTH = 64,
    /// The nodes that one call in a file may expand to, with all that it calls in turn. Four million by default.
    max_inlined_nodes in INLINED_NODES = 4_000_000,
    /// The bytes of any one tensor that an op makes, not counting the text in its strings. There is no bound by default.
    max_tensor_bytes in TENSOR_BYTES = usize::MAX,
    /// The rounds of any one loop. There is no bound by default.
    max_loop_rounds in LOOP_ROUNDS = usize::MAX,
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}

/// Fails if a loop that has `finished` so many rounds may not start another.
#[inline]
pub(crate) fn check_round(finished: usize) -> Result<()> {
    if finished < LOOP_ROUNDS.get() { Ok(()) } else { Err(LOOP_ROUNDS.exceeded("a loop has not ended")) }
}

/// How far the import of a file's calls has gone. Depth alone is no bound on the work, since each function may call the
/// next one twice.
#[derive(Clone, Default)]
pub struct Nesting {
    depth: usize,
    /// Shared by all levels.
    nodes: Rc<Cell<usize>>,
}

impl Nesting {
    /// One level further in.
    pub fn deeper(&self) -> Result<Self> {
        if self.depth >= CALL_DEPTH.get() {
            return Err(CALL_DEPTH.exceeded("calls, branches and loops are nested too deep"));
        }
        Ok(Self { depth: self.depth + 1, nodes: self.nodes.clone() })
    }

    /// Counts nodes that are about to be visited.
    pub fn count(&self, nodes: usize) -> Result<()> {
        self.nodes.set(self.nodes.get().saturating_add(nodes));
        if self.nodes.get() > INLINED_NODES.get() {
            return Err(INLINED_NODES.exceeded("calls, branches and loops expand to too many nodes"));
        }
        Ok(())
    }
}
