//! Keras's automatic names: `dense`, `dense_1`, and so on.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

thread_local! {
    static COUNTS: RefCell<FxHashMap<String, usize>> = RefCell::default();
}

/// `conv2d_transpose` for `Conv2DTranspose`, and `re_lu` for `ReLU`, as Keras has them.
pub(crate) fn snake_case(class: &str) -> String {
    let letters: Vec<char> = class.chars().filter(|letter| letter.is_alphanumeric() || *letter == '_').collect();
    let mut name = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let is_lower = |index: usize| letters.get(index).is_some_and(|letter| letter.is_lowercase());
        if letter.is_uppercase() && index > 0 && (is_lower(index - 1) || is_lower(index + 1)) {
            name.push('_');
        }
        name.extend(letter.to_lowercase());
    }
    name
}

/// `base` for the first of a kind, and `base_1` for the next.
pub(crate) fn numbered(base: &str, earlier: usize) -> String {
    if earlier == 0 { base.to_owned() } else { format!("{base}_{earlier}") }
}

/// The next free name for a class on this thread.
pub(crate) fn fresh(class: &str) -> String {
    let base = snake_case(class);
    COUNTS.with_borrow_mut(|counts| {
        let count = counts.entry(base.clone()).or_default();
        *count = count.saturating_add(1);
        numbered(&base, *count - 1)
    })
}

/// Keeps later automatic names from clashing with one that a loaded layer has.
pub(crate) fn reserve(name: &str) {
    let suffixed = name.rsplit_once('_').and_then(|(base, number)| Some((base, number.parse::<usize>().ok()?)));
    let (base, number) = suffixed.unwrap_or((name, 0));
    COUNTS.with_borrow_mut(|counts| {
        let count = counts.entry(base.to_owned()).or_default();
        *count = number.saturating_add(1).max(*count);
    });
}

pub(crate) fn reset() {
    COUNTS.take();
}
