//! A quantised weight: its variables as Keras stores them, and the products and lookups that read them.

use super::encoding::{INT4_RANGE, pack, round_blocks, unpack};
use super::{AbsMaxQuantizer, Mode, QuantizationConfig};
use crate::layers::geometry::{rank_of, size};
use crate::prelude::*;
use crate::{BuildContext, Weight};

/// What a weight is to its layer, which decides the values that share a scale.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Geometry {
    /// A kernel, of which the layer sums over the axes `summed`. With int8 the scales of the others are in the order `kept`,
    /// and have the shape `scale_shape`. With int4 it is reshaped to a matrix with a row for each term.
    Kernel { summed: Vec<usize>, kept: Vec<usize>, scale_shape: Vec<usize> },
    /// Embeddings, whose rows have the scales.
    Table,
    /// The transpose of such a table, in every array.
    TransposedTable,
}

impl Geometry {
    /// The kernel of a `Dense`.
    pub(crate) fn matrix(columns: usize) -> Self {
        Self::Kernel { summed: vec![0], kept: vec![1], scale_shape: vec![columns] }
    }
}

/// The variables that stand for one weight, in Keras's order.
#[derive(Debug, Module)]
pub struct QuantizedWeight {
    codes: Variable,
    /// With blocks it multiplies the codes, and otherwise it divides them.
    scale: Variable,
    zero_point: Option<Variable>,
    /// The block of each term. Keras stores it for the sake of modes that reorder the terms.
    g_idx: Option<Variable>,
    #[module(skip)]
    layout: Layout,
}

#[derive(Debug)]
struct Layout {
    config: QuantizationConfig,
    geometry: Geometry,
    /// That of the float weight.
    shape: Vec<usize>,
}

/// The note on a `g_idx`: the size of the blocks, of consecutive terms, that it must describe.
struct Blocks(usize);

fn blocks_of_terms(terms: usize, block_size: usize) -> Result<Tensor> {
    math::floordiv(tf::range(size(terms)?), size(block_size.min(terms).max(1)))
}

/// Refuses a value for a `g_idx` that groups the terms otherwise than the products do. Other weights may have any value.
pub(crate) fn check_groups(weight: &Variable, value: impl FnOnce() -> Result<Tensor>) -> Result<()> {
    let Some(&Blocks(block_size)) = weight.note() else { return Ok(()) };
    let given = tf::cast(value()?, DType::Int32)?.to_vec::<i32>()?;
    if given != blocks_of_terms(given.len(), block_size)?.to_vec::<i32>()? {
        let name = weight.name();
        return Err(error!(Unimplemented, "{name:?} must put each {block_size} consecutive terms in one group"));
    }
    Ok(())
}

impl Layout {
    /// The count of terms in each sum, and the count of sums.
    fn terms_and_columns(&self) -> (usize, usize) {
        let size = |axes: &[usize]| axes.iter().map(|&axis| self.shape[axis]).product();
        match &self.geometry {
            Geometry::Kernel { summed, kept, .. } => (size(summed), size(kept)),
            Geometry::Table => (self.shape[1], self.shape[0]),
            Geometry::TransposedTable => (self.shape[0], self.shape[1]),
        }
    }

    /// The shapes of the codes and of the scales.
    fn stored_shapes(&self) -> (Vec<usize>, Vec<usize>) {
        let (terms, columns) = self.terms_and_columns();
        let codes = match (&self.geometry, self.config.mode) {
            (_, Mode::Int8) => self.shape.clone(),
            (Geometry::Kernel { .. }, _) => vec![terms, columns.div_ceil(2)],
            (Geometry::Table, _) => vec![columns, terms.div_ceil(2)],
            (Geometry::TransposedTable, _) => vec![terms.div_ceil(2), columns],
        };
        let scales = match (&self.geometry, self.config.mode.block_size()) {
            (Geometry::Kernel { scale_shape, .. }, _) if self.config.mode == Mode::Int8 => scale_shape.clone(),
            (_, None) => vec![columns],
            (Geometry::Table, Some(size)) => vec![columns, terms.div_ceil(size)],
            (_, Some(size)) => vec![terms.div_ceil(size), columns],
        };
        (codes, scales)
    }

    /// The codes, the scales and any zero points for a float weight.
    fn encode(&self, weight: &Tensor) -> Result<Vec<Tensor>> {
        let is_finite = tf::reduce_all(math::is_finite(weight), ())?.item::<bool>()?;
        ensure!(is_finite, "a weight with NaNs or infinities cannot be quantised");
        match &self.geometry {
            Geometry::Kernel { summed, kept, scale_shape } if self.config.mode == Mode::Int8 => {
                let [codes, scale] = self.round(weight, summed)?;
                let order = Vec::from_iter(summed.iter().chain(kept).map(|&axis| axis as i64));
                Ok(vec![tf::cast(codes, DType::Int8)?, tf::reshape(tf::transpose(scale, order), &scale_shape[..])?])
            }
            Geometry::Kernel { .. } => {
                let (terms, columns) = self.terms_and_columns();
                self.encode_matrix(&tf::reshape(weight, [terms, columns])?, 0)
            }
            Geometry::Table => self.encode_matrix(weight, 1),
            Geometry::TransposedTable => transposed(&self.encode_matrix(&tf::transpose(weight, ())?, 1)?),
        }
    }

    fn encode_matrix(&self, matrix: &Tensor, terms_axis: usize) -> Result<Vec<Tensor>> {
        let mut arrays = match self.config.mode.block_size() {
            Some(size) if terms_axis == 0 => round_blocks(matrix, size)?.into(),
            Some(size) => transposed(&round_blocks(&tf::transpose(matrix, ())?, size)?)?,
            None => {
                let [codes, scale] = self.round(matrix, &[terms_axis])?;
                vec![codes, tf::reshape(scale, [-1])?]
            }
        };
        arrays[0] = if self.config.mode == Mode::Int8 { tf::cast(&arrays[0], DType::Int8)? } else { pack(&arrays[0])? };
        if let Some(zero_point) = arrays.get_mut(2) {
            *zero_point = tf::cast(&*zero_point, DType::Int8)?;
        }
        Ok(arrays)
    }

    fn round(&self, weight: &Tensor, axes: &[usize]) -> Result<[Tensor; 2]> {
        let of_mode = match self.config.mode {
            Mode::Int8 => AbsMaxQuantizer::new(),
            Mode::Int4 { .. } => AbsMaxQuantizer::new().value_range(INT4_RANGE),
        };
        let quantizer = self.config.weight_quantizer.as_ref().unwrap_or(&of_mode);
        if let Some(given) = &quantizer.axis {
            let resolved = crate::layers::Axes(given.clone()).resolved(weight.shape())?;
            ensure!(
                resolved == axes,
                "the axis of the weight_quantizer must be {axes:?} for this layer, not {given:?}"
            );
        }
        quantizer.round(weight, axes)
    }
}

fn transposed(arrays: &[Tensor]) -> Result<Vec<Tensor>> {
    arrays.iter().map(|array| tf::transpose(array, ())).collect()
}

impl QuantizedWeight {
    /// The variables for the float `weight`, which is called `name`.
    pub(crate) fn new(
        name: &str,
        weight: &Variable,
        geometry: Geometry,
        config: &QuantizationConfig,
        context: &BuildContext,
    ) -> Result<Self> {
        let layout = Layout { config: config.clone(), geometry, shape: weight.shape().dims()?.to_vec() };
        let (code_shape, scale_shape) = layout.stored_shapes();
        let add = |name: &str, shape: &[usize], dtype: DType| {
            context.add_weight(name, shape, Weight::from("zeros").trainable(false).dtype(dtype).autocast(false))
        };
        // While a model is loaded the weight has no values yet, and the file has the codes.
        let is_blank = crate::initializers::are_skipped();
        let is_kernel = matches!(layout.geometry, Geometry::Kernel { .. });
        let zero_name = if is_kernel { "zero_point".to_owned() } else { format!("{name}_zero") };
        let block_size = config.mode.block_size();
        let g_idx = |size: usize| {
            let terms = layout.terms_and_columns().0;
            let blocks = if is_blank {
                Tensor::untouched_zeros(DType::Float32, &[terms])
            } else {
                tf::cast(blocks_of_terms(terms, size), DType::Float32)
            };
            let options = tf::VariableOptions::new().name(format!("{}/g_idx", context.path)).trainable(false);
            Variable::with_options(blocks, options).inspect(|g_idx| g_idx.set_note(Blocks(size)))
        };
        let made = Self {
            codes: add(name, &code_shape, DType::Int8)?,
            scale: add(&format!("{name}_scale"), &scale_shape, weight.dtype())?,
            zero_point: block_size.map(|_| add(&zero_name, &scale_shape, DType::Int8)).transpose()?,
            // A transposed table shares that of the layer's other table.
            g_idx: block_size.filter(|_| layout.geometry != Geometry::TransposedTable).map(g_idx).transpose()?,
            layout,
        };
        if !is_blank {
            let arrays = made.layout.encode(&weight.read_value()?)?;
            made.encoded().zip(arrays).try_for_each(|(variable, array)| variable.assign(array))?;
        }
        Ok(made)
    }

    /// The variables that depend on the weight's values.
    fn encoded(&self) -> impl Iterator<Item = &Variable> {
        [&self.codes, &self.scale].into_iter().chain(&self.zero_point)
    }

    pub(crate) fn codes(&self) -> &Variable {
        &self.codes
    }

    /// That of the float weight.
    pub(crate) fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub(super) fn config(&self) -> &QuantizationConfig {
        &self.layout.config
    }

    /// The values that the variables would have for the weight plus `change`.
    pub(crate) fn changed_by(&self, change: &Tensor) -> Result<Vec<(Variable, Tensor)>> {
        let sum = tf::add(self.dequantized()?, tf::cast(change, DType::Float32));
        let arrays = self.layout.encode(&tf::cast(sum, self.scale.dtype())?)?;
        Ok(self.encoded().cloned().zip(arrays).collect())
    }

    /// The whole weight as float32.
    pub(super) fn dequantized(&self) -> Result<Tensor> {
        let arrays = self.encoded().map(Variable::read_value).collect::<Result<Vec<_>>>()?;
        let (terms, columns) = self.layout.terms_and_columns();
        match &self.layout.geometry {
            Geometry::Kernel { summed, kept, .. } if self.config().mode == Mode::Int8 => {
                let order = [&summed[..], kept].concat();
                let sizes = summed.iter().map(|_| 1).chain(kept.iter().map(|&axis| self.shape()[axis]));
                let back = (0..order.len()).filter_map(|axis| order.iter().position(|&moved| moved == axis));
                let scale = tf::reshape(&arrays[1], &Vec::from_iter(sizes)[..]);
                let scale = tf::transpose(scale, Vec::from_iter(back.map(|axis| axis as i64)));
                tf::divide(tf::cast(&arrays[0], DType::Float32), tf::cast(scale, DType::Float32))
            }
            Geometry::Kernel { .. } => {
                let by_column =
                    self.scaled(tf::transpose(unpack(&arrays[0], columns), ())?, &transposed(&arrays[1..])?);
                tf::reshape(tf::transpose(by_column, ()), self.shape())
            }
            Geometry::Table => self.scaled(self.unpacked(&arrays[0], terms)?, &arrays[1..]),
            Geometry::TransposedTable => {
                let arrays = transposed(&arrays)?;
                tf::transpose(self.scaled(self.unpacked(&arrays[0], terms)?, &arrays[1..]), ())
            }
        }
    }

    /// Some rows of a table, as float32. The others are not widened.
    pub(crate) fn rows(&self, ids: &Tensor) -> Result<Tensor> {
        let arrays = self.encoded().map(|variable| variable.sparse_read(ids)).collect::<Result<Vec<_>>>()?;
        self.scaled(self.unpacked(&arrays[0], self.layout.terms_and_columns().0)?, &arrays[1..])
    }

    fn unpacked(&self, codes: &Tensor, count: usize) -> Result<Tensor> {
        if self.config().mode == Mode::Int8 { tf::cast(codes, DType::Float32) } else { unpack(codes, count) }
    }

    /// The weights for float32 codes whose last axis is that of the terms, given their scales and any zero points.
    fn scaled(&self, codes: Tensor, grids: &[Tensor]) -> Result<Tensor> {
        let grid = |index: usize| tf::cast(&grids[index], DType::Float32);
        let Some(block_size) = self.config().mode.block_size() else {
            return tf::divide(codes, tf::expand_dims(grid(0), -1));
        };
        let blocks = blocks_of_terms(self.layout.terms_and_columns().0, block_size)?;
        let spread = |index| tf::gather(grid(index), &blocks, -1);
        tf::multiply(tf::subtract(codes, spread(1)), spread(0))
    }

    /// Float32 rows, rounded as the layer's inputs are, for a product that does not round them itself.
    pub(super) fn rounded_input(&self, x: &Tensor, summed: &[usize]) -> Result<Tensor> {
        self.config().activation_quantizer.as_ref().map_or(Ok(x.clone()), |quantizer| quantizer.rounded(x, summed))
    }

    /// The float32 product of `x` along its last axis with the weight's terms: a kernel's summed axes, or a table's rows.
    /// A kernel must be a matrix as it lies in memory, with all summed axes first, or for int8 last.
    pub(crate) fn multiply(&self, x: &Tensor) -> Result<Tensor> {
        let (terms, columns) = self.layout.terms_and_columns();
        let fits = x.shape().get(-1).is_none_or(|given| given == terms) && x.rank() != Some(0);
        ensure!(fits, "the input's last axis must have size {terms}, but its shape is {}", x.shape());
        let last = rank_of(x.shape())? - 1;
        let known = TensorShape::from_iter((0..last).map(|_| None).chain([Some(terms)]));
        let mut x = tf::cast(
            if x.shape().get(-1).is_some() { x.clone() } else { tf::ensure_shape(x, known)? },
            DType::Float32,
        )?;

        let (mode, geometry) = (self.config().mode, &self.layout.geometry);
        let packs_terms_of_columns = mode != Mode::Int8 && *geometry == Geometry::TransposedTable;
        let default = AbsMaxQuantizer::new();
        let is_plain =
            |given: &AbsMaxQuantizer| given.value_range == default.value_range && given.epsilon == default.epsilon;
        let rounds = self.config().activation_quantizer.as_ref().is_some_and(is_plain) && !packs_terms_of_columns;
        if !rounds {
            x = self.rounded_input(&x, &[last])?;
        }
        let scale = tf::cast(&self.scale, DType::Float32)?;
        let mut product = Product {
            codes: self.codes.read_value()?,
            scales: if self.zero_point.is_some() { scale } else { tf::divide(1f32, scale)? },
            zero_points: self.zero_point.as_ref().map_or_else(|| tf::zeros([0], DType::Int8), Variable::read_value)?,
            columns,
            is_transposed: match geometry {
                Geometry::Kernel { summed, .. } => summed.first().is_some_and(|&axis| axis > 0),
                table => *table == Geometry::Table,
            },
            mode,
        };
        if packs_terms_of_columns {
            return product.by_halves(&x, terms);
        }
        if mode == Mode::Int8 && self.shape().len() != 2 {
            let matrix = if product.is_transposed { [columns, terms] } else { [terms, columns] };
            product.codes = tf::reshape(product.codes, matrix)?;
        }
        product.run(&x, rounds)
    }
}

/// The operands of `FusedQuantizedMatMul`.
struct Product {
    codes: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    columns: usize,
    is_transposed: bool,
    mode: Mode,
}

impl Product {
    fn run(&self, x: &Tensor, rounds_input: bool) -> Result<Tensor> {
        op("FusedQuantizedMatMul")
            .inputs([x, &self.codes, &self.scales, &self.zero_points])
            .attr("columns", self.columns)
            .attr("transpose_b", self.is_transposed)
            .attr("packs_int4", self.mode != Mode::Int8)
            .attr("group_size", self.mode.block_size().unwrap_or(0))
            .attr("input_rounding", if rounds_input { "symmetric" } else { "none" })
            .output()
    }

    /// The product with codes of the shape `[terms / 2, columns]`, in which a byte holds two terms of one column.
    ///
    /// The op takes those for two columns of one term. So the even terms of `x` and the odd ones are each multiplied with
    /// twice the columns, of which half are kept. That doubles the work, but the codes need no second copy.
    fn by_halves(self, x: &Tensor, terms: usize) -> Result<Tensor> {
        let block_size = self.mode.block_size();
        if block_size.is_some_and(|size| size % 2 == 1) {
            // The two terms of a byte may have different scales.
            let [codes, scales, zero_points] =
                [&self.codes, &self.scales, &self.zero_points].map(|x| tf::transpose(x, ()));
            let table = Self { codes: codes?, scales: scales?, zero_points: zero_points?, is_transposed: true, ..self };
            return table.run(x, false);
        }
        let twice = |grid: &Tensor| tf::stack([grid, grid], -1).and_then(|pairs| tf::reshape(pairs, [-1]));
        let doubled = Self {
            scales: twice(&self.scales)?,
            zero_points: if block_size.is_some() { twice(&self.zero_points)? } else { self.zero_points },
            columns: 2 * self.columns,
            mode: Mode::Int4 { block_size: block_size.map(|size| size / 2) },
            ..self
        };
        let x = if terms % 2 == 1 {
            tf::concat([x.clone(), tf::zeros_like(x.slice(s![..., ..1]))?], -1)?
        } else {
            x.clone()
        };
        let products = doubled.run(&tf::stack([x.slice(s![..., ..;2]), x.slice(s![..., 1..;2])], 0)?, false)?;
        tf::add(products.slice(s![0, ..., ..;2]), products.slice(s![1, ..., 1..;2]))
    }
}
