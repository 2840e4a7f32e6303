//! A model's bytes. Each table's fields are numbered as in the file's schema.

use std::collections::HashMap;

use flatbuffers::{FlatBufferBuilder, Push, UnionWIPOffset, WIPOffset, field_index_to_field_offset};

use super::options::{Field, layout};
use super::versions::version;
use super::{Model, Operator, Quantization, Subgraph, Tensor, type_code};
use crate::error::{Result, ensure, error};
use crate::tflite::{Signature, names};
use crate::{ArrayData, Bytes, RawArray};

const SCHEMA_VERSION: i32 = 3;
/// Interpreters use constants where they lie in the file, with vector instructions.
const ALIGNMENT: usize = 16;
/// A flatbuffer's offsets have 31 bits. What is left over is for the tables.
const MOST_CONSTANT_BYTES: usize = (1 << 31) - (1 << 26);

/// Something that has been written, of any type.
type Written = WIPOffset<UnionWIPOffset>;

/// What a field of a table holds.
enum Slot {
    Byte(i8),
    Int(i32),
    Long(i64),
    Float(f32),
    Reference(Written),
}

/// The bytes of a `.tflite` file. Equal constants are stored once.
///
/// Fails if the model has a builtin, option or element type that the format lacks, or its constants take 2 GiB.
pub fn encode(model: &Model) -> Result<Vec<u8>> {
    let mut encoder = Encoder::default();
    // The first buffer is empty, and stands for no value.
    let empty = encoder.table([]);
    encoder.buffers.push(empty);

    let subgraphs = model.subgraphs.iter().map(|subgraph| encoder.subgraph(subgraph)).collect::<Result<Vec<_>>>()?;
    let signatures: Vec<_> = model.signatures.iter().map(|signature| encoder.signature(signature)).collect();
    let codes: Vec<_> = std::mem::take(&mut encoder.codes).into_iter().map(|code| encoder.code(code)).collect();
    let buffers = std::mem::take(&mut encoder.buffers);
    let fields = [
        (0, Slot::Int(SCHEMA_VERSION)),
        (1, encoder.vector(&codes)),
        (2, encoder.vector(&subgraphs)),
        (3, encoder.text(&model.description)),
        (4, encoder.vector(&buffers)),
        (7, encoder.vector(&signatures)),
    ];
    let root = encoder.table(fields);

    const HEADER_LEN: usize = 8;
    encoder.align_start_of(HEADER_LEN);
    encoder.builder.finish(root, Some("TFL3"));
    let (mut bytes, start) = encoder.builder.collapse();
    bytes.drain(..start);
    Ok(bytes)
}

/// A builtin's code and version.
type Code = (i32, i32);

#[derive(Default)]
struct Encoder {
    builder: FlatBufferBuilder<'static>,
    codes: Vec<Code>,
    buffers: Vec<Written>,
    /// The number of the buffer that holds each constant.
    stored: HashMap<Bytes, usize>,
    stored_len: usize,
}

impl Encoder {
    fn table(&mut self, fields: impl IntoIterator<Item = (usize, Slot)>) -> Written {
        let start = self.builder.start_table();
        for (field, slot) in fields {
            let place = field_index_to_field_offset(field as u16);
            match slot {
                Slot::Byte(value) => self.builder.push_slot_always(place, value),
                Slot::Int(value) => self.builder.push_slot_always(place, value),
                Slot::Long(value) => self.builder.push_slot_always(place, value),
                Slot::Float(value) => self.builder.push_slot_always(place, value),
                Slot::Reference(value) => self.builder.push_slot_always(place, value),
            }
        }
        self.builder.end_table(start).as_union_value()
    }

    fn vector<T: Push<Output: 'static>>(&mut self, items: &[T]) -> Slot {
        Slot::Reference(self.builder.create_vector(items).as_union_value())
    }

    fn numbers(&mut self, numbers: &[usize]) -> Slot {
        self.vector(&Vec::from_iter(numbers.iter().map(|&number| number as i32)))
    }

    fn text(&mut self, text: &str) -> Slot {
        Slot::Reference(self.builder.create_string(text).as_union_value())
    }

    /// Pads so that the next `len` bytes start aligned. A flatbuffer grows from its end, and the whole file's length is
    /// aligned in the same way.
    fn align_start_of(&mut self, len: usize) {
        while !(self.builder.unfinished_data().len() + len).is_multiple_of(ALIGNMENT) {
            self.builder.push(0u8);
        }
    }

    /// The number of the buffer that holds a value.
    fn buffer(&mut self, value: &RawArray) -> Result<usize> {
        let bytes = match &value.data {
            ArrayData::Bytes(bytes) => bytes.clone(),
            ArrayData::Strings(strings) => packed(strings).into(),
        };
        if let Some(&number) = self.stored.get(&bytes) {
            return Ok(number);
        }
        self.stored_len += bytes.len();
        ensure!(self.stored_len <= MOST_CONSTANT_BYTES, TooLarge, "the constants of a .tflite file must fit in 2 GiB");
        // A byte string is a vector of bytes that is copied whole, and has a zero after it.
        self.align_start_of(bytes.len() + 1);
        let data = self.builder.create_byte_string(&bytes).as_union_value();
        let buffer = self.table([(0, Slot::Reference(data))]);
        self.stored.insert(bytes, self.buffers.len());
        self.buffers.push(buffer);
        Ok(self.buffers.len() - 1)
    }

    fn subgraph(&mut self, subgraph: &Subgraph) -> Result<Written> {
        let tensors = subgraph.tensors.iter().map(|tensor| self.tensor(tensor)).collect::<Result<Vec<_>>>()?;
        let operators = subgraph.operators.iter().map(|operator| self.operator(operator, &subgraph.tensors));
        let operators = operators.collect::<Result<Vec<_>>>()?;
        let fields = [
            (0, self.vector(&tensors)),
            (1, self.numbers(&subgraph.inputs)),
            (2, self.numbers(&subgraph.outputs)),
            (3, self.vector(&operators)),
            (4, self.text(&subgraph.name)),
        ];
        Ok(self.table(fields))
    }

    fn tensor(&mut self, tensor: &Tensor) -> Result<Written> {
        let Tensor { name, dtype, .. } = tensor;
        let code = type_code(*dtype).ok_or_else(|| error!(Unsupported, "a .tflite file cannot hold {dtype}"))?;
        let sizes = tensor.shape.as_deref().unwrap_or_default();
        let fits = sizes.iter().flatten().all(|&size| i32::try_from(size).is_ok());
        ensure!(fits, Unsupported, "tensor {name:?} has an axis that is too long for a .tflite file");
        let with_unknown = |unknown: i32| Vec::from_iter(sizes.iter().map(|size| size.map_or(unknown, |n| n as i32)));

        let buffer = tensor.value.as_ref().map_or(Ok(0), |value| self.buffer(value))?;
        let mut fields = vec![(0, self.vector(&with_unknown(1))), (2, Slot::Int(buffer as i32)), (3, self.text(name))];
        if let Some(quantization) = &tensor.quantization {
            fields.push((4, Slot::Reference(self.quantization(quantization))));
        }
        if sizes.contains(&None) {
            fields.push((7, self.vector(&with_unknown(-1))));
        }
        fields.extend([(1, Slot::Byte(code)), (8, Slot::Byte(tensor.shape.is_some().into()))]);
        Ok(self.table(fields))
    }

    fn quantization(&mut self, Quantization { scales, zero_point, axis }: &Quantization) -> Written {
        let zero_points = vec![*zero_point; scales.len()];
        let fields = [(2, self.vector(scales)), (3, self.vector(&zero_points)), (6, Slot::Int(*axis as i32))];
        self.table(fields)
    }

    fn operator(&mut self, operator: &Operator, tensors: &[Tensor]) -> Result<Written> {
        let name = operator.name;
        let builtin = names::code(name).ok_or_else(|| error!(InvalidArgument, "there is no builtin {name}"))?;
        let code = (builtin, version(operator, tensors));
        let number = self.codes.iter().position(|&known| known == code).unwrap_or_else(|| {
            self.codes.push(code);
            self.codes.len() - 1
        });

        let layout = layout(name);
        let mut options = Vec::new();
        for (option, value) in &operator.options.0 {
            let field = layout.as_ref().and_then(|layout| layout.fields.split(' ').position(|field| field == *option));
            let field = field.ok_or_else(|| error!(InvalidArgument, "{name} has no option {option}"))?;
            options.push((field, self.option(value)));
        }
        let mut fields = vec![
            (0, Slot::Int(number as i32)),
            (1, self.numbers(&operator.inputs)),
            (2, self.numbers(&operator.outputs)),
        ];
        if let Some(layout) = layout {
            fields.extend([(4, Slot::Reference(self.table(options))), (3, Slot::Byte(layout.case as i8))]);
        }
        Ok(self.table(fields))
    }

    fn option(&mut self, value: &Field) -> Slot {
        match value {
            Field::Flag(flag) => Slot::Byte((*flag).into()),
            Field::Case(case) => Slot::Byte(*case),
            Field::Int(int) => Slot::Int(*int),
            Field::Long(long) => Slot::Long(*long),
            Field::Float(float) => Slot::Float(*float),
            Field::Ints(ints) => self.vector(ints),
            Field::Floats(floats) => self.vector(floats),
            Field::Text(text) => self.text(text),
        }
    }

    /// Old interpreters read the builtin's code from a byte, whose greatest value says that it does not fit.
    fn code(&mut self, (builtin, version): Code) -> Written {
        let narrow = i8::try_from(builtin).unwrap_or(i8::MAX);
        self.table([(2, Slot::Int(version)), (3, Slot::Int(builtin)), (0, Slot::Byte(narrow))])
    }

    fn signature(&mut self, signature: &Signature) -> Written {
        let fields = [
            (0, self.named_tensors(&signature.inputs)),
            (1, self.named_tensors(&signature.outputs)),
            (2, self.text(&signature.key)),
            (4, Slot::Int(signature.subgraph as i32)),
        ];
        self.table(fields)
    }

    fn named_tensors(&mut self, tensors: &[(String, i32)]) -> Slot {
        let mut entries = Vec::new();
        for (name, tensor) in tensors {
            let name = self.text(name);
            entries.push(self.table([(0, name), (1, Slot::Int(*tensor))]));
        }
        self.vector(&entries)
    }
}

/// The count of the strings, where each starts, where the last one ends, and then their bytes.
fn packed(strings: &[Vec<u8>]) -> Vec<u8> {
    let mut end = 4 * (strings.len() + 2);
    let mut words = vec![strings.len(), end];
    for string in strings {
        end += string.len();
        words.push(end);
    }
    words.into_iter().flat_map(|word| (word as u32).to_le_bytes()).chain(strings.concat()).collect()
}
