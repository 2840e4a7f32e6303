//! Keras 3's operations, such as `keras.ops.add`, as layers without weights.

mod ragged;
mod raw;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};
use tf::internal::TensorId;

pub(crate) use raw::RAW_OP;

use super::op_layer::OpLayer;
use crate::config::unwrapped;
use crate::engine::notes::rows_of;
use crate::engine::{dtype_rule, ragged_rule};
use crate::ops::definitions::{self, Definition};
use crate::ops::{Arguments, Bound, indexing, operand_index, placeholder};
use crate::prelude::*;
use crate::saving::json::{from_tensor, items, to_tensor, walk};
use crate::saving::noted_dialect;
use crate::{AnyLayer, CallContext, Layer, Shared};

pub(crate) struct Operation {
    pub definition: &'static Definition,
    pub bound: Bound,
}

tf::plain_data!(Operation);

impl Layer for Operation {
    dtype_rule!(Untouched);
    ragged_rule!(|operation, x| operation.rule_for(x));

    fn call(&self, inputs: &Tensors, context: &CallContext) -> Result<Tensors> {
        let Self { definition, bound } = self;
        let arguments = Arguments { definition, bound, inputs, dialect: context.dialect };
        match inputs.first().and_then(rows_of) {
            Some(rows) => ragged::pooled(&arguments, rows).into_tensors(),
            None => (definition.run)(&arguments),
        }
    }

    fn class_name(&self) -> String {
        self.definition.class.to_owned()
    }

    fn is_operation(&self) -> bool {
        true
    }
}

/// The values of `tf.shape` and what is computed from them, as far as they are known while a model is revived.
/// Layers need them to know their inputs' sizes. A size that is not known is null.
#[derive(Default)]
pub(crate) struct KnownSizes(FxHashMap<TensorId, Value>);

pub(crate) fn exists(class: &str) -> bool {
    definitions::find(class).is_ok()
}

/// The name of the operation or plain op in an entry, if it does not run here.
pub(crate) fn unsupported(entry: &Value) -> Option<&str> {
    match entry["class_name"].as_str()? {
        RAW_OP => entry["config"]["op"].as_str().filter(|op| !raw::exists(op)),
        class => Some(class).filter(|class| !exists(class)),
    }
}

/// Whether an entry among a model's layers is an operation. In `.h5` files only the lack of layers' options tells.
pub(crate) fn is_operation(entry: &Value) -> bool {
    match entry["module"].as_str() {
        Some(module) => module.starts_with("keras.") && module.split('.').any(|part| part == "ops"),
        None => entry["config"].get("trainable").is_none() && entry["class_name"].as_str().is_some_and(exists),
    }
}

/// Applies the operation of a saved entry and call. `symbolic` gives the tensor that a value stands for, if any.
pub(crate) fn revive(
    name: &str,
    entry: &Value,
    call: &Value,
    symbolic: &dyn Fn(&Value) -> Option<Result<Tensor>>,
    sizes: &mut KnownSizes,
) -> Result<Tensors> {
    let class = entry["class_name"].as_str().unwrap_or_default();
    if class == RAW_OP {
        return raw::revive(name, &entry["config"], &call["args"][0], symbolic);
    }
    let (definition, dialect) = (definitions::find(class)?, noted_dialect(entry)?);
    let (mut bound, mut inputs) = (bind(definition, entry, call)?, Vec::new());
    let mut is_known = true;
    for value in bound.values_mut() {
        walk(value, &mut |value| {
            let Some(tensor) = symbolic(value) else { return true };
            let known = tensor.as_ref().ok().and_then(|tensor| sizes.0.get(&tensor.id()));
            let known = known.filter(|known| !items(known).contains(&Value::Null));
            is_known &= known.is_some();
            // A known size stays an input, which keeps the order of the model's layers.
            *value = known.cloned().unwrap_or_else(|| placeholder(inputs.len()));
            inputs.push(tensor);
            false
        });
    }
    let inputs = inputs.into_iter().collect::<Result<Tensors>>()?;
    let definition = specialized(Arguments { definition, bound: &bound, inputs: &inputs, dialect })?;
    let first = inputs.first();
    let known = match class {
        "Shape" => first.and_then(|input| input.shape().to_json().ok()),
        "GetItem" if !is_known => first
            .and_then(|input| sizes.0.get(&input.id()))
            .and_then(|sizes| indexing::known_part(items(sizes), bound.get("key")?)),
        _ if is_known => (definition.run)(&Arguments { definition, bound: &bound, inputs: &inputs, dialect })
            .and_then(|outputs| from_tensor(outputs.single()?))
            .map(|constant| unwrapped(&constant).clone())
            .ok()
            .filter(|value| value.is_i64() || !items(value).is_empty() && items(value).iter().all(Value::is_i64)),
        _ => None,
    };
    let operation = Shared::named(Operation { definition, bound }, name.to_owned());
    operation.set_dialect(dialect);
    let outputs = operation.apply(inputs)?;
    sizes.0.extend(outputs.first().map(Tensor::id).zip(known.filter(|known| !known.is_null())));
    Ok(outputs)
}

/// Two functions of TensorFlow 1 are one operation or another, going by their arguments.
fn specialized(arguments: Arguments) -> Result<&'static Definition> {
    let spec = |name| {
        let input = operand_index(arguments.value(name)).and_then(|index| arguments.inputs.get(index));
        input.cloned().map_or_else(|| to_tensor(arguments.value(name)), Ok).map(|tensor| tensor.spec().clone())
    };
    match arguments.definition.class {
        "DivV1" if spec("x1")?.dtype().is_integer() && spec("x2")?.dtype().is_integer() => {
            definitions::find("FloorDivide")
        }
        "DivV1" => definitions::find("Divide"),
        "WhereV1" if spec("condition")?.shape().rank() == spec("x1")?.shape().rank() => definitions::find("Where"),
        _ => definitions::find(arguments.definition.class),
    }
}

/// Gathers a call's arguments and its operation's config under the parameters' names, in their order.
fn bind(definition: &Definition, entry: &Value, call: &Value) -> Result<Bound> {
    let mut given = entry["config"].as_object().cloned().unwrap_or_default();
    // Some versions give every operation a dtype policy.
    given.retain(|key, value| key != "name" && !(key == "dtype" && value["class_name"] == "DTypePolicy"));
    given.extend(call["kwargs"].as_object().cloned().unwrap_or_default());
    let (args, parameters) = (items(&call["args"]), Vec::from_iter(definition.parameters(0)));
    if definition.is_variadic() {
        given.insert(parameters[0].to_owned(), args.into());
    } else {
        ensure!(args.len() <= parameters.len(), "{} takes no {} arguments", definition.class, args.len());
        given.extend(parameters.iter().map(|&name| name.to_owned()).zip(args.iter().cloned()));
    }
    if definition.is_open() {
        return Ok(given);
    }
    let names = (0..3).flat_map(|group| definition.parameters(group));
    let bound = names.filter_map(|name| given.shift_remove_entry(name)).collect();
    Config(given).refuse_unknown(&[], &[])?;
    Ok(bound)
}

/// The entry that Keras 3 writes for an operation or plain op, given the saved forms of its inputs.
pub(crate) fn saved(layer: &AnyLayer, operands: Vec<Value>) -> Result<Value> {
    let (definition, mut bound, original) = match (layer.get::<Operation>(), layer.get::<OpLayer>()) {
        (Some(operation), _) => (operation.definition, operation.bound.clone(), operation.definition.class),
        (_, Some(plain)) => raw::as_operation(&plain.op, &operands).map(|(to, bound)| (to, bound, plain.op.name()))?,
        _ => return Err(error!(Unimplemented, "reading a mask between layers cannot be saved; do it in a layer")),
    };
    let unsaved = |why: &str| error!(Unimplemented, "the op {original}{why} has no counterpart in Keras 3's files");
    let module = definition.module.ok_or_else(|| unsaved(""))?;
    for value in bound.values_mut() {
        walk(value, &mut |value| {
            if value["class_name"] == "__tuple__" {
                *value = unwrapped(value).clone();
            }
            let operand = operand_index(value).and_then(|index| operands.get(index));
            operand.map(|operand| *value = operand.clone()).is_none()
        });
    }
    let is_set = |name: &&str| bound.get(*name).is_some_and(|value| !matches!(value, Value::Null | Value::Bool(false)));
    if let Some(extra) = definition.parameters(2).find(is_set) {
        return Err(unsaved(&format!(" with {extra}")));
    }
    let mut config = json!({"name": layer.name()});
    for (name, value) in definition.parameters(1).filter_map(|name| Some((name, unwrapped(bound.get(name)?)))) {
        if value.to_string().contains("__keras_tensor__") {
            return Err(unsaved(&format!(" with a computed {name}")));
        }
        config[name] = value.clone();
    }
    // After an argument that is left out, the others go by name.
    let mut args = Vec::from_iter(definition.parameters(0).map_while(|name| bound.shift_remove(name)));
    let is_keyword = |name: &String| !(1..3).flat_map(|group| definition.parameters(group)).any(|own| own == name);
    let kwargs: Map<_, _> = bound.into_iter().filter(|(name, _)| is_keyword(name)).collect();
    if let ("GetItem", [x, key]) = (definition.class, &mut args[..]) {
        *key = indexing::without_ellipsis(key, items(&x["config"]["shape"]).len());
    } else {
        let is_integer = operands.first().is_some_and(|first| first["config"]["dtype"].to_string().contains("int"));
        args.iter_mut().for_each(|arg| lists_to_tensors(arg, is_integer || definition.takes_indices()));
    }
    if definition.is_variadic() {
        args = items(&args[0]).to_vec();
    }
    Ok(json!({
        "module": format!("keras.src.ops.{module}"),
        "class_name": definition.class,
        "config": config,
        "registered_name": definition.class,
        "inbound_nodes": [{"args": args, "kwargs": kwargs}],
    }))
}

/// TensorFlow takes a list of numbers for a tensor, and Keras 3 does not.
fn lists_to_tensors(argument: &mut Value, keeps_integers: bool) {
    walk(argument, &mut |value| {
        let Some(list) = value.is_array().then(|| to_tensor(value).ok()).flatten() else { return value.is_array() };
        let dtype = match list.dtype() {
            DType::Int64 if keeps_integers => "int32",
            DType::Int64 | DType::Float64 => "float32",
            dtype => dtype.name(),
        };
        *value = json!({"class_name": "__tensor__", "config": {"value": value.take(), "dtype": dtype}});
        false
    });
}
