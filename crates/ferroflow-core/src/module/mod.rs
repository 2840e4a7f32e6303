//! `tf.Module`: values that own variables.

mod containers;
mod restoring;

use std::any::Any;

pub use restoring::{Deferred, Saved, SavedObject};
use rustc_hash::FxHashSet;

use crate::{Result, Variable};

/// Something that owns variables, directly or through other modules. Derive it.
///
/// Optimizers, checkpoints and Keras find variables through it, under the names of the fields that lead to them.
///
/// ```
/// # extern crate ferroflow_core as ferroflow;
/// use ferroflow::{self as tf, Module};
///
/// #[derive(Module)]
/// struct Affine {
///     scale: tf::Variable,
///     offsets: Vec<tf::Variable>,
///     label: String,
/// }
/// # fn main() -> tf::Result<()> {
/// let offsets = vec![tf::Variable::new(0f32)?, tf::Variable::new(1f32)?];
/// let affine = Affine { scale: tf::Variable::new(2f32)?, offsets, label: "demo".into() };
/// affine.scale.set_trainable(false);
/// assert_eq!(affine.trainable_variables(), affine.offsets);
/// # Ok(()) }
/// ```
///
/// Every field must be a module. Numbers, text, tensors and the standard containers of modules are. A field of any other
/// type does not compile until it is marked `#[module(skip)]`, so that no variable goes untrained by accident.
///
/// ```compile_fail,E0277
/// # extern crate ferroflow_core as ferroflow;
/// struct Head(ferroflow::Variable);
///
/// #[derive(ferroflow::Module)]
/// struct Network(Head);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Module`, so variables inside it would not be trained or saved",
    note = "derive `Module` for it, or mark the field `#[module(skip)]` if it holds no variables"
)]
pub trait Module: Send + Sync {
    /// Calls `visitor` with each variable or module that this holds directly, and its name.
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module));

    #[doc(hidden)]
    fn role(&self) -> Role<'_> {
        Role::Object
    }

    /// Whether no value of the type holds a variable, so that a lock around one need not be taken.
    #[doc(hidden)]
    fn is_plain_data() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// What a checkpoint keeps besides the fields, such as a compiled model's optimizer.
    #[doc(hidden)]
    fn training_state(&self) -> Option<(&str, &dyn Module)> {
        None
    }

    /// Where a restore can wait, while this has variables still to make.
    #[doc(hidden)]
    fn deferred(&self) -> Option<&Deferred> {
        None
    }

    /// Refuses values that a checkpoint has under the right names, but for something else.
    #[doc(hidden)]
    fn check_saved(&self, _: Saved<'_>) -> Result<()> {
        Ok(())
    }

    /// All variables, each once, in the order of the fields.
    fn variables(&self) -> Vec<Variable> {
        let mut found = Vec::new();
        collect(self, &mut found);
        let mut seen = FxHashSet::default();
        found.retain(|variable| seen.insert(variable.handle().id()));
        found
    }

    /// Those of the [`variables`](Self::variables) that are trainable.
    fn trainable_variables(&self) -> Vec<Variable> {
        self.variables().into_iter().filter(Variable::trainable).collect()
    }
}

fn collect(module: &(impl Module + ?Sized), found: &mut Vec<Variable>) {
    match module.role() {
        Role::Variable(variable) => found.push(variable.clone()),
        _ => module.visit(&mut |_, child| collect(child, found)),
    }
}

/// What a module is, for file formats that treat kinds differently.
pub enum Role<'a> {
    /// It has named children.
    Object,
    /// Its children are named by their positions.
    List,
    /// Plain data, or an empty `Option`.
    Absent,
    /// A cell that will be filled later.
    Unmade,
    /// A variable.
    Variable(&'a Variable),
    /// An object that another crate recognises, such as a layer.
    Known(&'a dyn Any),
}

impl Module for Variable {
    fn visit(&self, _: &mut dyn FnMut(&str, &dyn Module)) {}

    fn role(&self) -> Role<'_> {
        Role::Variable(self)
    }
}

/// Shows a field to a visitor, unless there is nothing in it to track.
pub fn offer(name: &str, field: &impl Module, visitor: &mut dyn FnMut(&str, &dyn Module)) {
    if !matches!(field.role(), Role::Absent) {
        visitor(name, field);
    }
}
