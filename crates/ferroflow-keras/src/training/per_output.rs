//! Arguments of `compile` that are given once, for each output in order, or by the outputs' names.

use serde_json::Value;

use crate::losses::{AnyLoss, Loss};
use crate::metrics::AnyMetric;
use crate::prelude::*;

#[derive(Clone, Debug, Default)]
pub(crate) enum PerOutput<T> {
    #[default]
    Nothing,
    All(T),
    Each(Vec<Option<T>>),
    Named(Vec<(String, T)>),
}

impl<T> PerOutput<T> {
    /// What applies to each of the outputs with these names.
    pub(crate) fn spread(&self, names: &[String], what: &str) -> Result<Vec<Option<&T>>> {
        let listed = names.join(", ");
        Ok(match self {
            Self::Nothing => vec![None; names.len()],
            Self::All(item) => vec![Some(item); names.len()],
            Self::Each(items) => {
                ensure!(
                    items.len() == names.len(),
                    "{what} has {} entries, but the model's outputs are {listed}",
                    items.len()
                );
                items.iter().map(Option::as_ref).collect()
            }
            Self::Named(items) => {
                if let Some((unknown, _)) = items.iter().find(|(name, _)| !names.contains(name)) {
                    bail!("{what} names {unknown:?}, but the model's outputs are {listed}");
                }
                names.iter().map(|name| items.iter().find(|(given, _)| given == name).map(|(_, item)| item)).collect()
            }
        })
    }

    pub(crate) fn items(&self) -> Vec<&T> {
        match self {
            Self::Nothing => Vec::new(),
            Self::All(item) => vec![item],
            Self::Each(items) => items.iter().flatten().collect(),
            Self::Named(items) => items.iter().map(|(_, item)| item).collect(),
        }
    }

    pub(crate) fn to_json(&self, write: impl Fn(&T) -> Result<Value>) -> Result<Value> {
        match self {
            Self::Nothing => Ok(Value::Null),
            Self::All(item) => write(item),
            Self::Each(items) => items.iter().map(|item| item.as_ref().map_or(Ok(Value::Null), &write)).collect(),
            Self::Named(items) => items.iter().map(|(name, item)| Ok((name.clone(), write(item)?))).collect(),
        }
    }

    pub(crate) fn from_json(value: &Value, read: impl Fn(&Value) -> Result<T>) -> Result<Self> {
        Ok(match crate::config::unwrapped(value) {
            Value::Null => Self::Nothing,
            Value::Array(items) => Self::Each(
                items.iter().map(|item| (!item.is_null()).then(|| read(item)).transpose()).collect::<Result<_>>()?,
            ),
            Value::Object(items) if !items.contains_key("class_name") => {
                let given = items.iter().filter(|(_, item)| !item.is_null());
                Self::Named(given.map(|(name, item)| Ok((name.clone(), read(item)?))).collect::<Result<_>>()?)
            }
            item => Self::All(read(item)?),
        })
    }
}

/// The `loss` of `compile`: one for all outputs, an array or tuple with one for each, or `()` for none but those that
/// layers add.
#[derive(Clone, Debug, Default)]
pub struct Losses(pub(crate) PerOutput<AnyLoss>);

/// The `metrics` of `compile`: an array or tuple of names and metrics, or `()` for none. A model with several outputs
/// takes such a list as one metric for each.
#[derive(Clone, Debug, Default)]
pub struct Metrics(pub(crate) PerOutput<Vec<AnyMetric>>);

/// The factor of each output's loss: an array in the outputs' order, or by name.
#[derive(Clone, Debug, Default)]
pub struct LossWeights(pub(crate) PerOutput<f64>);

impl Losses {
    /// A loss for each of the outputs with these names.
    pub fn named(losses: impl IntoIterator<Item = (impl Into<String>, impl Into<AnyLoss>)>) -> Self {
        Self(PerOutput::Named(losses.into_iter().map(|(name, loss)| (name.into(), loss.into())).collect()))
    }

    fn list(losses: Vec<AnyLoss>) -> Self {
        Self(if losses.is_empty() {
            PerOutput::Nothing
        } else {
            PerOutput::Each(losses.into_iter().map(Some).collect())
        })
    }
}

impl Metrics {
    /// A list of metrics for each output, in order.
    pub fn per_output(lists: impl IntoIterator<Item = impl Into<Metrics>>) -> Self {
        Self(PerOutput::Each(lists.into_iter().map(|list| Some(list.into().flat())).collect()))
    }

    /// A list of metrics for each of the outputs with these names.
    pub fn named(lists: impl IntoIterator<Item = (impl Into<String>, impl Into<Metrics>)>) -> Self {
        Self(PerOutput::Named(lists.into_iter().map(|(name, list)| (name.into(), list.into().flat())).collect()))
    }

    fn list(metrics: Vec<AnyMetric>) -> Self {
        Self(if metrics.is_empty() { PerOutput::Nothing } else { PerOutput::All(metrics) })
    }

    pub(crate) fn flat(&self) -> Vec<AnyMetric> {
        self.0.items().into_iter().flatten().cloned().collect()
    }
}

impl LossWeights {
    /// A factor for each of the outputs with these names, and 1 for the others.
    pub fn named(factors: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Self {
        Self(PerOutput::Named(factors.into_iter().map(|(name, factor)| (name.into(), factor)).collect()))
    }
}

impl<const N: usize> From<[f64; N]> for LossWeights {
    fn from(factors: [f64; N]) -> Self {
        factors.to_vec().into()
    }
}

impl From<Vec<f64>> for LossWeights {
    fn from(factors: Vec<f64>) -> Self {
        Self(PerOutput::Each(factors.into_iter().map(Some).collect()))
    }
}

impl From<AnyLoss> for Losses {
    fn from(loss: AnyLoss) -> Self {
        Self(PerOutput::All(loss))
    }
}

impl From<&str> for Losses {
    fn from(name: &str) -> Self {
        AnyLoss::from(name).into()
    }
}

impl<L: Loss> From<L> for Losses {
    fn from(loss: L) -> Self {
        AnyLoss::from(loss).into()
    }
}

macro_rules! lists {
    ($($list:ident of $item:ty),*) => {$(
        impl<T: Into<$item>, const N: usize> From<[T; N]> for $list {
            fn from(items: [T; N]) -> Self {
                Self::list(items.into_iter().map(Into::into).collect())
            }
        }

        impl<T: Into<$item>> From<Vec<T>> for $list {
            fn from(items: Vec<T>) -> Self {
                Self::list(items.into_iter().map(Into::into).collect())
            }
        }

        lists!(@ $list, $item: () (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f));
    )*};
    (@ $list:ident, $item:ty: $(($($type:ident $value:ident),*))*) => {$(
        impl<$($type: Into<$item>),*> From<($($type,)*)> for $list {
            fn from(($($value,)*): ($($type,)*)) -> Self {
                Self::list(vec![$($value.into()),*])
            }
        }
    )*};
}

lists!(Losses of AnyLoss, Metrics of AnyMetric);
