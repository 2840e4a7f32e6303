//! Finding all that a run would need and that is not supported, before any of it starts.

use std::collections::BTreeSet;

use tf::internal::Nesting;

use crate::import::Loaded;
use crate::operators::{self, control, tensorflow, variables};
use crate::prelude::*;

/// The operators and kinds of tensor that cannot run, in these subgraphs and in all that they call.
pub(crate) fn unsupported(loaded: &Loaded, mut pending: Vec<usize>) -> Result<BTreeSet<String>> {
    let model = tflite::Model::parse(&loaded.bytes)?;
    // Subgraphs may share their lists, so the file's size does not bound the work.
    let visits = Nesting::default();
    let mut seen = BTreeSet::new();
    let mut names = BTreeSet::new();
    while let Some(number) = pending.pop() {
        if !seen.insert(number) {
            continue;
        }
        let subgraph = model.subgraph(number)?;
        visits.count(subgraph.tensor_count())?;
        names.extend(subgraph.unsupported_tensors()?);
        for (position, operator) in subgraph.operators().enumerate() {
            let operator = operator?;
            let callees = control::callees(&operator)?;
            visits.count(1 + callees.len())?;
            pending.extend(callees.into_iter().map(|callee| callee as usize));
            if operator.name == "ASSIGN_VARIABLE" && variables::outgrows_reads(loaded, (number, position))? {
                names.insert("ASSIGN_VARIABLE of another shape than is read".to_owned());
            }
            match operators::find(&operator) {
                Some(_) => names.extend(tensorflow::unsupported_inside(loaded, &operator)?),
                None => names.extend([describe(&operator)]),
            }
        }
    }
    Ok(names)
}

fn describe(operator: &tflite::Operator) -> String {
    match operator.is_custom && tensorflow::flex_op(operator).is_none() {
        true => format!("{} (custom)", operator.name),
        false => operator.name.clone(),
    }
}

pub(crate) fn ensure_supported(loaded: &Loaded, subgraph: usize) -> Result<()> {
    let names = Vec::from_iter(unsupported(loaded, vec![subgraph])?);
    if names.is_empty() {
        return Ok(());
    }
    let has_custom = names.iter().any(|name| name.ends_with("(custom)"));
    let remedy = if has_custom { ". An op of your own can be added with CustomOp" } else { "" };
    Err(error!(Unimplemented, "these TensorFlow Lite ops are not supported: {}{remedy}", names.join(", ")))
}
