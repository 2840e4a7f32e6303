//! Indices written in Python's syntax.

use super::Index;
use crate::{IntoTensor, Result, error};

pub(super) fn parse(text: &str) -> Result<Vec<Index>> {
    let refuse = |item: &str| {
        error!(
            InvalidArgument,
            "{:?} in the index {text:?} is not a position, a start:stop:step, ... or None",
            item.trim()
        )
    };
    text.trim().split_terminator(',').map(|item| parse_item(item.trim()).ok_or_else(|| refuse(item))).collect()
}

fn parse_item(item: &str) -> Option<Index> {
    match item {
        "..." => return Some(Index::ELLIPSIS),
        "None" | "newaxis" | "np.newaxis" | "tf.newaxis" => return Some(Index::NEW_AXIS),
        _ => {}
    }
    let number = |part: &str| if part.is_empty() { Some(None) } else { part.parse::<i64>().ok().map(Some) };
    let range =
        |start: Option<i64>, end: Option<i64>| Index::range(start.map(i64::into_operand), end.map(i64::into_operand));
    match item.split(':').map(|part| number(part.trim())).collect::<Option<Vec<_>>>()?[..] {
        [position] => position.map(Index::from),
        [start, end] => Some(range(start, end)),
        [start, end, step] => Some(range(start, end).step(step.unwrap_or(1))),
        _ => None,
    }
}
