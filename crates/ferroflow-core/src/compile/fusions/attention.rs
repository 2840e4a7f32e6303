//! Attention, with its scale, biases, mask and grouped queries.
//!
//! The two products may be einsums or batched products, with their axes in any order. The fused op's operands are
//! transposed to its own order, which mostly undoes transposes that the model has made.

use ferroflow_ir::Size;

use super::{Fusion, masks, require_private};
use crate::compile::analysis::Analysis;
use crate::compile::elementwise::broadcasts_to;
use crate::compile::pattern::{Match, Pattern, any, call, reshaped, scalar, scaled};
use crate::compile::products::{Labelled, labelled};
use crate::compile::report::{Attempt, require};
use crate::compile::rewriter::Rewriter;
use crate::compile::symbols::Sizes;
use crate::graph::Edge;
use crate::ops::products::equation::{Label, Term};
use crate::{DType, Result, Tensor, math, op};

const ODD_AXES: &str = "its axes are not a batch, heads, queries and keys";

pub(super) fn fusions() -> Vec<Fusion> {
    let product = |a: &Pattern, b: &Pattern| call("Einsum", [a, b]) | call("BatchMatMulV2", [a, b]);
    let products = product(&scaled("scale", any("left")), &scaled("scale", any("right"))).named("scores");
    let scores = &scaled("scale", reshaped(scaled("scale", products)));
    let once_biased = (scores + any("bias")) | (scores - any("penalty"));
    let biased = &(reshaped(((&once_biased + any("second_bias")) | once_biased).named("biased")) | scores);

    let (mask, masked_score) = (&any("mask"), &any("masked_score"));
    let masked = call("SelectV2", [mask, biased, masked_score])
        | call("SelectV2", [&any("hidden"), masked_score, biased])
        | biased;
    let shift = scalar("shift").when(|old, shift| old.scalar(shift).is_some_and(|shift| shift.abs() < 1e-6));
    let logits = reshaped(((&masked + &shift) | masked).named("logits"));

    let softmax = &call("Softmax", [&((&logits + shift) | logits)]).named("softmax");
    let zero = any("zero").when(|old, zero| old.fill_value(zero) == Some(0.));
    let selected = call("SelectV2", [mask, softmax, &zero]) | call("SelectV2", [&any("hidden"), &zero, softmax]);
    let zeroed = (selected | (softmax * call("Cast", [mask]))).named("zeroed");
    let (weights, value) = (&reshaped(zeroed | softmax).named("weights"), &any("value"));
    vec![Fusion { pattern: product(weights, value) | product(value, weights), rewrite: attention }]
}

fn attention(rewriter: &mut Rewriter, found: &Match) -> Attempt<Tensor> {
    let old = rewriter.old;
    require_private(old, found, None)?;
    let frame = Frame::of(old, found)?;

    let ([left, right], scores) = labelled(old, found["scores"].node).ok_or(ODD_AXES)?;
    let (left, right) = (Labelled { edge: found["left"], ..left }, Labelled { edge: found["right"], ..right });
    let first = Roles::of(old, &scores)?;
    let (query, key) = if left.axis(first.query).is_some() { (left, right) } else { (right, left) };
    let ([a, b], result) = labelled(old, found.root.node).ok_or(ODD_AXES)?;
    let (weights, value) = if a.edge == found["weights"] { (a, b) } else { (b, a) };
    let second = Roles::of(old, &weights)?;
    require(first.width(&query)? == first.width(&key)?, ODD_AXES)?;

    let (query, key, value) = (Operand::new(old, query), Operand::new(old, key), Operand::new(old, value));
    let (key, value) = key.unrepeated(old, &first).zip(value.unrepeated(old, &second)).unwrap_or((key, value));
    let (query, query_sizes) = frame.arrange(rewriter, &query, &first, first.query)?;
    let (key, key_sizes) = frame.arrange(rewriter, &key, &first, first.key)?;
    let value_width = second.width(&value.labelled)?;
    let (value, value_sizes) = frame.arrange(rewriter, &value, &second, second.key)?;
    let fits = query_sizes[..3] == [frame.batch, frame.scores[0], frame.heads] && query_sizes[3] == key_sizes[3];
    require(fits && key_sizes[..3] == value_sizes[..3] && key_sizes[1] == frame.scores[1], ODD_AXES)?;

    let call = op("FusedAttention").inputs([query, key, value]).attr("scale", found.factor("scale"));
    let call = frame.with_mask(rewriter, found, call)?.input(frame.bias(rewriter, found)?);
    frame.restore(rewriter, call.run()?.remove(0), &second, (value_width, value_sizes[3]), &result)
}

/// What the labels of the scores, or of the weights, stand for.
struct Roles {
    /// The batch and the heads.
    leading: Term,
    leading_sizes: Sizes,
    query: Label,
    key: Label,
}

impl Roles {
    fn of(old: &Analysis, scores: &Labelled) -> Attempt<Self> {
        let [ref leading @ .., query, key] = scores.labels[..] else { return Err(ODD_AXES.into()) };
        Ok(Self { leading: leading.into(), leading_sizes: old.sizes(scores.edge)[..leading.len()].into(), query, key })
    }

    /// The one label of an operand that the scores lack.
    fn width(&self, operand: &Labelled) -> Attempt<Label> {
        let is_own = |label: &&Label| !self.leading.contains(label) && ![self.query, self.key].contains(label);
        let [&width] = Vec::from_iter(operand.labels.iter().filter(is_own))[..] else { return Err(ODD_AXES.into()) };
        Ok(width)
    }
}

/// The queries, keys or values, with the sizes that their labels have.
struct Operand {
    labelled: Labelled,
    sizes: Sizes,
}

impl Operand {
    /// Takes the operand from before any transposes.
    fn new(old: &Analysis, mut labelled: Labelled) -> Self {
        while let Some(transpose) = old.made_by(labelled.edge, &["Transpose"])
            && let Some(order) = old.ints(transpose.inputs[1])
        {
            let mut labels = labelled.labels.clone();
            for (&axis, &label) in order.iter().zip(&labelled.labels) {
                labels[axis.rem_euclid(order.len() as i64) as usize] = label;
            }
            labelled = Labelled { edge: transpose.inputs[0], labels };
        }
        Self { sizes: old.sizes(labelled.edge).into(), labelled }
    }

    /// The operand with each head once, where each has been repeated for a group of queries.
    fn unrepeated(&self, old: &Analysis, roles: &Roles) -> Option<Self> {
        let [_, head] = roles.leading[..] else { return None };
        let (axis, tiled) = (self.labelled.axis(head)?, old.made_by(self.labelled.edge, &["Reshape"])?.inputs[0]);
        let source = old.made_by(tiled, &["Tile", "BroadcastTo"])?.inputs[0];
        let (once, repeated) = (old.sizes(source), old.sizes(tiled));
        let (before, after) = (&self.sizes[..axis], &self.sizes[axis + 1..]);
        let (&groups, &copies) = (repeated.get(axis)?, repeated.get(axis + 1)?);
        let is_repeat = *repeated == [before, &[groups, copies], after].concat()
            && *once == [before, &[groups, Size::ONE], after].concat();
        let sizes = [before, &[groups], after].concat().into();
        is_repeat.then(|| Self { labelled: Labelled { edge: source, labels: self.labelled.labels.clone() }, sizes })
    }

    fn size(&self, label: Label) -> Size {
        self.labelled.axis(label).map_or(Size::ONE, |axis| self.sizes[axis])
    }
}

/// The shape in which the scores are biased and masked.
struct Frame<'a> {
    sizes: &'a [Size],
    leading: &'a [Size],
    batch: Size,
    heads: Size,
    /// The counts of queries and of keys.
    scores: &'a [Size],
}

impl<'a> Frame<'a> {
    fn of(old: &Analysis<'a>, found: &Match) -> Attempt<Self> {
        let sizes = old.sizes(found["logits"]);
        let (leading, scores) = sizes.split_at(sizes.len().checked_sub(2).ok_or(ODD_AXES)?);
        let is_alike = |name: &&str| {
            old.sizes(found[name]).ends_with(scores) && old.count(found[name]) == old.count(found["logits"])
        };
        let mut stages = ["scores", "biased", "softmax", "weights"].iter().filter(|name| found.get(name).is_some());
        require(stages.all(is_alike), "its scores are reshaped or broadcast")?;
        require(found.get("zeroed").is_none_or(|zeroed| old.sizes(zeroed) == sizes), "its masks differ")?;
        let (batch, heads) =
            leading.split_first().map_or((Size::ONE, Size::ONE), |(&batch, heads)| (batch, old.symbols.product(heads)));
        Ok(Self { sizes, leading, batch, heads, scores })
    }

    /// Whether a product has the frame's own axes. If not, it has one for the batch and the heads together.
    fn is_shared_by(&self, roles: &Roles) -> Attempt<bool> {
        require(*roles.leading_sizes == *self.leading || roles.leading.len() == 1, ODD_AXES)?;
        Ok(*roles.leading_sizes == *self.leading)
    }

    /// An operand as `[batch, positions, heads, width]`, and those sizes.
    fn arrange(
        &self,
        rewriter: &Rewriter,
        operand: &Operand,
        roles: &Roles,
        position: Label,
    ) -> Attempt<(Tensor, [Size; 4])> {
        let (width, labels) = (roles.width(&operand.labelled)?, &operand.labelled.labels);
        let other = if position == roles.query { roles.key } else { roles.query };
        require(labels.contains(&position) && !labels.contains(&other), ODD_AXES)?;
        // Heads that share their keys must be neighbours, so only the last axes of heads may be broadcast.
        let own: Sizes = roles.leading.iter().map(|&label| operand.size(label)).collect();
        let matching = own.iter().zip(&roles.leading_sizes).take_while(|(own, all)| own == all).count();
        let is_grouped = matching >= own.len().min(1) && own.iter().skip(matching + 1).all(|&size| size == Size::ONE);
        require(is_grouped, "its keys are broadcast over the batch")?;

        let value = rewriter.reshape(rewriter.value(operand.labelled.edge), &operand.sizes)?;
        let (positions, width_size) = (operand.size(position), operand.size(width));
        if self.is_shared_by(roles)? {
            let (batch, heads) = roles.leading.split_at(roles.leading.len().min(1));
            let ordered = permuted(value, labels, &operand.sizes, &[batch, &[position], heads, &[width]].concat())?;
            let sizes = [self.batch, positions, rewriter.old.symbols.product(&own[batch.len()..]), width_size];
            return Ok((rewriter.reshape(ordered, &sizes)?, sizes));
        }
        let ordered = permuted(value, labels, &operand.sizes, &[roles.leading[0], position, width])?;
        let by_head = rewriter.reshape(ordered, &[self.batch, self.heads, positions, width_size]);
        Ok((crate::transpose(by_head, [0, 2, 1, 3])?, [self.batch, positions, self.heads, width_size]))
    }

    /// The fused op's output with its elements in the order of `result`.
    fn restore(
        &self,
        rewriter: &Rewriter,
        output: Tensor,
        roles: &Roles,
        width: (Label, Size),
        result: &Labelled,
    ) -> Attempt<Tensor> {
        let (output, queries_at) = match self.is_shared_by(roles)? {
            true => (output, roles.leading.len().min(1)),
            false => (crate::transpose(output, [0, 2, 1, 3])?, 1),
        };
        let mut axes = Vec::from_iter(roles.leading.iter().copied().zip(roles.leading_sizes.iter().copied()));
        axes.insert(queries_at, (roles.query, self.scores[0]));
        axes.push(width);
        let (labels, sizes): (Term, Sizes) = axes.iter().copied().unzip();
        let is_kept = |&(label, size): &(Label, Size)| {
            result.axis(label).is_some_and(|axis| rewriter.old.sizes(result.edge)[axis] == size)
        };
        require(result.labels.len() == axes.len() && axes.iter().all(is_kept), ODD_AXES)?;
        Ok(permuted(rewriter.reshape(output, &sizes)?, &labels, &sizes, &result.labels)?)
    }

    /// A mask or a bias of these sizes, as one that broadcasts to `[batch, heads, queries, keys]`.
    fn fitted(&self, rewriter: &Rewriter, value: Tensor, sizes: &[Size]) -> Attempt<Tensor> {
        require(broadcasts_to(sizes, self.sizes), ODD_AXES)?;
        let aligned = [&vec![Size::ONE; self.sizes.len().max(3) - sizes.len()][..], sizes].concat();
        let [batch, ref heads @ .., queries, keys] = aligned[..] else { return Err(ODD_AXES.into()) };
        let heads = rewriter.old.symbols.product(heads);
        require(heads == Size::ONE || heads == self.heads, "its mask differs between only some of the heads")?;
        Ok(rewriter.reshape(value, &[batch, heads, queries, keys])?)
    }

    fn with_mask(&self, rewriter: &Rewriter, found: &Match, call: crate::OpBuilder) -> Attempt<crate::OpBuilder> {
        let (old, none) = (rewriter.old, crate::zeros([0], DType::Bool));
        let Some(masked_score) = found.get("masked_score") else {
            require(found.get("zeroed").is_none(), "its weights are masked, but its scores are not")?;
            return Ok(call.input(none));
        };
        let masked_score = old.fill_value(masked_score).ok_or("its masked scores are not one constant")?;
        let (edge, split) = match (found.get("mask"), found.get("hidden")) {
            (Some(mask), None) => (mask, masks::split(rewriter, mask, self.scores)?),
            (None, Some(hidden)) => {
                (hidden, masks::SplitMask { is_causal: false, rest: Some(math::logical_not(rewriter.value(hidden))?) })
            }
            _ => return Err("its masks differ".into()),
        };
        let mask = match split.rest {
            Some(rest) => self.fitted(rewriter, masks::spread(rewriter, rest, edge)?, old.sizes(edge))?,
            None => none?,
        };
        let call = call.input(mask).attr("causal", split.is_causal).attr("masked_score", masked_score);
        Ok(call.attr("zeroes_masked", found.get("zeroed").is_some()))
    }

    fn bias(&self, rewriter: &Rewriter, found: &Match) -> Attempt<Tensor> {
        let old = rewriter.old;
        let is_reshaped = found.get("biased").is_some_and(|biased| old.sizes(biased) != self.sizes);
        let fitted = |edge: Edge| {
            let is_whole = old.count(edge) == old.count(found["logits"]);
            require(is_whole || !is_reshaped, "its bias is broadcast in another shape than its mask")?;
            self.fitted(rewriter, rewriter.value(edge), if is_reshaped { self.sizes } else { old.sizes(edge) })
        };
        let added = ["bias", "second_bias"].iter().filter_map(|name| found.get(name)).map(fitted);
        let subtracted = found.get("penalty").map(|penalty| Ok(math::negative(fitted(penalty)?)?));
        let terms = added.chain(subtracted).collect::<Attempt<Vec<_>>>()?;
        Ok(terms.into_iter().map(Ok).reduce(math::add).unwrap_or_else(|| crate::zeros([0], DType::Float32))?)
    }
}

/// `value` with its elements in the order of those of the `wanted` labels that it has.
fn permuted(value: Tensor, labels: &[Label], sizes: &[Size], wanted: &[Label]) -> Result<Tensor> {
    let order: Vec<_> = wanted.iter().filter_map(|label| labels.iter().position(|own| own == label)).collect();
    let moves_elements = !order.iter().filter(|&&axis| sizes[axis] != Size::ONE).is_sorted();
    if moves_elements { crate::transpose(value, order) } else { Ok(value) }
}
