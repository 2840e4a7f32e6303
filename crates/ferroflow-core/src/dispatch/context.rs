//! What dispatch needs to know about the current thread: the graph being traced and the tapes that record.

use std::cell::RefCell;
use std::rc::Rc;

use crate::Graph;
use crate::dispatch::GradientRule;
use crate::dispatch::copies::OpCopy;
use crate::dispatch::recording::Recording;

/// One thread's state. A trace or an eager scope starts with a new one.
#[derive(Default)]
pub struct Context {
    /// The graph being traced, or none if ops run eagerly.
    pub graph: Option<Graph>,
    /// The tapes that are recording, from the outermost on.
    pub tapes: Vec<Rc<RefCell<Recording>>>,
    /// Later entries win.
    pub gradient_overrides: Vec<(&'static str, GradientRule)>,
    /// Empty, or ends in `/`.
    pub name_scope: String,
    /// The nodes that new nodes of the graph wait for.
    pub controls: Vec<usize>,
    /// Whether NumPy's functions are at work inside a trace, where a variable's value would become a constant.
    pub refuses_variables: bool,
    /// Which copy of a seeded random op a call stands for.
    pub copy: OpCopy,
}

impl Context {
    #[inline]
    pub(crate) fn gradient_override(&self, op: &str) -> Option<GradientRule> {
        self.gradient_overrides.iter().rev().find(|(name, _)| *name == op).map(|(_, rule)| rule.clone())
    }
}

thread_local! {
    static CONTEXT: RefCell<Context> = RefCell::default();
}

/// `action` must not dispatch an op.
#[inline]
pub fn with<R>(action: impl FnOnce(&mut Context) -> R) -> R {
    CONTEXT.with_borrow_mut(action)
}

/// Runs `work`, and then undoes a change to the context even if it panics.
pub(crate) fn restoring<R>(undo: impl FnOnce(&mut Context), work: impl FnOnce() -> R) -> R {
    struct Undo<F: FnOnce(&mut Context)>(Option<F>);
    impl<F: FnOnce(&mut Context)> Drop for Undo<F> {
        fn drop(&mut self) {
            self.0.take().map(with);
        }
    }

    let _undo = Undo(Some(undo));
    work()
}

/// Runs `work` in a context of its own, which traces into `graph` or else is eager. Outer tapes do not see into it.
pub(crate) fn enter<R>(graph: Option<Graph>, work: impl FnOnce() -> R) -> R {
    replacing(Context { graph, ..Context::default() }, work)
}

/// Runs `work` in `inner` instead of the current context.
pub(crate) fn replacing<R>(inner: Context, work: impl FnOnce() -> R) -> R {
    let outer = CONTEXT.replace(inner);
    restoring(|context| *context = outer, work)
}

/// The graph that this thread is tracing, if any.
pub fn graph() -> Option<Graph> {
    with(|context| context.graph.clone())
}

/// Whether ops on this thread run at once, rather than being traced into a graph.
pub fn executing_eagerly() -> bool {
    with(|context| context.graph.is_none())
}

/// Runs `work` eagerly and out of sight of all tapes, even inside a traced function.
///
/// ```
/// # use ferroflow_core as tf;
/// let traced = tf::function(|x: tf::Tensor| {
///     let scale = tf::init_scope(|| tf::sqrt(16f32))?;
///     assert_eq!(scale.item::<f32>()?, 4.0);
///     (x * scale).eval()
/// });
/// assert_eq!(traced.call(tf::constant(2f32))?.item::<f32>()?, 8.0);
/// # tf::Result::<()>::Ok(())
/// ```
pub fn init_scope<R>(work: impl FnOnce() -> R) -> R {
    enter(None, work)
}

/// Runs `work` with `name/` before the names of the nodes that it traces.
pub fn name_scope<R>(name: &str, work: impl FnOnce() -> R) -> R {
    let outer_len = with(|context| {
        let outer_len = context.name_scope.len();
        context.name_scope.extend([name, "/"]);
        outer_len
    });
    restoring(|context| context.name_scope.truncate(outer_len), work)
}

/// A name with the current scopes before it.
pub(crate) fn scoped_name(name: &str) -> String {
    with(|context| format!("{}{name}", context.name_scope))
}

/// Runs `work` so that the nodes it adds wait for `nodes`.
pub fn with_controls<R>(nodes: &[usize], work: impl FnOnce() -> R) -> R {
    with(|context| context.controls.extend(nodes));
    restoring(|context| context.controls.truncate(context.controls.len() - nodes.len()), work)
}
