//! The standard types as modules: containers show what they hold, and plain data holds nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, atomic};

use super::{Deferred, Module, Role, Saved, offer};
use crate::Result;

/// Says that a container is plain data if its items are.
macro_rules! plain_like {
    ($($item:ty),+) => {
        #[allow(dead_code, reason = "it cannot be called for an unsized type")]
        fn is_plain_data() -> bool {
            $(<$item>::is_plain_data())&&+
        }
    };
}

/// Declares types that stand for what they point to, each with its role while it is empty.
macro_rules! wrappers {
    ($([$($generics:tt)*] $type:ty, |$wrapper:ident| $content:expr, else $empty:ident $(, $plain:ty)?;)*) => {$(
        impl<$($generics)*> Module for $type {
            fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
                let $wrapper = self;
                if let Some(content) = $content {
                    T::visit(content, visitor);
                }
            }

            fn role(&self) -> Role<'_> {
                let $wrapper = self;
                $content.map_or(Role::$empty, |content| T::role(content))
            }

            fn training_state(&self) -> Option<(&str, &dyn Module)> {
                let $wrapper = self;
                T::training_state($content?)
            }

            fn deferred(&self) -> Option<&Deferred> {
                let $wrapper = self;
                T::deferred($content?)
            }

            fn check_saved(&self, saved: Saved<'_>) -> Result<()> {
                let $wrapper = self;
                $content.map_or(Ok(()), |content| T::check_saved(content, saved))
            }

            $(plain_like!($plain);)?
        }
    )*};
}

wrappers! {
    [T: Module] Option<T>, |option| option.as_ref(), else Absent, T;
    [T: Module] OnceLock<T>, |cell| cell.get(), else Unmade;
    [T: Module + ?Sized] Box<T>, |pointer| Some(pointer), else Absent;
    [T: Module + ?Sized] Arc<T>, |pointer| Some(pointer), else Absent;
    [T: Module + ?Sized] &T, |pointer| Some(pointer), else Absent;
}

impl<T: Module> Module for Mutex<T> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        // The caller may hold the lock on a counter or a log.
        if !T::is_plain_data() {
            offer("value", &*self.lock().unwrap_or_else(PoisonError::into_inner), visitor);
        }
    }
}

impl<T: Module> Module for RwLock<T> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        if !T::is_plain_data() {
            offer("value", &*self.read().unwrap_or_else(PoisonError::into_inner), visitor);
        }
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty where $($item:ty),+; |$list:ident| $items:expr;)*) => {$(
        impl<$($generics)*> Module for $type {
            fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
                let $list = self;
                for (index, item) in $items.into_iter().enumerate() {
                    if !matches!(item.role(), Role::Absent) {
                        visitor(&index.to_string(), item);
                    }
                }
            }

            fn role(&self) -> Role<'_> {
                Role::List
            }

            plain_like!($($item),+);
        }
    )*};
}

lists! {
    [T: Module] Vec<T> where T; |list| list;
    [T: Module] VecDeque<T> where T; |list| list;
    [T: Module] [T] where T; |list| list;
    [T: Module, const N: usize] [T; N] where T; |list| list;
    [A: Module, B: Module] (A, B) where A, B; |pair| [&pair.0 as &dyn Module, &pair.1];
    [A: Module, B: Module, C: Module] (A, B, C) where A, B, C; |triple| [&triple.0 as &dyn Module, &triple.1, &triple.2];
    [A: Module, B: Module, C: Module, D: Module] (A, B, C, D) where A, B, C, D;
        |four| [&four.0 as &dyn Module, &four.1, &four.2, &four.3];
}

fn visit_entries<'a, K: Display + 'a, T: Module + 'a>(
    entries: impl Iterator<Item = (&'a K, &'a T)>,
    visitor: &mut dyn FnMut(&str, &dyn Module),
) {
    let tracked = entries.filter(|(_, item)| !matches!(item.role(), Role::Absent));
    tracked.for_each(|(key, item)| visitor(&key.to_string(), item));
}

impl<K: Display + Send + Sync, T: Module> Module for BTreeMap<K, T> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        visit_entries(self.iter(), visitor);
    }

    plain_like!(T);
}

/// The entries are visited in the order of their names, so that every run lists the variables alike.
impl<K: Display + Send + Sync, T: Module, S: Send + Sync> Module for HashMap<K, T, S> {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        let mut entries = Vec::from_iter(self.iter().filter(|(_, item)| !matches!(item.role(), Role::Absent)));
        entries.sort_by_cached_key(|(key, _)| key.to_string());
        visit_entries(entries.into_iter(), visitor);
    }

    plain_like!(T);
}

/// Under the name that Python's checkpoints have for the state.
impl Module for crate::random::Generator {
    fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn Module)) {
        visitor("_state_var", self.state());
    }
}

/// Lets types that can hold no variable be a module's fields without a mark. Generics go in brackets before a type.
#[doc(hidden)]
#[macro_export]
macro_rules! plain_data {
    ($([$($generics:tt)*] $type:ty),* $(,)?) => {$(
        impl<$($generics)*> $crate::Module for $type {
            fn visit(&self, _: &mut dyn FnMut(&str, &dyn $crate::Module)) {}

            fn role(&self) -> $crate::internal::Role<'_> {
                $crate::internal::Role::Absent
            }

            #[allow(dead_code, reason = "it cannot be called for an unsized type")]
            fn is_plain_data() -> bool {
                true
            }
        }
    )*};
    ($($type:ty),* $(,)?) => {
        $crate::plain_data!($([] $type),*);
    };
}

plain_data!((), bool, char, f32, f64, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
plain_data!(str, String, std::borrow::Cow<'_, str>, std::path::Path, std::path::PathBuf);
plain_data!(std::time::Duration, std::time::Instant, std::num::NonZeroUsize);
plain_data!(atomic::AtomicBool, atomic::AtomicI32, atomic::AtomicI64, atomic::AtomicU32, atomic::AtomicU64);
plain_data!(atomic::AtomicUsize, BTreeSet<String>, HashSet<String>, std::ops::Range<usize>);
plain_data!([T: Send + Sync + ?Sized] std::marker::PhantomData<T>);
plain_data!([R] fn() -> R, [A, R] fn(A) -> R, [A, B, R] fn(A, B) -> R);
plain_data!(crate::Tensor, crate::Tensors, crate::NDArray, crate::TensorShape, crate::TensorSpec, crate::DType);
plain_data!(crate::F16, crate::BF16, crate::ByteString, crate::Error);
