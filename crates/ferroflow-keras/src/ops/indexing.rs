//! Python's square brackets, as Keras saves them.

use serde_json::{Value, json};
use tf::Index;
use tf::internal::Op;

use super::Arguments;
use crate::config::unwrapped;
use crate::prelude::*;
use crate::saving::json::items;

fn parts(key: &Value) -> &[Value] {
    let is_list = unwrapped(key).is_array() && key["config"].get("dtype").is_none();
    if is_list { items(key) } else { std::slice::from_ref(key) }
}

pub(crate) fn get_item(arguments: &Arguments) -> Result<Tensor> {
    let bound = |value: &Value| (!value.is_null()).then(|| arguments.tensor_of(value)).transpose();
    let index = |part: &Value| {
        Ok(match (part["class_name"].as_str(), part) {
            (Some("__ellipsis__"), _) => Index::ELLIPSIS,
            (Some("__slice__"), _) => {
                let range = match (bound(&part["config"]["start"])?, bound(&part["config"]["stop"])?) {
                    (Some(start), Some(stop)) => Index::from(start..stop),
                    (Some(start), None) => Index::from(start..),
                    (None, Some(stop)) => Index::from(..stop),
                    (None, None) => Index::from(..),
                };
                range.step(Option::<i64>::from_json(&part["config"]["step"])?.unwrap_or(1))
            }
            (_, Value::Null) => Index::NEW_AXIS,
            (_, Value::Number(_)) => i64::from_json(part)?.into(),
            _ => arguments.tensor_of(part)?.into(),
        })
    };
    arguments.x()?.slice(parts(arguments.value("key")).iter().map(index).collect::<Result<Vec<_>>>()?)
}

/// What a position or a plain range picks from a list of sizes.
pub(crate) fn known_part(sizes: &[Value], key: &Value) -> Option<Value> {
    let [key] = parts(key) else { return None };
    let from_start = |position: i64| usize::try_from(position + if position < 0 { sizes.len() as i64 } else { 0 }).ok();
    if let Some(position) = key.as_i64() {
        return sizes.get(from_start(position)?).cloned();
    }
    let range = key.get("config").filter(|range| key["class_name"] == "__slice__" && range["step"].is_null())?;
    let bound = |name: &str, open| if range[name].is_null() { Some(open) } else { from_start(range[name].as_i64()?) };
    sizes.get(bound("start", 0)?..bound("stop", sizes.len())?).map(Value::from)
}

/// A key with its `...` spelled out as whole axes, because Keras 3 cannot read one from an `.h5` file.
pub(crate) fn without_ellipsis(key: &Value, rank: usize) -> Value {
    let is_ellipsis = |part: &Value| part["class_name"] == "__ellipsis__";
    let named = parts(key).iter().filter(|part| !part.is_null() && !is_ellipsis(part)).count();
    let Some(left) = rank.checked_sub(named).filter(|_| parts(key).iter().any(is_ellipsis)) else { return key.clone() };
    let whole = json!({"class_name": "__slice__", "config": {"start": null, "stop": null, "step": null}});
    let spelled = |part: &Value| if is_ellipsis(part) { vec![whole.clone(); left] } else { vec![part.clone()] };
    parts(key).iter().flat_map(spelled).collect()
}

/// The key that a `StridedSlice` with constant begins, ends and strides stands for.
pub(crate) fn key_of(op: &Op, bounds: &[Value]) -> Option<Value> {
    let bounds: Vec<Vec<i64>> = bounds.iter().map(|bound| Vec::from_json(bound).ok()).collect::<Option<_>>()?;
    let [begins, ends, strides] = &bounds[..] else { return None };
    let part = |(axis, ((begin, end), stride)): (usize, ((&i64, &i64), &i64))| {
        let is = |mask| matches!(op.attr(mask), Some(tf::AttrValue::Int(bits)) if axis < 64 && bits >> axis & 1 == 1);
        if is("ellipsis_mask") {
            json!({"class_name": "__ellipsis__", "config": {}})
        } else if is("new_axis_mask") {
            Value::Null
        } else if is("shrink_axis_mask") {
            json!(begin)
        } else {
            let (start, stop) = ((!is("begin_mask")).then_some(begin), (!is("end_mask")).then_some(end));
            json!({"class_name": "__slice__", "config": {"start": start, "stop": stop, "step": stride}})
        }
    };
    Some(begins.iter().zip(ends).zip(strides).enumerate().map(part).collect())
}
