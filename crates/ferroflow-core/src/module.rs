//! `tf.Module`: values that own variables.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;

use crate::Variable;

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
pub trait Module: Send + Sync {
    /// Calls `visitor` with each variable or module that this holds directly, and its name.
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module));

    #[doc(hidden)]
    fn role(&self) -> Role<'_> {
        Role::Object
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
    /// An empty `Option`.
    Absent,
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

macro_rules! wrappers {
    ($([$($generics:tt)*] $type:ty, |$wrapper:ident| $content:expr;)*) => {$(
        impl<$($generics)*> Module for $type {
            fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
                let $wrapper = self;
                if let Some(content) = $content {
                    T::visit(content, visitor);
                }
            }

            fn role(&self) -> Role<'_> {
                let $wrapper = self;
                $content.map_or(Role::Absent, |content| T::role(content))
            }
        }
    )*};
}

wrappers! {
    [T: Module] Option<T>, |option| option.as_ref();
    [T: Module] OnceLock<T>, |cell| cell.get();
    [T: Module + ?Sized] Box<T>, |pointer| Some(pointer);
    [T: Module + ?Sized] Arc<T>, |pointer| Some(pointer);
    [T: Module + ?Sized] &T, |pointer| Some(pointer);
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty, |$list:ident| $items:expr;)*) => {$(
        impl<$($generics)*> Module for $type {
            fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
                let $list = self;
                $items.into_iter().enumerate().for_each(|(index, item)| visitor(&index.to_string(), item));
            }

            fn role(&self) -> Role<'_> {
                Role::List
            }
        }
    )*};
}

lists! {
    [T: Module] Vec<T>, |list| list;
    [T: Module, const N: usize] [T; N], |list| list;
    [A: Module, B: Module] (A, B), |pair| [&pair.0 as &dyn Module, &pair.1];
    [A: Module, B: Module, C: Module] (A, B, C), |triple| [&triple.0 as &dyn Module, &triple.1, &triple.2];
}

impl<K: AsRef<str> + Send + Sync, T: Module> Module for BTreeMap<K, T> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        self.iter().for_each(|(name, item)| visitor(name.as_ref(), item));
    }
}

impl<K: AsRef<str> + Send + Sync, T: Module, S: Send + Sync> Module for std::collections::HashMap<K, T, S> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        self.iter().map(|(name, item)| (name.as_ref(), item)).collect::<BTreeMap<_, _>>().visit(visitor);
    }
}

/// A field as the derive sees it. Method lookup finds [`TrackedField`] first, if the field is a module, and otherwise
/// takes another reference and finds [`UntrackedField`].
pub struct Field<'a, T>(pub &'a T);

/// See [`Field`].
pub trait TrackedField {
    /// Shows the field to the visitor.
    fn offer(&self, name: &str, visitor: &mut dyn FnMut(&str, &dyn Module));
}

impl<T: Module> TrackedField for Field<'_, T> {
    fn offer(&self, name: &str, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        if !matches!(self.0.role(), Role::Absent) {
            visitor(name, self.0);
        }
    }
}

/// See [`Field`].
pub trait UntrackedField {
    /// Does nothing.
    fn offer(&self, _: &str, _: &mut dyn FnMut(&str, &dyn Module)) {}
}

impl<T> UntrackedField for &Field<'_, T> {}
