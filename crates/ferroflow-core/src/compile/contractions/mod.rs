//! Products and convolutions take over the elementwise work before and after them.
//!
//! Scales are folded into weights that do not change. A bias and a residual are added to the sum, and whatever follows is
//! the epilogue. What comes before a pointwise product, such as a squeeze-and-excite's scale, is its prologue.

mod geometry;
mod row_maps;

use ferroflow_ir::{Binary, Contraction, Geometry, Prologue, Size, Step};
use row_maps::{Mapping, broadcast_over};
use rustc_hash::{FxHashMap, FxHashSet};

use super::analysis::Analysis;
use super::elementwise::Elementwise;
use super::rewriter::Rewriter;
use crate::graph::Edge;
use crate::{Result, Tensor, math, reshape};

/// A product, with all that it takes over.
struct Fusion {
    product: usize,
    geometry: Geometry,
    input: Edge,
    weights: Edge,
    prologue: Option<Mapping>,
    /// Sums, differences and products with a value for each column or one for all, in order.
    affine: Vec<(Binary, Edge)>,
    residual: Option<Edge>,
    epilogue: Option<Mapping>,
    /// The node that takes the mean of the result's pixels.
    mean: Option<usize>,
    /// The node that gives the result.
    last: usize,
}

/// The nodes that some fusion replaces.
type Taken = FxHashSet<usize>;

pub(super) fn fuse(rewriter: &mut Rewriter) -> Result<()> {
    let (old, mut taken) = (rewriter.old, Taken::default());
    rewriter.report.add_leftovers(old);
    // Of two products that meet in a sum, the later can take the earlier as its residual.
    let mut fusions: Vec<_> = old.steps().rev().filter_map(|(index, _)| Fusion::at(old, index, &mut taken)).collect();
    for fusion in fusions.iter_mut().filter(|fusion| fusion.geometry.is_pointwise()) {
        fusion.prologue = Mapping::before(old, fusion.input, &mut taken);
    }
    let by_last: FxHashMap<_, _> = fusions.iter().map(|fusion| (fusion.last, fusion)).collect();
    for (index, _) in old.steps() {
        match by_last.get(&index) {
            Some(fusion) => fusion.emit(rewriter)?,
            None if taken.contains(&index) => {}
            None => rewriter.copy(index)?,
        }
    }
    Ok(())
}

impl Fusion {
    fn at(old: &Analysis, index: usize, taken: &mut Taken) -> Option<Self> {
        let (geometry, input, weights) = geometry::of(old, index).filter(|_| !old.is_invariant(index))?;
        let mut fusion = Self {
            product: index,
            geometry,
            input,
            weights,
            prologue: None,
            affine: Vec::new(),
            residual: None,
            epilogue: None,
            mean: None,
            last: index,
        };
        taken.insert(index);
        while let Some(user) = old.only_user(fusion.result()).filter(|user| !taken.contains(user))
            && fusion.take_linear(old, user).is_some()
        {
            taken.insert(user);
            fusion.last = user;
        }
        fusion.epilogue = Mapping::after(old, fusion.result(), geometry.columns(), taken);
        fusion.last = fusion.epilogue.as_ref().map_or(fusion.last, |epilogue| epilogue.last);
        fusion.mean = old.users(fusion.result()).iter().copied().find(|&user| fusion.is_mean_of_pixels(old, user));
        taken.extend(fusion.mean);
        Some(fusion)
    }

    fn result(&self) -> Edge {
        Edge::first(self.last)
    }

    /// Takes over the result's only user, if that can go into the weights, the bias or the residual.
    fn take_linear(&mut self, old: &Analysis, user: usize) -> Option<()> {
        let (inputs, result) = (&old.node(user).inputs, self.result());
        let function = match Elementwise::of(old, user).filter(|_| old.count(Edge::first(user)) == old.count(result))? {
            Elementwise::Same => return Some(()),
            Elementwise::Binary(function) => function,
            _ => return None,
        };
        let other = if inputs[0] == result { inputs[1] } else { inputs[0] };
        let is_whole = old.count(other) == old.count(result);
        let spread = broadcast_over(old, other, old.sizes(Edge::first(user)), self.geometry.columns());
        let is_by_column =
            spread.is_some_and(|spread| spread.rows == Size::ONE) && self.geometry.columns().fixed().is_some();
        let is_invariant = old.is_invariant(other.node);
        let can_scale_weights = is_invariant && old.is_invariant(self.weights.node) && self.residual.is_none();
        match function {
            Binary::Add if is_by_column && (is_invariant || !is_whole) => self.affine.push((function, other)),
            Binary::Add if is_whole && self.residual.is_none() => self.residual = Some(other),
            Binary::Sub if is_by_column && inputs[0] == result => self.affine.push((function, other)),
            Binary::Mul if is_by_column && can_scale_weights => self.affine.push((function, other)),
            _ => return None,
        }
        Some(())
    }

    fn is_mean_of_pixels(&self, old: &Analysis, user: usize) -> bool {
        let Geometry::Convolution(conv) = self.geometry else { return false };
        let images = [conv.batch, conv.rows.output, conv.cols.output, Size::Fixed(conv.out_channels)];
        let axes = || old.made_by(Edge::first(user), &["Mean"]).and_then(|mean| old.ints(mean.inputs[1]));
        old.is_fusable_user(user)
            && old.sizes(self.result()) == images
            && axes().is_some_and(|axes| matches!(axes[..], [1, 2] | [-3, -2]))
    }

    fn emit(&self, rewriter: &mut Rewriter) -> Result<()> {
        let old = rewriter.old;
        rewriter.name_after(self.product);
        let (weights, bias) = self.folded(rewriter)?;
        let parts =
            self.prologue.as_ref().map_or(vec![self.input], |prologue| row_maps::joined_parts(old, prologue.source));
        let width = |&part: &Edge| old.sizes(part).last().and_then(|width| width.fixed()).unwrap_or_default();
        let contraction = Contraction {
            geometry: self.geometry,
            prologue: self
                .prologue
                .as_ref()
                .map(|mapping| Prologue { parts: parts.iter().map(width).collect(), map: mapping.map.clone() }),
            has_bias: bias.is_some(),
            has_residual: self.residual.is_some(),
            epilogue: self.epilogue.as_ref().map(|mapping| mapping.map.clone()),
            has_means: self.mean.is_some(),
        };

        let operands_of = |mapping: &Option<Mapping>| {
            mapping.as_ref().map_or(Vec::new(), |mapping| rewriter.values(&mapping.operands))
        };
        let mut operands = [rewriter.values(&parts), operands_of(&self.prologue), vec![weights]].concat();
        operands.extend(bias.into_iter().chain(self.residual.map(|residual| rewriter.value(residual))));
        operands.extend(operands_of(&self.epilogue));

        let replaced: Vec<_> = [self.last].into_iter().chain(self.mean).collect();
        let outputs = replaced.iter().map(|&node| old.output_like(Edge::first(node))).collect();
        let outputs = rewriter.emit(self.product, Step::Contraction(Box::new(contraction)), &operands, outputs)?;
        replaced.into_iter().zip(outputs).for_each(|(node, output)| rewriter.set(node, [output]));
        Ok(())
    }

    /// The weights and the bias that do the affine work.
    fn folded(&self, rewriter: &Rewriter) -> Result<(Tensor, Option<Tensor>)> {
        let (mut weights, mut bias) = (rewriter.value(self.weights), None::<Tensor>);
        let columns = self.geometry.columns().fixed().unwrap_or_default();
        for &(function, operand) in &self.affine {
            let operand = crate::broadcast_to(reshape(rewriter.value(operand), [-1]), [columns])?;
            bias = match (function, bias) {
                (Binary::Mul, bias) => {
                    weights = self.scaled(weights, &operand, columns as i64)?;
                    bias.map(|bias| math::multiply(bias, operand)).transpose()?
                }
                (Binary::Sub, None) => Some(math::negative(operand)?),
                (Binary::Sub, Some(bias)) => Some(math::subtract(bias, operand)?),
                (_, None) => Some(operand),
                (_, Some(bias)) => Some(math::add(bias, operand)?),
            };
        }
        Ok((weights, bias))
    }

    /// The weights for a result whose columns are multiplied by `scales`.
    fn scaled(&self, weights: Tensor, scales: &Tensor, columns: i64) -> Result<Tensor> {
        match self.geometry {
            Geometry::Matrices(matrices) if matrices.transpose_b => math::multiply(weights, reshape(scales, [-1, 1])),
            Geometry::Transposed(_) => math::multiply(weights, reshape(scales, [-1, 1])),
            _ => math::multiply(reshape(weights, [-1, columns]), scales),
        }
    }
}
