//! Scaled dot-product attention, in memory that is linear in the length.
//!
//! A thread keeps one query or one key in its registers, and its workgroup brings the other side past it a tile at a time.

use ferroflow_ir::attention::{Attention, dropout};
use ferroflow_kernels::attention::Sizes;

use crate::kernels::MATH;
use crate::shader::{Shader, lanes_for};
use crate::{Array, Error, Result, Stream};

/// A wider head does not fit in a thread's registers.
const WIDEST: usize = 128;
const THREADS: usize = 64;

/// An attention and its operands, which are laid out as [`Attention`] says.
pub struct Attending<'a> {
    /// What is computed.
    pub settings: Attention,
    /// The sizes of the operands.
    pub sizes: Sizes,
    /// The query, the key and the value.
    pub operands: [&'a Array; 3],
    /// Flags, and their shape, which broadcasts to `[batch, heads, queries, keys]`.
    pub mask: Option<(&'a Array, [usize; 4])>,
    /// Floats that are added to the scores, likewise.
    pub bias: Option<(&'a Array, [usize; 4])>,
    /// A random word for each query of each head, if there is dropout.
    pub seeds: Option<&'a Array>,
}

fn dropout_source((): &()) -> String {
    let rounds = dropout::ROUNDS.map(|(shift, factor)| format!("word = (word ^ (word >> {shift}u)) * {factor}u;"));
    let (step, rounds) = (dropout::KEY_STEP, rounds.concat());
    format!("fn dropout_hash(seed: u32, key: u32) -> u32 {{ var word = seed + key * {step}u; {rounds} return word; }}")
}

impl<'a> Attending<'a> {
    fn shader(&self, name: &'static str, template: &'static str) -> Result<Shader<'a>> {
        let Sizes { queries, keys, heads, groups, key_width, value_width, .. } = self.sizes;
        if key_width.max(value_width) > WIDEST {
            return Err(Error::Unsupported("its heads are wider than 128"));
        }
        let (lanes, settings) = (lanes_for(key_width | value_width), self.settings);
        let mut shader = Shader::new(name)
            .threads(THREADS)
            .text(MATH)
            .text(include_str!("attention.wgsl"))
            .text(template)
            .generated((), dropout_source)
            .lanes(lanes)
            .size("KEY_WIDTH", key_width / lanes)
            .size("VALUE_WIDTH", value_width / lanes)
            .size("TILE", if key_width + value_width > WIDEST { 8 } else { 16 })
            .flag("IS_CAUSAL", settings.causal)
            .flag("ZEROES_MASKED", settings.zeroes_masked)
            .flag("HAS_MASK", self.mask.is_some())
            .flag("HAS_BIAS", self.bias.is_some())
            .flag("HAS_DROPOUT", self.seeds.is_some())
            .reads("query", "Value", self.operands[0])
            .reads("key", "Value", self.operands[1])
            .reads("value", "Value", self.operands[2])
            .reads("mask", "f32", self.mask.map(|(mask, _)| mask))
            .reads("bias", "f32", self.bias.map(|(bias, _)| bias))
            .reads("seeds", "u32", self.seeds)
            .number("queries", queries)
            .number("keys", keys)
            .number("heads", heads)
            .number("groups", groups)
            .float("scale", settings.scale)
            .float("masked_score", settings.masked_score)
            .float("kept_scale", 1.0 / (1.0 - settings.dropout))
            .number("threshold", dropout::threshold(settings.dropout) as usize);
        for (name, operand) in [("mask_stride", self.mask), ("bias_stride", self.bias)] {
            let dims = operand.map_or([1; 4], |(_, dims)| dims);
            for axis in 0..4 {
                let stride = if dims[axis] == 1 { 0 } else { dims[axis + 1..].iter().product() };
                shader = shader.number((name, axis), stride);
            }
        }
        Ok(shader)
    }
}

impl Stream {
    /// The output, and `[batch, heads, 2, queries]` statistics: each softmax's greatest score and its sum.
    pub fn attention(&mut self, call: &Attending) -> Result<[Array; 2]> {
        let Sizes { batch, queries, heads, value_width, .. } = call.sizes;
        let rows = batch * heads * queries;
        let [output, statistics] = [self.allocate(rows * value_width)?, self.allocate(2 * rows)?];
        let shader: Shader = call.shader("attention", include_str!("attention_forward.wgsl"))?;
        let shader = shader.writes("output", "Value", &output).writes("statistics", "f32", &statistics);
        self.launch(shader, batch * heads * queries.div_ceil(THREADS))?;
        Ok([output, statistics])
    }

    /// The gradients of the query, the key and the value.
    pub fn attention_gradients(
        &mut self,
        call: &Attending,
        [output, statistics, doutput]: [&Array; 3],
    ) -> Result<[Array; 3]> {
        let Sizes { batch, queries, keys, heads, groups, .. } = call.sizes;
        let [query, key, value] = call.operands;
        let [dquery, dkey, dvalue] =
            [self.allocate(query.len())?, self.allocate(key.len())?, self.allocate(value.len())?];
        let expected = self.allocate(batch * heads * queries)?;
        let shader: Shader = call.shader("attention query gradient", include_str!("attention_dquery.wgsl"))?;
        let shader = shader
            .reads("output", "Value", output)
            .reads("statistics", "f32", statistics)
            .reads("doutput", "Value", doutput)
            .writes("expected", "f32", &expected)
            .writes("dquery", "Value", &dquery);
        self.launch(shader, batch * heads * queries.div_ceil(THREADS))?;

        let shader: Shader = call.shader("attention key gradient", include_str!("attention_dkey.wgsl"))?;
        let shader = shader
            .reads("statistics", "f32", statistics)
            .reads("doutput", "Value", doutput)
            .reads("expected", "f32", &expected)
            .writes("dkey", "Value", &dkey)
            .writes("dvalue", "Value", &dvalue);
        self.launch(shader, batch * groups * keys.div_ceil(THREADS))?;
        Ok([dquery, dkey, dvalue])
    }
}
