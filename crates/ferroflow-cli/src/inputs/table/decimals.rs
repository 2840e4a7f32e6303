//! Whether the commas in a table's numbers are decimal ones. In `1,234` alone there is no telling.

use anyhow::{Result, bail, ensure};

/// The commas and points in the numbers of one column. Examples come with their lines.
#[derive(Clone, Default)]
pub(super) struct Marks {
    comma: Option<(u64, String)>,
    has_decimal_comma: bool,
    doubtful_point: Option<(u64, String)>,
}

/// Whether `mark` could as well stand between thousands.
fn may_group(number: &str, mark: char) -> bool {
    let parts = number.trim_start_matches(['-', '+']).split_once(mark);
    parts.is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3)
}

impl Marks {
    pub(super) fn note(&mut self, line: u64, number: &str) {
        if number.contains(',') {
            self.comma.get_or_insert_with(|| (line, number.to_owned()));
            self.has_decimal_comma |= !may_group(number, ',');
        } else if self.doubtful_point.is_none() && may_group(number, '.') {
            self.doubtful_point = Some((line, number.to_owned()));
        }
    }
}

/// Fails if a number in the `used` columns is ambiguous, going by all those that are `numeric`.
pub(super) fn check(used: &[&Marks], numeric: &[&Marks]) -> Result<()> {
    let decimal = numeric.iter().filter(|marks| marks.has_decimal_comma).find_map(|marks| marks.comma.as_ref());
    if let Some((line, cell)) = used.iter().filter_map(|marks| marks.comma.as_ref()).min() {
        let is_certain = decimal.is_some();
        ensure!(is_certain, "line {line}: the comma in {cell:?} may mark decimals or thousands; write it without one");
    }
    let point = used.iter().filter_map(|marks| marks.doubtful_point.as_ref()).min();
    if let (Some((line, cell)), Some((_, other))) = (point, decimal) {
        bail!("line {line}: the point in {cell:?} may mark thousands, as {other:?} has a decimal comma; use one style");
    }
    Ok(())
}
