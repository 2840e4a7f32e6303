//! The marks with which release 0.1.0 noted a few quirks, as the dialects that have them.

use serde_json::Value;

use crate::dialect::Dialect;
use crate::saving::json::{children, walk};
use crate::saving::{DIALECT, OWN_KWARGS};

const DROPS_MASKS: &str = "ferroflow_drops_masks";
const CALL_MARKS: [(&str, Dialect); 2] =
    [("keras2_masks", Dialect::LAST_KERAS_2), ("ignores_mask", Dialect::of((3, 15)))];

pub(super) fn migrate(model: &mut Value) {
    walk(model, &mut |entry| {
        let mut dialect = None;
        let calls = entry.get_mut("inbound_nodes").map(children).unwrap_or_default();
        for own in calls.into_iter().filter_map(|call| call.get_mut(OWN_KWARGS)?.as_object_mut()) {
            let marked = CALL_MARKS.iter().filter(|(mark, _)| own.shift_remove(*mark).is_some());
            dialect = marked.last().map(|(_, dialect)| *dialect).or(dialect);
        }
        if let Some(dialect) = entry.get(DROPS_MASKS).map(|_| Dialect::CURRENT).or(dialect) {
            entry[DIALECT] = dialect.to_string().into();
        }
        true
    });
}
