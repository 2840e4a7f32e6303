//! Sizes that change between calls.
//!
//! The compiler sees a few example calls. It runs each op's own shape rule on all of them: a size that is the same in
//! every example is fixed, and sizes that change alike are one symbol. Small tensors that are computed from sizes, such as
//! the shape for a reshape, are classed in the same way.
//!
//! Examples prove nothing, so each such run becomes a [guard](guards) that a new call must pass before it uses the plan.
//! Equal runs are made once, so a model of many like layers has few guards.

mod guards;

use std::cell::{Cell, RefCell};

use ferroflow_ir::Size;
pub(crate) use guards::{Binding, Guards};
pub(super) use guards::{Claim, Operand, Rule, Value};
use guards::{Guard, Outcome};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::value::shape::dim;
use crate::value::tensor::TensorId;
use crate::{DType, Result, Tensor, TensorShape, TensorSpec, error};

/// A shape whose sizes may be symbols.
pub(crate) type Sizes = SmallVec<[Size; 4]>;

/// A tensor of more elements than this is no shape, and is left to the plan to compute.
pub(super) const LARGEST_VALUE: usize = 64;

/// The symbols of one compilation, and their guards.
pub(crate) struct Symbols {
    table: RefCell<Table>,
    /// Set when an op refuses an example, or a size is zero in only some.
    has_bad_example: Cell<bool>,
}

#[derive(Default)]
struct Table {
    guards: Guards,
    /// The call in hand comes last.
    examples: Vec<Binding>,
    symbols: FxHashMap<Vec<usize>, usize>,
    values: FxHashMap<Vec<Content>, Value>,
    /// What each rule gave, among those with the same operands.
    claims: FxHashMap<Vec<Operand>, Vec<(Rule, Claims)>>,
}

/// One for each result of a rule, or `None` if its checks need more than is known.
type Claims = Option<Vec<Claim>>;

/// What tells small tensors apart.
#[derive(PartialEq, Eq, Hash)]
enum Content {
    Bytes(TensorSpec, Vec<u8>),
    Identity(TensorId),
}

impl Content {
    fn of(tensor: &Tensor) -> Self {
        tensor
            .as_bytes()
            .map_or(Self::Identity(tensor.id()), |bytes| Self::Bytes(tensor.spec().clone(), bytes.to_vec()))
    }
}

fn are_alike<T: PartialEq>(items: &[T]) -> bool {
    items.windows(2).all(|pair| pair[0] == pair[1])
}

impl Table {
    /// The size that is `sizes[i]` in example `i`, unless it is a symbol that is ever zero.
    fn size(&mut self, sizes: Vec<usize>) -> Option<Size> {
        if are_alike(&sizes) {
            return Some(Size::Fixed(sizes[0]));
        }
        if sizes.contains(&0) {
            return None;
        }
        let symbol = self.symbols.entry(sizes).or_insert_with_key(|sizes| {
            self.examples.iter_mut().zip(sizes).for_each(|(example, &size)| example.sizes.push(size));
            self.guards.add_symbol()
        });
        Some(Size::Symbol(*symbol))
    }

    /// The value that is `tensors[i]` in example `i`.
    fn value(&mut self, tensors: &[&Tensor]) -> Value {
        let mut contents: Vec<_> = tensors.iter().map(|tensor| Content::of(tensor)).collect();
        if are_alike(&contents) {
            contents.truncate(1);
            return *self.values.entry(contents).or_insert_with(|| self.guards.add_constant(tensors[0].clone()));
        }
        *self.values.entry(contents).or_insert_with(|| {
            self.examples
                .iter_mut()
                .zip(tensors)
                .for_each(|(example, &tensor)| example.values.push(Some(tensor.clone())));
            self.guards.add_varying(tensors[0].shape().clone())
        })
    }

    /// What holds of one output in all the examples. `None` if a size is zero in only some.
    fn claim(&mut self, outcomes: &[&Outcome]) -> Option<Claim> {
        let shapes: Vec<&TensorShape> = outcomes.iter().map(|outcome| outcome.shape()).collect();
        let values: Option<Vec<&Tensor>> = outcomes.iter().map(|outcome| outcome.value()).collect();
        if let Some(values) = values.filter(|_| are_alike(&shapes)) {
            return Some(Claim::Value(self.value(&values)));
        }
        let rank = shapes[0].raw().len();
        if !shapes.iter().all(|shape| shape.is_fully_defined() && shape.raw().len() == rank) {
            return Some(Claim::Nothing);
        }
        let size = |axis: usize| self.size(shapes.iter().map(|shape| shape.raw()[axis]).collect());
        (0..rank).map(size).collect::<Option<_>>().map(Claim::Shape)
    }
}

impl Symbols {
    /// The earlier calls must have the ranks of this one, and none of them an empty tensor.
    pub(super) fn new(arguments: &[Tensor], earlier: &[Vec<TensorSpec>]) -> Self {
        let mut table = Table { examples: vec![Binding::default(); earlier.len() + 1], ..Table::default() };
        for (index, argument) in arguments.iter().enumerate() {
            let size = |(axis, &own): (usize, &usize)| {
                let sizes = earlier.iter().map(|call| call[index].shape.raw()[axis]).chain([own]).collect();
                table.size(sizes).unwrap_or(Size::Fixed(own))
            };
            let sizes = argument.dims().iter().enumerate().map(size).collect();
            table.guards.arguments.push(sizes);
        }
        Self { table: RefCell::new(table), has_bad_example: Cell::new(false) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.table.borrow().symbols.is_empty()
    }

    pub(super) fn argument(&self, index: usize) -> Option<Sizes> {
        self.table.borrow().guards.arguments.get(index).cloned()
    }

    /// The sizes in the call that is being compiled, for choices that change only the speed.
    pub(crate) fn example(&self, sizes: &[Size]) -> Vec<usize> {
        self.with_example(|symbols| sizes.iter().map(|size| size.given(symbols)).collect())
    }

    /// Calls `read` with the symbols' values in the call that is being compiled.
    pub(crate) fn with_example<R>(&self, read: impl FnOnce(&[usize]) -> R) -> R {
        read(self.table.borrow().examples.last().map_or(&[], |example| &example.sizes))
    }

    pub(super) fn constant(&self, tensor: &Tensor) -> Value {
        self.table.borrow_mut().value(&[tensor])
    }

    /// The tensor that a value is in the call that is being compiled.
    pub(super) fn tensor(&self, value: Value) -> Tensor {
        let table = self.table.borrow();
        table.guards.tensor(value, &table.examples[table.examples.len() - 1]).clone()
    }

    /// What holds of each result of `rule`, which is guarded from now on.
    pub(super) fn apply(&self, rule: Rule, operands: Vec<Operand>) -> Claims {
        let mut table = self.table.borrow_mut();
        if let Some((_, claims)) = table.claims.get(&operands).into_iter().flatten().find(|(known, _)| *known == rule) {
            return claims.clone();
        }
        let outcomes = table.examples.iter().map(|example| table.guards.run(&rule, &operands, example));
        let Ok(outcomes) = outcomes.collect::<Result<Option<Vec<_>>>>() else {
            self.has_bad_example.set(operands.iter().any(Operand::varies) || self.has_bad_example.get());
            return None;
        };
        let claims = outcomes.and_then(|outcomes| {
            let claim = |output: usize| table.claim(&Vec::from_iter(outcomes.iter().map(|outcomes| &outcomes[output])));
            let claims: Option<Vec<_>> = (0..outcomes[0].len()).map(claim).collect();
            self.has_bad_example.set(claims.is_none() || self.has_bad_example.get());
            claims
        });
        if let Some(claims) = claims.clone().filter(|_| operands.iter().any(Operand::varies)) {
            table.guards.add(Guard { rule: rule.clone(), operands: operands.clone(), claims });
        }
        table.claims.entry(operands).or_default().push((rule, claims.clone()));
        claims
    }

    /// The count of elements of a shape.
    pub(crate) fn product(&self, sizes: &[Size]) -> Size {
        let factors: Sizes = sizes.iter().copied().filter(|&size| size != Size::ONE).collect();
        if let Some(fixed) = fixed_sizes(&factors) {
            return Size::Fixed(dim::product(&fixed));
        }
        if let [only] = factors[..] {
            return only;
        }
        match self.apply(Rule::Count, vec![Operand::Shaped(DType::Bool, factors)]).as_deref() {
            Some([Claim::Shape(count)]) => count[0],
            _ => unreachable!("a product of sizes is zero in all examples or in none"),
        }
    }

    /// The sizes as an integer vector, or one of them as a scalar.
    pub(super) fn integers(&self, sizes: &[Size], dtype: DType, is_scalar: bool) -> Option<Value> {
        match self.apply(Rule::Integers { is_scalar }, vec![Operand::Shaped(dtype, sizes.into())])?[..] {
            [Claim::Value(value)] => Some(value),
            _ => None,
        }
    }

    pub(super) fn check_examples(&self) -> Result<()> {
        if self.has_bad_example.get() { Err(error!(InvalidArgument, "the calls cannot share a plan")) } else { Ok(()) }
    }

    pub(super) fn into_guards(self) -> Guards {
        self.table.into_inner().guards
    }
}

/// The sizes, if none is a symbol.
pub(super) fn fixed_sizes(sizes: &[Size]) -> Option<crate::value::shape::Dims> {
    sizes.iter().map(|size| size.fixed()).collect()
}

/// The shape with an unknown size for each symbol.
pub(super) fn partial_shape(sizes: &[Size]) -> TensorShape {
    sizes.iter().map(|size| size.fixed().unwrap_or(dim::UNKNOWN)).collect()
}
