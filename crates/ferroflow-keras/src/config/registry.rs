//! Users' own classes: those of the whole process, and those of one load.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::choice::{Family, Maker};

/// Values by their type and a name, such as the [`Maker`] of a class.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registry(BTreeMap<(TypeId, String), Arc<dyn Any + Send + Sync>>);

impl Registry {
    pub(crate) fn insert<T: Any + Send + Sync>(&mut self, name: &str, value: T) {
        self.0.insert((TypeId::of::<T>(), name.to_owned()), Arc::new(value));
    }

    pub(crate) fn add_class<T: Family + ?Sized>(&mut self, class: &str, make: Maker<T>) {
        self.insert(without_package(class), make);
    }

    fn get<T: Any + Clone>(&self, name: &str) -> Option<T> {
        self.0.get(&(TypeId::of::<T>(), name.to_owned()))?.downcast_ref().cloned()
    }

    /// Runs `body`, in which this thread looks here first.
    pub(crate) fn during<R>(&self, body: impl FnOnce() -> R) -> R {
        struct End;
        impl Drop for End {
            fn drop(&mut self) {
                SCOPES.with_borrow_mut(Vec::pop);
            }
        }
        SCOPES.with_borrow_mut(|scopes| scopes.push(self.clone()));
        let _end = End;
        body()
    }
}

pub(crate) static GLOBAL: RwLock<Registry> = RwLock::new(Registry(BTreeMap::new()));

thread_local! {
    /// The innermost comes last.
    static SCOPES: RefCell<Vec<Registry>> = const { RefCell::new(Vec::new()) };
}

/// What the innermost scope has under a name, or else the process.
pub(crate) fn look_up<T: Any + Clone>(name: &str) -> Option<T> {
    let scoped = SCOPES.with_borrow(|scopes| scopes.iter().rev().find_map(|scope| scope.get(name)));
    scoped.or_else(|| GLOBAL.read().get(name))
}

pub(super) fn registered<T: Family + ?Sized>(class: &str) -> Option<Maker<T>> {
    look_up(class)
}

/// Python registers classes as `package>Class`.
pub(super) fn without_package(class: &str) -> &str {
    class.rsplit('>').next().unwrap_or(class)
}
