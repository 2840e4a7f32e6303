//! Ops on byte strings.

mod editing;
pub(crate) mod hashing;
pub(crate) mod numbers;
pub(crate) mod patterns;
mod splitting;
pub(crate) mod unicode;

use ferroflow_core::ByteString;
use ferroflow_core::internal::ops::Stored;

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    let families = [editing::ops, hashing::ops, numbers::ops, patterns::ops, splitting::ops, unicode::ops];
    families.into_iter().flat_map(|family| family()).map(OpDef::not_differentiable).collect()
}

/// The call's output, with `function` of each string of its first input.
fn map<T: Stored>(call: &Call, mut function: impl FnMut(&ByteString) -> Result<T>) -> Result<Tensor> {
    let mut output = call.allocate(0)?;
    for (out, string) in output.data_mut().iter_mut().zip(call.input(0).strings()) {
        *out = function(string)?;
    }
    Ok(output)
}

/// An op that makes one string of each.
pub(crate) fn each_string(name: &'static str, function: fn(&Call, &[u8]) -> Result<ByteString>) -> OpDef {
    OpDef::new(name, "(input: string) -> (output: string)")
        .shape_of_input(0)
        .kernel(move |call| map(call, |string| function(call, string)))
}

/// C's `isspace`.
fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_space(byte)).count()..]
}

fn trim(text: &[u8]) -> &[u8] {
    let text = trim_start(text);
    &text[..text.len() - text.iter().rev().take_while(|byte| is_space(byte)).count()]
}

/// Whether a byte of UTF-8 is the first of its character.
fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}
