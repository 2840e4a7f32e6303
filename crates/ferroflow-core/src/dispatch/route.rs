//! The one place where a call of an op is checked and then run, traced or deferred, and shown to the tapes.

use std::panic::Location;

use smallvec::SmallVec;

use super::def::Hints;
use super::{Op, Outputs, Specs, execute, infer, output_dtypes, placer, recording};
use crate::dispatch::context;
use crate::graph::Folding;
use crate::value::tensor::symbol::{Step, UNKNOWN_INT};
use crate::{DType, Error, Graph, Result, Tensor, TensorSpec, error};

pub(crate) type Inputs = SmallVec<[Tensor; 4]>;

/// Where a call comes from.
#[derive(Clone, Copy, Default)]
pub struct Site<'a> {
    /// The caller's line, for errors.
    pub location: Option<&'static Location<'static>>,
    /// The node that is being replayed or run.
    pub node: Option<&'a str>,
}

/// A constant of up to this many elements is always worth computing while tracing.
const SMALL_CONSTANT: usize = 1 << 16;
/// While compiling, more floats than this are left to the weight store, which keeps one copy for all plans.
const SMALL_WEIGHT: usize = 1 << 10;

/// Checks a call, runs or traces it, and shows it to the tapes.
pub fn dispatch(mut op: Op, mut inputs: Inputs, site: Site) -> Result<Outputs> {
    if let Some(inlining) = op.def.inlining {
        let outputs = output_dtypes(&op, &inputs).and_then(|_| (inlining.dispatch)(&op, &inputs));
        return outputs.map(Outputs::from).map_err(|error| describe(error, &op, &inputs, site));
    }
    let (graph, is_taped) = context::with(|context| {
        if let Some(rule) = context.gradient_override(op.name()) {
            op.custom_gradient.get_or_insert(rule);
        }
        (context.graph.clone(), recording::is_watched(&context.tapes, &op, &inputs))
    });
    // Keeping the inputs for the tapes also stops the kernel from overwriting them.
    let taped_inputs = is_taped.then(|| inputs.clone());
    let mut outputs = evaluate(&op, &mut inputs, graph, site).map_err(|error| describe(error, &op, &inputs, site))?;
    drop(inputs);
    outputs.iter_mut().for_each(Tensor::make_fresh);
    if let Some(inputs) = taped_inputs {
        recording::record(op, inputs, &outputs);
    }
    Ok(outputs)
}

/// Names the op, what it got and the line that called it.
#[cold]
pub(crate) fn describe(error: Error, op: &Op, inputs: &[Tensor], site: Site) -> Error {
    const SHOWN: usize = 6;
    let mut specs: Vec<_> = inputs.iter().take(SHOWN).map(|input| input.spec().to_string()).collect();
    if inputs.len() > SHOWN {
        specs.push(format!("and {} more", inputs.len() - SHOWN));
    }
    let error = error.of(op.name());
    let error = if specs.is_empty() { error } else { error.with_detail(format_args!("got {}", specs.join(", "))) };
    let error = site.location.into_iter().fold(error, Error::at);
    site.node.into_iter().fold(error, |error, name| error.context(format_args!("node {name:?}")))
}

fn evaluate(op: &Op, inputs: &mut [Tensor], graph: Option<Graph>, site: Site) -> Result<Outputs> {
    let is_symbolic = inputs.iter().any(Tensor::is_symbolic);
    if let Some(placer) = placer::installed().filter(|_| !is_symbolic && graph.is_none()) {
        return placer.run(op, inputs);
    }
    let inference = infer(op, inputs)?;
    if !is_symbolic && graph.as_ref().is_none_or(|graph| folds(graph, op, inputs, &inference.specs)) {
        return execute(op, inputs, &inference.specs);
    }

    let hints = hints(op, inputs, &inference.specs);
    let is_known = |hint: &Tensor| hint.dtype().is_integer() && !hint.ints().contains(&UNKNOWN_INT);
    let may_fold = graph.as_ref().is_none_or(|graph| graph.folding() != Folding::Nothing);
    if let Some(hints) = hints.as_ref().filter(|hints| may_fold && hints.iter().all(is_known)) {
        return Ok(hints.clone());
    }
    let symbols = if inputs.iter().any(|input| Step::of(input).is_some()) {
        Step::record(op.name().to_owned(), op.clone(), inputs.to_vec(), inference.specs.into_vec()).into()
    } else {
        let graph = graph.ok_or_else(|| {
            error!(FailedPrecondition, "an input is a symbolic tensor that escaped from the function that traced it")
        })?;
        graph.add(op.clone(), inputs, inference, site)?
    };
    let mut hints = hints.into_iter().flatten();
    Ok(symbols.into_iter().map(|symbol: Tensor| symbol.with_hint(hints.next())).collect())
}

/// Whether a call on constants runs now rather than becoming a node.
fn folds(graph: &Graph, op: &Op, inputs: &[Tensor], specs: &[TensorSpec]) -> bool {
    // A list is never folded there either, because a file cannot hold one as a constant.
    let may_be_watched =
        inputs.iter().any(|input| input.dtype().carries_gradients()) || specs.iter().any(|spec| spec.dtype.is_handle());
    let (may_fold, of_inputs) = match graph.folding() {
        Folding::Nothing => (false, 0),
        Folding::WithoutGradients => (!may_be_watched, inputs.iter().map(Tensor::count).sum()),
        Folding::Everything => (true, 0),
    };
    let is_small = |spec: &TensorSpec| {
        let is_weight = graph.folding() == Folding::Everything && spec.dtype.is_floating();
        let limit = if is_weight { SMALL_WEIGHT } else { SMALL_CONSTANT.max(of_inputs) };
        spec.shape.num_elements().is_none_or(|count| count <= limit)
    };
    op.def.is_pure() && may_fold && specs.iter().all(is_small)
}

/// What is known of the outputs of a call on symbolic inputs. See [`Symbol::hint`](crate::value::tensor::symbol::Symbol).
fn hints(op: &Op, inputs: &[Tensor], specs: &Specs) -> Option<Outputs> {
    if let Some(describe) = &op.def.description {
        return describe(&super::Args::new(op, inputs)).map(|hint| Outputs::from_iter([hint]));
    }
    let is_short = |spec: &TensorSpec| spec.shape.is_fully_defined() && spec.shape.rank() <= Some(1);
    let is_hinted = |spec: &TensorSpec| matches!(spec.dtype, DType::Int32 | DType::Int64) || spec.dtype.is_handle();
    if op.def.hints == Hints::None || !specs.iter().all(|spec| is_hinted(spec) && is_short(spec)) {
        return None;
    }
    if op.def.hints == Hints::FromShapes {
        return execute(op, &mut inputs.to_vec(), specs).ok();
    }
    let args = op.schema().input_args(op, inputs.len()).ok()?;
    let stand_in = |(input, arg): (&Tensor, &&super::schema::Arg)| match input.hint() {
        Some(hint) if !input.is_symbolic() || arg.dtype == args[0].dtype => Some(hint.clone()),
        None if arg.dtype == args[0].dtype => {
            Tensor::from_indices(input.hinted_ints()?, input.dtype(), input.dims()).ok()
        }
        _ => None,
    };
    let mut stand_ins: Vec<_> = inputs.iter().zip(&args).map(stand_in).collect::<Option<_>>()?;
    let checked = infer(op, &stand_ins).ok()?;
    execute(op, &mut stand_ins, &checked.specs).ok()
}
