//! The policies of the layers inside a layer, such as an attention's projections, which have no configs of their own.
//!
//! Keras's way to record those is a `DTypePolicyMap` from layers' paths. Paths are made of names, which may be other ones
//! after a load, so a file that is written here also lists the parts by the fields that hold them.

use std::sync::Arc;

use regex::Regex;
use serde_json::{Map, Value, json};

use super::DTypePolicy;
use crate::AnyLayer;
use crate::prelude::*;
use crate::quantizers::QuantizationConfig;

/// Where a `DTypePolicyMap` that is written here lists the quantised parts by their fields. Keras ignores it.
const BY_FIELD: &str = "ferroflow_parts";

/// What a file says about the layers inside one that is still to be built.
#[derive(Clone)]
pub(crate) enum PartPolicies {
    /// The quantisation of the part at each path of fields. Every field ends in a slash.
    ByField(Vec<(String, QuantizationConfig)>),
    /// Keras's map, and the names that lead to the layer.
    ByName { map: Arc<[Rule]>, path: String },
}

/// An entry of a `DTypePolicyMap`.
pub(crate) struct Rule {
    key: String,
    /// None for a path that is no regular expression.
    pattern: Option<Regex>,
    policy: DTypePolicy,
}

/// The policy of the layer at `path`. Keras's paths may start with the names of models, which are not known here.
fn look_up(map: &[Rule], path: &str) -> Result<Option<DTypePolicy>> {
    if let Some(exact) = map.iter().find(|rule| rule.key == path) {
        return Ok(Some(exact.policy));
    }
    let ending = format!("/{path}");
    let mut matching = map.iter().filter(|rule| {
        let is_match = |pattern: &Regex| pattern.is_match(path) || pattern.is_match(&ending);
        rule.key.ends_with(&ending) || rule.pattern.as_ref().is_some_and(is_match)
    });
    let Some(first) = matching.next() else { return Ok(None) };
    match matching.find(|other| other.policy != first.policy) {
        Some(other) => bail!("the DTypePolicyMap has both {:?} and {:?} for {path:?}", first.key, other.key),
        None => Ok(Some(first.policy)),
    }
}

/// The policy of the layer called `name`, and those of its parts, from the `dtype` of its config.
pub(crate) fn read(dtype: &Value, name: &str) -> Result<(DTypePolicy, Option<PartPolicies>)> {
    let default = DTypePolicy::from_json(dtype)?;
    if let Some(parts) = dtype[BY_FIELD].as_object() {
        let part = |(fields, config): (&String, &Value)| Ok((fields.clone(), QuantizationConfig::from_json(config)?));
        return Ok((default, Some(PartPolicies::ByField(parts.iter().map(part).collect::<Result<_>>()?))));
    }
    let Some(entries) = dtype["config"]["policy_map"].as_object() else { return Ok((default, None)) };
    let rule = |(key, policy): (&String, &Value)| {
        let pattern = Regex::new(&format!("^(?:{key})$")).ok();
        Ok(Rule { key: key.clone(), pattern, policy: DTypePolicy::from_json_or(policy, default)? })
    };
    let map: Arc<[Rule]> = entries.iter().map(rule).collect::<Result<_>>()?;
    Ok((look_up(&map, name)?.unwrap_or(default), Some(PartPolicies::ByName { map, path: name.to_owned() })))
}

/// The `dtype` for the config of a layer that does not list its parts.
pub(crate) fn write(layer: &AnyLayer) -> Result<Value> {
    let (mut by_name, mut by_field) = (Map::new(), Map::new());
    let mut pending = vec![(layer.clone(), layer.name().to_owned(), String::new())];
    let mut seen = rustc_hash::FxHashSet::default();
    while let Some((outer, names, fields)) = pending.pop() {
        for (field, part) in outer.parts().layers.into_iter().filter(|(_, part)| seen.insert(part.address())) {
            let (names, fields) = (format!("{names}/{}", part.name()), format!("{fields}{field}/"));
            if let Some(config) = part.quantization_config() {
                by_name.insert(format!("(.*/)?{}", regex::escape(&names)), quantized_class(part.dtype_policy()));
                by_field.insert(fields.clone(), config.to_json()?);
            }
            pending.push((part, names, fields));
        }
    }
    let own = layer.dtype_policy().to_json()?;
    if by_field.is_empty() {
        return Ok(own);
    }
    let mut map = keras_class("DTypePolicyMap", json!({"default_policy": own, "policy_map": by_name}));
    map[BY_FIELD] = by_field.into();
    Ok(map)
}

/// A map takes no names for its policies.
fn quantized_class(policy: DTypePolicy) -> Value {
    let class = if policy.quantization_mode() == Some("int4") { "Int4DTypePolicy" } else { "QuantizedDTypePolicy" };
    let mode = policy.quantization.map(|mode| mode.to_string());
    keras_class(class, json!({"mode": mode, "source_name": policy.without_quantization().name()}))
}

fn keras_class(class: &str, config: Value) -> Value {
    json!({"module": "keras.dtype_policies", "class_name": class, "config": config, "registered_name": null})
}

impl PartPolicies {
    /// Gives the parts of a layer that has just been built their policies.
    pub(crate) fn hand_down(&self, layer: &AnyLayer) -> Result<()> {
        for (field, part) in layer.parts().layers {
            let inner = match self {
                Self::ByField(configs) => {
                    let prefix = format!("{field}/");
                    let inside = |(fields, config): &(String, QuantizationConfig)| {
                        Some((fields.strip_prefix(&prefix)?.to_owned(), config.clone()))
                    };
                    let inside: Vec<_> = configs.iter().filter_map(inside).collect();
                    if let Some((_, own)) = inside.iter().find(|(fields, _)| fields.is_empty()) {
                        part.quantize_when_built(own)?;
                    }
                    Self::ByField(inside)
                }
                Self::ByName { map, path } => {
                    let path = format!("{path}/{}", part.name());
                    look_up(map, &path)?.into_iter().try_for_each(|policy| part.set_policy(policy))?;
                    Self::ByName { map: map.clone(), path }
                }
            };
            if part.built() {
                inner.hand_down(&part)?;
            } else {
                part.state().part_policies = Some(inner);
            }
        }
        Ok(())
    }
}
