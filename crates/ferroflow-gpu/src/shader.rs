//! One launch of a shader, described as the parts of its text and the values that they stand for.
//!
//! The text is written only when the parts are new. A template defines `fn main(group: u32, thread: u32)`, and finds its
//! parameters in `p`. Sizes that are constants give faster code, and sizes that are parameters need no new code.

use std::fmt::Write;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use crate::Array;
use crate::adapter::Abilities;

/// The threads of a workgroup, unless a shader says otherwise.
pub(crate) const THREADS: usize = 256;

pub(crate) struct Shader<'a> {
    pub name: &'static str,
    pub key: Key,
    /// `None` is an optional array that is absent.
    pub arrays: Vec<Option<&'a Array>>,
    /// A bit for each array that is written.
    pub writes: u64,
    /// The first is the count of workgroups.
    pub parameters: SmallVec<[u32; 12]>,
    pub lanes: usize,
    threads: usize,
    parts: Vec<Part<'a>>,
}

/// All that a shader's text depends on.
#[derive(Default)]
pub(crate) struct Key(pub Vec<u8>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared whole")
    }
}

/// A word, or a word with a number after it.
#[derive(Clone, Copy)]
pub(crate) struct Name(&'static str, Option<usize>);

impl From<&'static str> for Name {
    fn from(word: &'static str) -> Self {
        Self(word, None)
    }
}

impl From<(&'static str, usize)> for Name {
    fn from((word, number): (&'static str, usize)) -> Self {
        Self(word, Some(number))
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0).and(self.1.map_or(Ok(()), |number| write!(f, "{number}")))
    }
}

enum Part<'a> {
    Text(&'static str),
    Generated(Box<dyn Fn() -> String + 'a>),
    Size(&'static str, usize),
    Flag(&'static str, bool),
    Binding { name: Name, element: &'static str, is_written: bool },
    Parameter(Name, &'static str),
}

/// How many floats a thread moves at once, if they come in runs of `len`.
pub(crate) fn lanes_for(len: usize) -> usize {
    if len.is_multiple_of(4) { 4 } else { 1 }
}

impl<'a> Shader<'a> {
    pub(crate) fn new(name: &'static str) -> Self {
        let shader = Self {
            name,
            key: Key(Vec::with_capacity(512)),
            arrays: Vec::with_capacity(12),
            writes: 0,
            parameters: SmallVec::new(),
            lanes: 1,
            threads: THREADS,
            parts: Vec::with_capacity(32),
        };
        shader.number("workgroups", 0)
    }

    /// Literals never change, so they count by where they are.
    fn with(mut self, part: Part<'a>, literal: &'static str, detail: impl Hash) -> Self {
        (literal.as_ptr().addr(), literal.len() as u32, detail).hash(&mut self.key);
        self.parts.push(part);
        self
    }

    pub(crate) fn text(self, text: &'static str) -> Self {
        self.with(Part::Text(text), text, ())
    }

    /// Text that `write` makes of `subject`, and of nothing else.
    pub(crate) fn generated<T: Hash + 'a>(self, subject: T, write: fn(&T) -> String) -> Self {
        let mut shader = self;
        (write as usize, &subject).hash(&mut shader.key);
        shader.parts.push(Part::Generated(Box::new(move || write(&subject))));
        shader
    }

    pub(crate) fn threads(mut self, threads: usize) -> Self {
        (threads as u32).hash(&mut self.key);
        Self { threads, ..self }
    }

    /// A `u32` constant.
    pub(crate) fn size(self, name: &'static str, value: usize) -> Self {
        self.with(Part::Size(name, value), name, value as u32)
    }

    /// A `bool` constant.
    pub(crate) fn flag(self, name: &'static str, value: bool) -> Self {
        self.with(Part::Flag(name, value), name, value)
    }

    /// Defines `Value` as a float or as four of them, `Bits` as as many words, and `narrow` as the first of four.
    pub(crate) fn lanes(self, lanes: usize) -> Self {
        Self { lanes, ..self }.size("LANES", lanes).text(match lanes {
            4 => "alias Value = vec4f; alias Bits = vec4u; fn narrow(quad: vec4f) -> Value { return quad; }",
            _ => "alias Value = f32; alias Bits = u32; fn narrow(quad: vec4f) -> Value { return quad.x; }",
        })
    }

    fn bind(mut self, name: Name, element: &'static str, array: Option<&'a Array>, is_written: bool) -> Self {
        self.writes |= u64::from(is_written).unbounded_shl(self.arrays.len() as u32);
        self.arrays.push(array);
        let detail = (name.1.map(|number| number as u16), element.as_ptr().addr(), element.len() as u8, is_written);
        self.with(Part::Binding { name, element, is_written }, name.0, detail)
    }

    /// An array of `element`s. One that is absent can be named, but not read.
    pub(crate) fn reads(
        self,
        name: impl Into<Name>,
        element: &'static str,
        array: impl Into<Option<&'a Array>>,
    ) -> Self {
        self.bind(name.into(), element, array.into(), false)
    }

    /// Likewise, an array that may be written and read.
    pub(crate) fn writes(
        self,
        name: impl Into<Name>,
        element: &'static str,
        array: impl Into<Option<&'a Array>>,
    ) -> Self {
        self.bind(name.into(), element, array.into(), true)
    }

    fn parameter(mut self, name: Name, kind: &'static str, word: u32) -> Self {
        self.parameters.push(word);
        self.with(Part::Parameter(name, kind), name.0, (name.1.map(|number| number as u16), kind.as_bytes()[0]))
    }

    /// A `u32` parameter.
    pub(crate) fn number(self, name: impl Into<Name>, value: usize) -> Self {
        self.parameter(name.into(), "u32", value as u32)
    }

    /// An `f32` parameter.
    pub(crate) fn float(self, name: &'static str, value: f32) -> Self {
        self.parameter(name.into(), "f32", value.to_bits())
    }

    pub(crate) fn source(&self, abilities: &Abilities) -> String {
        let (mut text, mut fields, mut binding) = (String::new(), String::new(), 0..);
        for part in &self.parts {
            _ = match part {
                Part::Text(literal) => writeln!(text, "{literal}"),
                Part::Generated(write) => writeln!(text, "{}", write()),
                Part::Size(name, value) => writeln!(text, "const {name} = {value}u;"),
                Part::Flag(name, value) => writeln!(text, "const {name} = {value};"),
                Part::Parameter(name, kind) => write!(fields, "{name}: {kind}, "),
                Part::Binding { name, element, is_written } => {
                    let (binding, access) =
                        (binding.next().unwrap_or(0), if *is_written { "read_write" } else { "read" });
                    writeln!(text, "@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;")
                }
            };
        }
        let (threads, subgroup) = (self.threads, abilities.subgroup);
        text + &format!("const THREADS = {threads}u; const SUBGROUP = {subgroup}u; struct Parameters {{ {fields} }}\n")
            + include_str!("entry.wgsl")
    }
}
