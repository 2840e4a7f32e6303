//! A schema from the declarations of TensorFlow's `REGISTER_OP`, such as `values: N * T` and `T: {float, int32}`.

use super::AttrValue;
use super::schema::{Arg, ArgType, AttrDef, DTypeSet, Schema};
use crate::{DType, Result, bail, ensure, error};

/// Each kind of attribute, and the kind of a list of those.
const KINDS: [(&str, &str); 7] = [
    ("int", "ints"),
    ("float", "floats"),
    ("bool", "bools"),
    ("string", "strings"),
    ("type", "types"),
    ("shape", "shapes"),
    ("tensor", "tensors"),
];

/// The least that an integer attribute may be, or the fewest items that a list may have.
pub(crate) struct Minimum {
    pub attr: &'static str,
    least: i64,
}

impl Minimum {
    pub(crate) fn check(&self, value: &AttrValue) -> Result<()> {
        let (attr, least) = (self.attr, self.least);
        match (value, value.list_len()) {
            (&AttrValue::Int(value), _) => ensure!(value >= least, "{attr} must be {least} or more, not {value}"),
            (_, Some(len)) => ensure!(len as i64 >= least, "{attr} must have {least} items or more, not {len}"),
            _ => bail!("{attr} is neither an int nor a list, and so cannot have a minimum"),
        }
        Ok(())
    }
}

pub(crate) fn declared_schema(
    inputs: &[&'static str],
    outputs: &[&'static str],
    attrs: &[&'static str],
) -> Result<(Schema, Vec<Minimum>)> {
    let quoting = |text: &'static str| move |error: crate::Error| error.context(format_args!("{text:?}"));
    let declared = attrs.iter().map(|text| attribute(text).map_err(quoting(text))).collect::<Result<Vec<_>>>()?;
    let (attrs, minimums): (Vec<_>, Vec<_>) = declared.into_iter().unzip();
    let arguments = |texts: &[&'static str]| {
        texts.iter().map(|text| argument(text, &attrs).map_err(quoting(text))).collect::<Result<Vec<_>>>()
    };
    let (inputs, outputs) = (arguments(inputs)?, arguments(outputs)?);

    let names = Vec::from_iter(attrs.iter().map(|attr| attr.name).chain(inputs.iter().map(|input| input.name)));
    if let Some(name) = names.iter().enumerate().find_map(|(at, name)| names[..at].contains(name).then_some(name)) {
        bail!("{name} is declared twice");
    }
    Ok((Schema::new(inputs, outputs, attrs), minimums.into_iter().flatten().collect()))
}

fn named(text: &'static str) -> Result<(&'static str, &'static str)> {
    let parts = text.split_once(':').map(|(name, rest)| (name.trim(), rest.trim()));
    let is_word = |name: &str| !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    parts.filter(|(name, _)| is_word(name)).ok_or_else(|| error!(InvalidArgument, "it must read `name: kind`"))
}

/// A dtype under TensorFlow's C++ name or its Python one.
fn dtype(name: &str) -> Result<DType> {
    match name.trim_start_matches("DT_").to_lowercase().as_str() {
        "half" => Ok(DType::Float16),
        "float" => Ok(DType::Float32),
        "double" => Ok(DType::Float64),
        name => name.parse(),
    }
}

fn argument(text: &'static str, attrs: &[AttrDef]) -> Result<Arg> {
    let (name, kind) = named(text)?;
    let find = |name: &str, kind: &str| attrs.iter().position(|attr| attr.name == name.trim() && attr.kind == kind);
    let (length, item) = kind.split_once('*').map_or((None, kind), |(length, item)| (Some(length), item.trim()));
    let not_declared = |length| error!(InvalidArgument, "the length {length} is not declared as an int attribute");
    let length = length.map(|length| find(length, "int").ok_or_else(|| not_declared(length.trim()))).transpose()?;
    let dtype = match (find(item, "type"), find(item, "types").filter(|_| length.is_none())) {
        (Some(attr), _) => ArgType::Attr(attr),
        (_, Some(attr)) => ArgType::Each(attr),
        _ => ArgType::Fixed(dtype(item).map_err(|_| error!(InvalidArgument, "{item} is no dtype or type attribute"))?),
    };
    Ok(Arg { name, dtype, length })
}

/// `name: kind`, and then perhaps `>= least` and `= default`.
fn attribute(text: &'static str) -> Result<(AttrDef, Option<Minimum>)> {
    let (name, rest) = named(text)?;
    let equals_sign = rest.match_indices('=').map(|(at, _)| at).find(|&at| !rest[..at].ends_with('>'));
    let (rest, default) = equals_sign.map_or((rest, None), |at| (&rest[..at], Some(rest[at + 1..].trim())));
    let (kind, least) = rest.split_once(">=").map_or((rest, None), |(kind, least)| (kind, Some(least)));
    let minimum = least.map(|least| number(least).map(|least| Minimum { attr: name, least })).transpose()?;

    let mut attr = match kind.trim().strip_prefix("list(").and_then(|item| item.strip_suffix(')')) {
        Some(item) => {
            let item = single_attribute(name, item.trim())?;
            let list = KINDS.iter().find(|(single, _)| *single == item.kind).map_or(item.kind, |(_, list)| list);
            item.of_kind(list)
        }
        None => single_attribute(name, kind.trim())?,
    };
    attr.default = default.map(|default| attr.accept(value(attr.kind, default)?)).transpose()?;
    Ok((attr, minimum))
}

fn single_attribute(name: &'static str, kind: &'static str) -> Result<AttrDef> {
    if let Some((kind, _)) = KINDS.iter().find(|(known, _)| *known == kind) {
        return Ok(AttrDef::new(name, kind));
    }
    let members = Vec::from_iter(kind.trim_matches(['{', '}']).split(',').map(str::trim));
    if let Some(choices) = members.iter().map(|member| unquoted(member)).collect() {
        return Ok(AttrDef::one_of(name, choices));
    }
    let mut dtypes = Vec::new();
    for member in members {
        let group: fn(&DType) -> bool = match member {
            "numbertype" => |dtype| dtype.is_numeric(),
            "realnumbertype" => |dtype| dtype.is_floating() || dtype.is_integer(),
            _ => {
                dtypes.push(dtype(member).map_err(|_| error!(InvalidArgument, "{member} is no kind or dtype"))?);
                continue;
            }
        };
        dtypes.extend(DType::ALL.iter().copied().filter(group));
    }
    Ok(AttrDef::among(name, DTypeSet::of(dtypes)))
}

fn unquoted(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| error!(InvalidArgument, "{} cannot be read as a value of its kind", text.trim()))
}

fn value(kind: &str, text: &str) -> Result<AttrValue> {
    fn items<T>(list: &str, item: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        list.trim_matches(['[', ']']).split(',').map(str::trim).filter(|text| !text.is_empty()).map(item).collect()
    }
    let string = |text: &str| match unquoted(text) {
        Some(text) => Ok(crate::ByteString::from(text)),
        None => bail!("a string must be in quotes, but {text} is not"),
    };
    Ok(match kind {
        "int" => AttrValue::Int(number(text)?),
        "float" => AttrValue::Float(number(text)?),
        "bool" => AttrValue::Bool(number(text)?),
        "string" => AttrValue::String(string(text)?),
        "type" => AttrValue::Type(dtype(text)?),
        "ints" => AttrValue::Ints(items(text, number)?),
        "floats" => AttrValue::Floats(items(text, number)?),
        "bools" => AttrValue::Bools(items(text, number)?),
        "strings" => AttrValue::Strings(items(text, string)?),
        "types" => AttrValue::Types(items(text, dtype)?),
        _ if text == "[]" => AttrValue::Ints(Vec::new()),
        _ => return Err(error!(Unimplemented, "a default of kind {kind} is not supported")),
    })
}
