//! An op's inputs, outputs and attributes, parsed from the few words that define them.
//!
//! A signature reads `(values: N * T, axis: Tidx) -> (output: T)`: each argument has a dtype or the name of a type
//! attribute, and a list has the name of its length too. Attributes are separated by `;`:
//!
//! | Declaration | Meaning |
//! |---|---|
//! | `keep_dims: bool = false`, `ksize: ints`, `dilations: ints = [1, 1]` | a kind, and perhaps a default |
//! | `padding: one of SAME VALID` | a string with a choice of values |
//! | `T in floats \| int32`, `out_type in index = int32` | a type, and the dtypes that it may be |
//!
//! An attribute that only the signature mentions is a length, or a type that may be anything.

use std::fmt;

use super::{AttrValue, Op};
use crate::{DType, Result, TensorShape, bail, ensure, error};

pub struct Schema {
    pub inputs: Vec<Arg>,
    pub outputs: Vec<Arg>,
    pub attrs: Vec<AttrDef>,
    pub has_input_lists: bool,
    /// Whether the op computes on floats, so that its half-precision calls go through float32.
    pub widens_halves: bool,
}

/// One declared input or output, which may be a list.
pub struct Arg {
    /// TensorFlow's name for it.
    pub name: &'static str,
    /// Its dtype, or the attribute that holds that.
    pub dtype: ArgType,
    /// The attribute that holds the length of a list of one dtype.
    pub length: Option<usize>,
}

/// Indices are into the attributes of the schema.
#[derive(Clone, Copy, PartialEq)]
pub enum ArgType {
    /// Always this dtype.
    Fixed(DType),
    /// The dtype in a `type` attribute.
    Attr(usize),
    /// A list whose items have the dtypes in a `types` attribute.
    Each(usize),
}

pub struct AttrDef {
    pub name: &'static str,
    pub kind: &'static str,
    pub default: Option<AttrValue>,
    pub dtypes: DTypeSet,
    choices: Vec<&'static str>,
    /// Whether the inputs imply its value.
    pub inferred: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct DTypeSet(u32);

impl DTypeSet {
    const ANY: Self = Self(u32::MAX);

    fn parse(text: &str) -> Self {
        let holds = |group: &str, dtype: DType| match group.trim() {
            "floats" => dtype.is_floating(),
            "halves" => dtype.is_half(),
            "ints" => dtype.is_integer(),
            "signed" => dtype.is_integer() && !dtype.is_unsigned(),
            "unsigned" => dtype.is_unsigned(),
            "index" => matches!(dtype, DType::Int32 | DType::Int64),
            "complex" => dtype.is_complex(),
            "real" => dtype.is_floating() || dtype.is_integer(),
            "numbers" => dtype.is_numeric(),
            "data" => !dtype.is_handle(),
            name => dtype == name.parse().expect("a schema names dtypes and groups of them"),
        };
        Self::of(DType::ALL.iter().copied().filter(|&dtype| text.split('|').any(|group| holds(group, dtype))))
    }

    pub(super) fn of(members: impl IntoIterator<Item = DType>) -> Self {
        Self(members.into_iter().fold(0, |bits, dtype| bits | 1 << dtype as u32))
    }

    #[inline]
    pub(crate) fn contains(self, dtype: DType) -> bool {
        self.0 & 1 << dtype as u32 != 0
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = DType> {
        DType::ALL.iter().copied().filter(move |&dtype| self.contains(dtype))
    }
}

impl fmt::Display for DTypeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(DType::name).collect::<Vec<_>>().join(", "))
    }
}

impl AttrDef {
    pub(crate) fn new(name: &'static str, kind: &'static str) -> Self {
        Self { name, kind, default: None, dtypes: DTypeSet::ANY, choices: Vec::new(), inferred: false }
    }

    /// A type that must be one of `dtypes`.
    pub(super) fn among(name: &'static str, dtypes: DTypeSet) -> Self {
        Self { dtypes, ..Self::new(name, "type") }
    }

    /// A string that must be one of `choices`.
    pub(super) fn one_of(name: &'static str, choices: Vec<&'static str>) -> Self {
        Self { choices, ..Self::new(name, "string") }
    }

    pub(super) fn of_kind(self, kind: &'static str) -> Self {
        Self { kind, ..self }
    }

    fn parse(text: &'static str) -> Self {
        let (declared, default) = text.split_once('=').map_or((text, None), |(left, right)| (left, Some(right.trim())));
        let mut attr = if let Some((name, dtypes)) = declared.split_once(" in ") {
            Self::among(name.trim(), DTypeSet::parse(dtypes))
        } else if let Some((name, choices)) = declared.split_once(": one of ") {
            Self::one_of(name.trim(), choices.split_whitespace().collect())
        } else {
            let (name, kind) = declared.split_once(':').expect("an attribute has a kind");
            Self::new(name.trim(), kind.trim())
        };
        attr.default = default.map(|text| parse_default(attr.kind, text).expect("a default is of its kind"));
        attr
    }

    /// Checks a value against the declaration, and converts it where only its spelling differs.
    pub(crate) fn accept(&self, value: AttrValue) -> Result<AttrValue> {
        let name = self.name;
        let value = match (self.kind, value) {
            ("float", AttrValue::Int(value)) => AttrValue::Float(value as f32),
            ("shape", AttrValue::Ints(sizes)) => AttrValue::Shape(sizes.into()),
            (kind, value) if value.list_len() == Some(0) => AttrValue::empty_list(kind).unwrap_or(value),
            (_, value) => value,
        };
        ensure!(value.kind() == self.kind, "attribute {name} must be of kind {}, not {value:?}", self.kind);
        match &value {
            AttrValue::Type(dtype) => self.check_dtype(*dtype)?,
            AttrValue::String(text) if !self.choices.is_empty() => {
                ensure!(
                    self.choices.iter().any(|choice| text == choice),
                    "{name} must be one of {}, not {:?}",
                    self.choices.join(", "),
                    String::from_utf8_lossy(text)
                );
            }
            _ => {}
        }
        Ok(value)
    }

    #[inline]
    pub(crate) fn check_dtype(&self, dtype: DType) -> Result<()> {
        ensure!(self.dtypes.contains(dtype), "{} must be one of {}, not {dtype}", self.name, self.dtypes);
        Ok(())
    }
}

fn parse_default(kind: &str, text: &str) -> Option<AttrValue> {
    let items = text.trim_matches(['[', ']']).split(',').map(str::trim);
    Some(match (kind, text) {
        (_, "[]") => AttrValue::empty_list(kind)?,
        ("int", _) => AttrValue::Int(text.parse().ok()?),
        ("float", _) => AttrValue::Float(text.parse().ok()?),
        ("bool", _) => AttrValue::Bool(text.parse().ok()?),
        ("type", _) => AttrValue::Type(text.parse().ok()?),
        ("string", _) => text.trim_matches('\'').into(),
        ("shape", "unknown") => AttrValue::Shape(TensorShape::unknown()),
        ("shape", "()") => AttrValue::Shape(TensorShape::scalar()),
        ("ints", _) => AttrValue::Ints(items.map(|item| item.parse().ok()).collect::<Option<_>>()?),
        ("floats", _) => AttrValue::Floats(items.map(|item| item.parse().ok()).collect::<Option<_>>()?),
        _ => return None,
    })
}

impl Schema {
    /// The schema of an op that is defined elsewhere, whose kernel takes half-precision floats as they are.
    pub(crate) fn new(inputs: Vec<Arg>, outputs: Vec<Arg>, mut attrs: Vec<AttrDef>) -> Self {
        for input in &inputs {
            let dtype = if let ArgType::Attr(attr) | ArgType::Each(attr) = input.dtype { Some(attr) } else { None };
            dtype.into_iter().chain(input.length).for_each(|attr| attrs[attr].inferred = true);
        }
        Self { has_input_lists: inputs.iter().any(Arg::is_list), inputs, outputs, attrs, widens_halves: false }
    }

    pub(super) fn parse(signature: &'static str, declarations: impl Iterator<Item = &'static str>) -> Self {
        let mut attrs: Vec<_> = declarations.flat_map(|text| text.split(';')).map(AttrDef::parse).collect();
        let (inputs, outputs) = signature.split_once("->").unwrap_or((signature, ""));
        let inputs = parse_args(inputs, &mut attrs, true);
        let outputs = parse_args(outputs, &mut attrs, false);
        // An op that takes bools as well only moves or compares elements.
        let computes = |attr: &AttrDef| attr.dtypes.contains(DType::Float16) && !attr.dtypes.contains(DType::Bool);
        let has_resource = inputs.iter().any(|arg| arg.dtype == ArgType::Fixed(DType::Resource));
        let widens_halves = attrs.iter().any(|attr| attr.inferred && computes(attr)) && !has_resource;
        Self { has_input_lists: inputs.iter().any(Arg::is_list), inputs, outputs, attrs, widens_halves }
    }

    pub(crate) fn attr(&self, name: &str) -> Result<&AttrDef> {
        self.attrs.iter().find(|attr| attr.name == name).ok_or_else(|| {
            let names: Vec<_> = self.attrs.iter().map(|attr| attr.name).collect();
            error!(InvalidArgument, "there is no attribute {name:?}; the attributes are: {}", names.join(", "))
        })
    }

    /// The declared argument behind each of `count` flat inputs. Lists of no given length share what the others leave.
    pub fn input_args(&self, op: &Op, count: usize) -> Result<smallvec::SmallVec<[&Arg; 6]>> {
        if !self.has_input_lists && count == self.inputs.len() {
            return Ok(self.inputs.iter().collect());
        }
        let given = |arg: &Arg| if arg.is_list() { arg.given_length(self, op) } else { Some(1) };
        let taken = self.inputs.iter().filter_map(given).fold(0, usize::saturating_add);
        let open = self.inputs.iter().filter(|arg| given(arg).is_none()).count();
        let share = count.saturating_sub(taken).checked_div(open).unwrap_or(0);
        // A list whose dtype is a variable needs an item to take it from, unless it is declared as possibly empty.
        let may_be_empty = |arg: &Arg| arg.length.is_some_and(|length| self.attrs[length].default.is_some());
        let needs_items = |arg: &Arg| matches!(arg.dtype, ArgType::Attr(_)) && !may_be_empty(arg);
        let lacks_items = self.inputs.iter().any(|arg| needs_items(arg) && given(arg).unwrap_or(share) == 0);
        if taken.saturating_add(share * open) != count || lacks_items {
            let names: Vec<_> = self.inputs.iter().map(|arg| arg.name).collect();
            bail!("{count} inputs do not fit the arguments ({})", names.join(", "));
        }
        Ok(self.inputs.iter().flat_map(|arg| std::iter::repeat_n(arg, given(arg).unwrap_or(share))).collect())
    }
}

impl Arg {
    pub(crate) fn is_list(&self) -> bool {
        self.length.is_some() || matches!(self.dtype, ArgType::Each(_))
    }

    fn given_length(&self, schema: &Schema, op: &Op) -> Option<usize> {
        let (ArgType::Each(attr), None) = (self.dtype, self.length) else {
            let AttrValue::Int(length) = op.given(schema.attrs[self.length?].name)? else { return None };
            return Some(usize::try_from(*length).unwrap_or(usize::MAX));
        };
        let AttrValue::Types(dtypes) = op.given(schema.attrs[attr].name)? else { return None };
        Some(dtypes.len())
    }
}

fn parse_args(text: &'static str, attrs: &mut Vec<AttrDef>, are_inputs: bool) -> Vec<Arg> {
    let mut find = |name: &'static str, kind| {
        let index = attrs.iter().position(|attr| attr.name == name).unwrap_or_else(|| {
            attrs.push(AttrDef::new(name, kind));
            attrs.len() - 1
        });
        attrs[index].inferred |= are_inputs;
        (index, attrs[index].kind)
    };
    let args = text.trim().trim_matches(['(', ')']).split(',').filter_map(|arg| arg.split_once(':'));
    args.map(|(name, dtype)| {
        let (length, dtype) = dtype.split_once('*').map_or((None, dtype), |(length, dtype)| (Some(length), dtype));
        let length = length.map(|length| find(length.trim(), "int").0);
        let dtype = match DType::ALL.iter().find(|known| known.name() == dtype.trim()) {
            Some(&fixed) => ArgType::Fixed(fixed),
            None => match find(dtype.trim(), "type") {
                (attr, "types") => ArgType::Each(attr),
                (attr, _) => ArgType::Attr(attr),
            },
        };
        Arg { name: name.trim(), dtype, length }
    })
    .collect()
}
