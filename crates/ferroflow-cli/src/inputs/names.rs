//! Names of columns, fields and inputs, which people write in more than one way.

use anyhow::{Result, ensure};
use ferroflow_model::Port;

/// Whether two names differ only in letter case and in what stands between their words.
pub fn is_same(first: &str, second: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|&letter| !letter.is_whitespace() && !"_-.#".contains(letter)).flat_map(char::to_lowercase)
    }
    first == second || letters(first).next().is_some() && letters(first).eq(letters(second))
}

/// Where `wanted` is among `names`: as it is written, or else as [`is_same`] has it. Fails if two fit equally.
pub fn position(names: &[impl AsRef<str>], wanted: &str) -> Result<Option<usize>> {
    let matching = |is_match: fn(&str, &str) -> bool| {
        Vec::from_iter((0..names.len()).filter(|&position| is_match(names[position].as_ref(), wanted)))
    };
    let exact = matching(|name, wanted| name == wanted);
    let found = if exact.is_empty() { matching(is_same) } else { exact };
    ensure!(found.len() < 2, "numbers {} and {} are both named {wanted:?}", found[0] + 1, found[1] + 1);
    Ok(found.first().copied())
}

/// Where each port is among `names`, if all are: by their own names, or else by their aliases.
pub fn of_ports(names: &[impl AsRef<str>], ports: &[Port]) -> Result<Option<Vec<usize>>> {
    let by_name: Option<_> = ports.iter().map(|port| position(names, &port.name)).collect::<Result<_>>()?;
    // Keras 2 counts its names from `input_1`, so only `input_0` tells that positions are meant.
    let has_misleading_name = |port: &Port| is_same(&port.name, "input_0") && port.alias.as_deref() != Some("input_0");
    if by_name.is_some() || ports.len() == 1 || ports.iter().any(has_misleading_name) {
        return Ok(by_name);
    }
    ports.iter().map(|port| port.alias.as_ref().map_or(Ok(None), |alias| position(names, alias))).collect()
}

/// The names for a message, with only the first few of very many.
pub fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 20;
    let shown = Vec::from_iter(names.iter().take(MOST).map(AsRef::as_ref)).join(", ");
    if names.len() > MOST { format!("{shown} and {} more", names.len() - MOST) } else { shown }
}
