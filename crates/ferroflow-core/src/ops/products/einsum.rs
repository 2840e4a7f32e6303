//! Einstein summation of one or two operands, as one batch of matrix products.

use ferroflow_kernels::matmul::Product;

use super::equation::{ELLIPSIS, Equation, Label, Term, contract, distinct, only};
use super::matmul::multiply;
use crate::ops::prelude::*;
use crate::ops::region::{Region, transpose};

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("Einsum", "(inputs: N * T) -> (output: T)")
            .attrs("equation: string; T in numbers")
            .shape(|args| Ok(equation(args)?.bind(args.inputs)?.1))
            .composed(kernel)
            .gradients(|forward, grads| {
                let (equation, grad) = (equation(&forward.args())?, grads[0].to_tensor()?);
                let equation = equation.with_named_ellipsis(forward.inputs()).unwrap_or(equation);
                let each = |input| match forward.needs(input) {
                    true => gradient(&equation, forward.inputs(), input, &grad).map(Gradient::from),
                    false => Ok(Gradient::NONE),
                };
                (0..forward.inputs().len()).map(each).collect()
            }),
    ]
}

fn equation(args: &Args) -> Result<Equation> {
    let (text, count) = (args.text("equation"), args.inputs.len());
    ensure!(count <= 2 && text.contains("->"), "the equation must have one or two operands and \"->\", not {text:?}");
    Equation::parse(text, count)
}

/// An eager tensor with a label for each axis.
struct Labelled {
    labels: Term,
    tensor: Tensor,
}

fn position(labels: &[Label], label: &Label) -> usize {
    labels.iter().position(|other| other == label).expect("the label is one of these")
}

/// The labels of the axes whose size is not 1, each once, and the elements at which repeated labels agree.
///
/// Dropping axes of size 1 is all that broadcasting takes: the label then belongs to the other operand alone.
fn diagonal(labels: &[Label], dims: &[usize]) -> (Term, Region) {
    let kept = only(&distinct(labels), |label| dims[position(labels, label)] != 1);
    let targets: Vec<_> = labels.iter().map(|label| kept.iter().position(|other| other == label)).collect();
    (kept, Region::whole(dims).diagonal(&targets))
}

impl Labelled {
    fn new(labels: &[Label], tensor: &Tensor) -> Result<Self> {
        let (labels, region) = diagonal(labels, tensor.dims());
        Ok(Self { labels, tensor: region.read(tensor, &region.dims)? })
    }

    fn sizes(&self, labels: &[Label]) -> Dims {
        labels.iter().map(|label| self.tensor.dims()[position(&self.labels, label)]).collect()
    }

    fn summed_but_for(self, keep: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes: Vec<_> = (0..self.labels.len() as i64).filter(|&axis| !keep(&self.labels[axis as usize])).collect();
        if axes.is_empty() {
            return Ok(self);
        }
        Ok(Self { labels: only(&self.labels, keep), tensor: math::reduce_sum(self.tensor, axes)? })
    }

    fn arranged(&self, labels: &[Label]) -> Result<Tensor> {
        transpose(&self.tensor, &labels.iter().map(|label| position(&self.labels, label)).collect::<Dims>())
    }

    /// The elements as matrices of `rows` by `cols`, and whether those are stored transposed.
    fn matrices(&self, [batch, rows, cols]: [&Term; 3]) -> Result<(Tensor, bool)> {
        match orientation(&self.labels, [batch, rows, cols]) {
            Some(is_transposed) => Ok((self.tensor.clone(), is_transposed)),
            None => Ok((self.arranged(&[&batch[..], rows, cols].concat())?, false)),
        }
    }
}

/// Whether axes in this order are transposed matrices or plain ones, if they are either.
fn orientation(labels: &[Label], [batch, rows, cols]: [&Term; 3]) -> Option<bool> {
    let is = |first: &Term, second: &Term| labels.iter().eq(batch.iter().chain(first).chain(second));
    if is(rows, cols) { Some(false) } else { is(cols, rows).then_some(true) }
}

/// The product of operands each of whose labels is in the other or in `output`.
fn product(a: &Labelled, b: &Labelled, output: &[Label], output_len: usize) -> Result<Labelled> {
    let terms = [&a.labels[..], &b.labels[..], output];
    // The labels that are in exactly the given terms, in the order that one of those has them.
    let group = |members: [bool; 3]| {
        let orders = terms.iter().zip(members).filter(|(_, is_member)| *is_member);
        let mut orders: Vec<Term> =
            orders.map(|(term, _)| only(term, |label| terms.map(|term| term.contains(label)) == members)).collect();
        orders.dedup();
        orders
    };
    let groups = [[true; 3], [true, false, true], [true, true, false], [false, true, true]].map(group);
    let choice = |mut index: usize| {
        groups.each_ref().map(|orders| {
            let order = &orders[index % orders.len()];
            index /= orders.len();
            order
        })
    };
    let copied_elements = |&[batch, left, inner, right]: &[&Term; 4]| {
        let layouts = [[batch, left, inner], [batch, inner, right], [batch, left, right]];
        let lens = [a.tensor.count(), b.tensor.count(), output_len];
        (0..3).filter(|&i| orientation(terms[i], layouts[i]).is_none()).map(|i| lens[i]).fold(0, usize::saturating_add)
    };
    let choices = (0..groups.iter().map(Vec::len).product()).map(choice);
    let [batch, left, inner, right] = choices.min_by_key(copied_elements).expect("each group has an order");

    // Exchanging the operands transposes the result for nothing.
    let is_exchanged = orientation(output, [batch, left, right]) == Some(true);
    let (a, left, b, right) = if is_exchanged { (b, right, a, left) } else { (a, left, b, right) };
    let (x, transpose_a) = a.matrices([batch, left, inner])?;
    let (y, transpose_b) = b.matrices([batch, inner, right])?;
    let sizes = [a.sizes(batch), a.sizes(left), b.sizes(right), a.sizes(inner)];
    let [count, m, n, k] = sizes.each_ref().map(|sizes| dim::product(sizes));
    let tensor =
        multiply_batches(Product { m, n, k, transpose_a, transpose_b }, count, [&x, &y], &sizes[..3].concat())?;
    Ok(Labelled { labels: batch.iter().chain(left).chain(right).copied().collect(), tensor })
}

/// `count` products as a tensor of shape `dims`. Operands that are on a GPU are multiplied there.
fn multiply_batches(each: Product, count: usize, [x, y]: [&Tensor; 2], dims: &[usize]) -> Result<Tensor> {
    if x.is_only_on_device() || y.is_only_on_device() {
        let x = x.reshaped(&if each.transpose_a { [count, each.k, each.m] } else { [count, each.m, each.k] });
        let y = y.reshaped(&if each.transpose_b { [count, each.n, each.k] } else { [count, each.k, each.n] });
        let call = op("BatchMatMulV2").inputs([x, y]).attr("adj_x", each.transpose_a).attr("adj_y", each.transpose_b);
        return Ok(call.output()?.reshaped(dims));
    }
    let mut products = Tensor::allocate(x.dtype(), dims)?;
    multiply(each, count, &|index| (index, index), x, y, &mut products).map(|()| products)
}

fn kernel(call: &mut Call) -> Result<Tensor> {
    let (equation, dims) = equation(&call.args())?.bind(call.inputs)?;
    // A result too large to make must be refused before its strides are worked out.
    let inflated = (distinct(&equation.output) != equation.output).then(|| call.zeros(0)).transpose()?;
    let output = only(&distinct(&equation.output), |label| dims[position(&equation.output, label)] != 1);
    let a = Labelled::new(&equation.inputs[0], call.input(0))?;
    let result = match equation.inputs.get(1) {
        None => a.summed_but_for(|label| output.contains(label))?,
        Some(labels) => {
            let b = Labelled::new(labels, call.input(1))?;
            let a = a.summed_but_for(|label| output.contains(label) || b.labels.contains(label))?;
            let b = b.summed_but_for(|label| output.contains(label) || a.labels.contains(label))?;
            product(&a, &b, &output, dim::product(&dims))?
        }
    };
    let result = result.arranged(&output)?;
    let Some(mut inflated) = inflated else { return Ok(result.reshaped(&dims)) };
    diagonal(&equation.output, &dims).1.write(&mut inflated, result.at_home()?)?;
    Ok(inflated)
}

fn gradient(equation: &Equation, inputs: &[Tensor], input: usize, grad: &Tensor) -> Result<Tensor> {
    let (own, own_term) = (&inputs[input], &equation.inputs[input]);
    let other = inputs.get(1 - input).map(math::conj).transpose()?;
    let mut factors = vec![(&equation.output[..], grad)];
    factors.extend(other.as_ref().map(|other| (&equation.inputs[1 - input][..], other)));
    let may_be_broadcast = factors.get(1).is_some_and(|(term, _)| term.contains(&ELLIPSIS));

    let mut term = own_term.clone();
    if may_be_broadcast && !term.contains(&ELLIPSIS) {
        term.insert(0, ELLIPSIS);
    }
    let reached = only(&term, |label| *label == ELLIPSIS || factors.iter().any(|(term, _)| term.contains(label)));
    let mut gradient = contract(&factors, &reached)?;
    if reached != term {
        // Along the axes that were summed within this operand, all elements get the same gradient.
        gradient = contract(&[(&reached, &gradient), (own_term, &tf::ones_like(own)?)], &term)?;
    }
    if !may_be_broadcast {
        return Ok(gradient);
    }
    let start = position(&term, &ELLIPSIS) as i32;
    if start > 0 {
        let added_axes = tf::range((start, (tf::rank(&gradient)? - tf::rank(own) + start).eval()?));
        gradient = math::reduce_sum(gradient, added_axes?)?;
    }
    unbroadcast(gradient, own)
}
