//! Classes that have names, and their numbers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use ferroflow::{self as tf, Tensor, keras};

use crate::inputs::cells::number;
use crate::inputs::names::listed;

/// The classes of a model, in the order of their numbers.
pub(super) struct Classes {
    pub names: Vec<String>,
    /// The number of each name that the data has.
    numbers: BTreeMap<String, usize>,
    /// The size of the model's output, if its loss takes targets that are one-hot.
    one_hot_width: Option<usize>,
}

/// Where a name is among `known`, as it is written or else in another letter case or as the same number.
pub(super) fn position(known: &[String], name: &str) -> Option<usize> {
    let exact = known.iter().position(|class| class == name);
    let value = number(name);
    let is_alike =
        |class: &String| class.to_lowercase() == name.to_lowercase() || value.is_some() && number(class) == value;
    exact.or_else(|| known.iter().position(is_alike))
}

impl Classes {
    /// Numbers the classes that were `found`: as `chosen` says, or else after those that the model was `trained` on.
    pub(super) fn new(
        found: BTreeSet<String>,
        chosen: &[String],
        trained: &[String],
        model: &keras::Model,
    ) -> Result<Self> {
        let width = model.outputs()?.single()?.shape().get(-1).context("the model's output has no classes")?;
        let known = if chosen.is_empty() { trained } else { chosen };
        let new = Vec::from_iter(found.iter().filter(|name| position(known, name).is_none()).cloned());
        let names = [known, &new].concat();
        let has_room = names.len() <= width.max(2);
        match (&new[..], known) {
            ([_, ..], _) if !chosen.is_empty() => bail!("--classes lacks {}", listed(&new)),
            ([_, ..], [_, ..]) if !has_room => bail!(
                "the model was trained on the classes {}, and has no room for {}; --classes numbers them anew",
                listed(known),
                listed(&new)
            ),
            _ => ensure!(
                has_room,
                "there are {} classes ({}), but the model's output has size {width}",
                names.len(),
                listed(&names)
            ),
        }
        let mut lowercase = BTreeSet::new();
        if let Some(twin) = new.iter().find(|name| !lowercase.insert(name.to_lowercase())) {
            log::warn!("the class {twin:?} differs from another only in letter case, and counts as one of its own");
        }
        let numbers =
            found.into_iter().filter_map(|name| position(&names, &name).map(|number| (name, number))).collect();
        let is_sparse = model.compiled_losses()?.iter().any(|loss| loss.class_name().starts_with("Sparse"));
        Ok(Self { names, numbers, one_hot_width: Some(width).filter(|&width| width > 1 && !is_sparse) })
    }

    /// The number of a class that was found.
    pub(super) fn number(&self, name: &str) -> usize {
        self.numbers[name]
    }

    /// Class numbers as the model's loss takes them.
    pub(super) fn encode(&self, numbers: Vec<usize>) -> tf::Result<Tensor> {
        match self.one_hot_width {
            Some(width) => tf::one_hot(numbers, width, ()),
            None => tf::constant(numbers),
        }
    }
}
