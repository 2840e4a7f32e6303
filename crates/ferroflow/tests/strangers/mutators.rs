//! Ways to damage a file. Those that know its syntax keep it readable, so that the damage reaches what lies behind the parser.

use fastrand::Rng;
use ferroflow_formats::proto::{self, AttrKind};
use serde_json::{Value, json};

/// Numbers at which sizes, axes and indices tend to go wrong.
fn awkward(random: &mut Rng) -> i64 {
    const NUMBERS: [i64; 16] =
        [0, 0, 1, 1, 2, 3, 5, 9, -1, -1, -2, 255, i32::MAX as i64, i32::MIN as i64, i64::MAX, i64::MIN];
    NUMBERS[random.usize(..NUMBERS.len())]
}

/// Cuts a file short, or overwrites some of its bytes.
pub fn bytes(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    if bytes.is_empty() || random.u8(..16) == 0 {
        bytes.truncate(random.usize(..=bytes.len()));
        return bytes;
    }
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        match random.u8(..4) {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes[at] = random.u8(..),
            _ => bytes[at & !3..]
                .iter_mut()
                .zip((awkward(random) as i32).to_le_bytes())
                .for_each(|(old, new)| *old = new),
        }
    }
    bytes
}

/// Changes a few of the small 32-bit words in a FlatBuffer: its sizes, indices and options, rather than its weights.
pub fn words(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    let mut small: Vec<_> =
        bytes.as_chunks_mut().0.iter_mut().filter(|word| (-1..64).contains(&i32::from_le_bytes(**word))).collect();
    for _ in 0..random.usize(1..3) {
        let (at, value) =
            (random.usize(..small.len()), if random.bool() { random.i32(0..32) } else { awkward(random) as i32 });
        *small[at] = value.to_le_bytes();
    }
    bytes
}

/// Joins pieces of NumPy's syntax at random.
pub fn index(_: &[u8], random: &mut Rng) -> Vec<u8> {
    let piece = |_| match random.usize(..12) {
        choice @ ..8 => [":", ":", ":", ",", ",", "...", "None", "é"][choice].to_owned(),
        _ => awkward(random).to_string() + [":", ","][random.usize(..2)],
    };
    (0..5).map(piece).collect::<String>().into_bytes()
}

/// Replaces or removes a few values in a JSON document.
pub fn json(original: &[u8], random: &mut Rng) -> Vec<u8> {
    fn paths(value: &Value, path: String, found: &mut Vec<String>) {
        match value {
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(at, item)| paths(item, format!("{path}/{at}"), found))
            }
            Value::Object(fields) => fields.iter().for_each(|(key, item)| paths(item, format!("{path}/{key}"), found)),
            _ => {}
        }
        found.push(path);
    }

    let (mut document, mut found): (Value, _) =
        (serde_json::from_slice(original).expect("a fixture is JSON"), Vec::new());
    paths(&document, String::new(), &mut found);
    for _ in 0..random.usize(1..4) {
        let other = document.pointer(&found[random.usize(..found.len())]).cloned().unwrap_or_default();
        let Some(value) = document.pointer_mut(&found[random.usize(..found.len())]) else { continue };
        match (value, random.u8(..5)) {
            (Value::Bool(flag), 1..) => *flag = !*flag,
            (Value::Array(items), 1..3) => drop(items.pop()),
            (Value::Array(items), 3) => items.extend(items.first().cloned()),
            (value @ Value::Number(_), 1..) | (value, 0) => *value = awkward(random).into(),
            (value, 1) => *value = [json!(null), json!([]), json!(""), json!({})][random.usize(..4)].clone(),
            (value, _) => *value = other,
        }
    }
    document.to_string().into_bytes()
}

/// The value of a protobuf's field, as far as it can be told without a schema.
#[derive(Clone)]
enum Field {
    Number(u64),
    Fixed(Vec<u8>),
    Bytes(Vec<u8>),
    Message(Message),
}

/// Each field's tag and value.
type Message = Vec<(u64, Field)>;

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..len)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

fn put_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn parse(mut bytes: &[u8]) -> Option<Message> {
    let mut message = Message::new();
    while !bytes.is_empty() {
        let tag = take_varint(&mut bytes).filter(|tag| tag >> 3 != 0)?;
        let field = match tag & 7 {
            0 => Field::Number(take_varint(&mut bytes)?),
            kind @ (1 | 5) => Field::Fixed(bytes.split_off(..if kind == 1 { 8 } else { 4 })?.to_vec()),
            2 => {
                let len = take_varint(&mut bytes)? as usize;
                let content = bytes.split_off(..len)?;
                let inner = parse(content).filter(|_| !content.iter().all(u8::is_ascii_graphic));
                inner.map_or_else(|| Field::Bytes(content.to_vec()), Field::Message)
            }
            _ => return None,
        };
        message.push((tag, field));
    }
    Some(message)
}

fn encode(message: &Message) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (tag, field) in message {
        put_varint(&mut bytes, *tag);
        let mut put_sized = |content: &[u8]| {
            put_varint(&mut bytes, content.len() as u64);
            bytes.extend(content);
        };
        match field {
            Field::Bytes(content) => put_sized(content),
            Field::Message(inner) => put_sized(&encode(inner)),
            Field::Number(number) => put_varint(&mut bytes, *number),
            Field::Fixed(content) => bytes.extend(content),
        }
    }
    bytes
}

/// For each field, the tags that lead to it, which stand for its meaning, and the positions that do.
fn places(message: &Message, tags: &[u64], positions: &[usize], found: &mut Vec<(Vec<u64>, Vec<usize>)>) {
    for (position, (tag, field)) in message.iter().enumerate() {
        let place = ([tags, &[*tag]].concat(), [positions, &[position]].concat());
        if let Field::Message(inner) = field {
            places(inner, &place.0, &place.1, found);
        }
        found.push(place);
    }
}

/// The message that holds a field, and its position there.
fn holder<'a>(message: &'a mut Message, positions: &[usize]) -> Option<(&'a mut Message, usize)> {
    match (positions, positions[0] < message.len()) {
        (_, false) => None,
        (&[last], _) => Some((message, last)),
        _ => match &mut message[positions[0]].1 {
            Field::Message(inner) => holder(inner, &positions[1..]),
            _ => None,
        },
    }
}

/// Changes, removes or repeats a few fields of a protobuf, or gives them the value of another of the same meaning.
pub fn protobuf(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let (mut root, mut found) = (parse(original).expect("a fixture is a protobuf"), Vec::new());
    places(&root, &[], &[], &mut found);
    for _ in 0..random.usize(1..6) {
        let (tags, positions) = &found[random.usize(..found.len())];
        let alike = Vec::from_iter(found.iter().filter(|(others, _)| others == tags));
        let other = holder(&mut root, &alike[random.usize(..alike.len())].1).map(|(message, at)| message[at].clone());
        let (Some(other), Some((message, at))) = (other, holder(&mut root, positions)) else { continue };
        match (&mut message[at].1, random.u8(..8)) {
            (_, 0) => drop(message.remove(at)),
            (_, 1) => message.insert(at, other),
            (Field::Number(number), 2..6) => *number = awkward(random) as u64,
            (Field::Bytes(content), 2) if content.starts_with(b"{\"") => *content = json(content, random),
            (Field::Bytes(content), 2..4) if !content.iter().all(u8::is_ascii_graphic) => {
                *content = bytes(content, random)
            }
            _ => message[at] = other,
        }
    }
    encode(&root)
}

/// Changes what a GraphDef computes: an edge, an op, a constant's sizes or integers, or an attribute.
pub fn graph(original: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut graph: proto::GraphDef = proto::decode(original).expect("a fixture is a graph");
    let functions = graph.library.iter_mut().flat_map(|library| &mut library.function);
    let mut bodies = Vec::from_iter(functions.map(|function| &mut function.node_def));
    bodies.retain(|body| !body.is_empty());
    for _ in 0..random.usize(1..4) {
        let nodes = if bodies.is_empty() || random.bool() {
            &mut graph.node
        } else {
            &mut **pick(&mut bodies, random).unwrap()
        };
        let other = pick(nodes, random).unwrap().clone();
        let node = pick(nodes, random).unwrap();
        match random.u8(..8) {
            0 if node.input.len() == other.input.len() => (node.op, node.attr) = (other.op, other.attr),
            0..3 if !node.input.is_empty() && !other.input.is_empty() => {
                *pick(&mut node.input, random).unwrap() = other.input[0].clone()
            }
            _ => {
                node.attr.values_mut().filter_map(|attr| attr.value.as_mut()).for_each(|value| attribute(value, random))
            }
        }
    }
    proto::encode(&graph)
}

fn pick<'a, T>(items: &'a mut [T], random: &mut Rng) -> Option<&'a mut T> {
    items.get_mut(random.usize(..items.len().max(1)))
}

fn resize(shape: &mut proto::TensorShapeProto, random: &mut Rng) {
    match random.u8(..4) {
        0 => drop(shape.dim.pop()),
        1 => shape.dim.insert(0, proto::Dim { size: 1 }),
        _ => pick(&mut shape.dim, random).into_iter().for_each(|dim| dim.size = awkward(random)),
    }
}

fn attribute(value: &mut AttrKind, random: &mut Rng) {
    match value {
        AttrKind::Tensor(tensor) if random.bool() && [3, 9].contains(&tensor.dtype) => {
            let mut content = tensor.tensor_content.to_vec();
            let words = content.as_chunks_mut().0;
            pick(words, random).into_iter().for_each(|word| *word = (awkward(random) as i32).to_le_bytes());
            tensor.tensor_content = content.into();
            pick(&mut tensor.int_val, random).into_iter().for_each(|number| *number = awkward(random) as i32);
        }
        AttrKind::Tensor(tensor) => {
            // Without its content a constant is zeros, of whatever shape.
            tensor.tensor_content.clear();
            resize(tensor.tensor_shape.get_or_insert_default(), random);
        }
        _ if random.bool() => {}
        AttrKind::Shape(shape) => resize(shape, random),
        AttrKind::I(number) => *number = awkward(random),
        AttrKind::B(flag) => *flag = !*flag,
        AttrKind::S(text) if text == b"NHWC" => *text = b"NCHW".into(),
        AttrKind::S(text) if text == b"SAME" => *text = b"VALID".into(),
        AttrKind::List(list) => pick(&mut list.i, random).into_iter().for_each(|number| *number = awkward(random)),
        _ => {}
    }
}
