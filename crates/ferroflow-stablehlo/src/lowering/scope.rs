//! Running a block: its values, and what a rule sees of one operation.

use std::ops::Deref;

use ferroflow_core::internal::Nesting;
use ferroflow_core::{self as tf, Result, Tensor, TensorSpec, ensure, error};
use rustc_hash::FxHashMap;

use super::value::Value;
use super::{Rule, describe, elementwise, rule_for};
use crate::module::{Attributes, Block, Definition, Module, Operation, ValueId};

/// The values of a block that is running, inside those of the blocks around it.
pub(super) struct Scope<'a> {
    pub module: &'a Module,
    outer: Option<&'a Scope<'a>>,
    values: FxHashMap<ValueId, Value>,
    nesting: Nesting,
    /// Whether the block is a function of scalars, such as a reduction's, that runs on whole tensors of them at once.
    is_vectorized: bool,
}

impl<'a> Scope<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, outer: None, values: FxHashMap::default(), nesting: Nesting::default(), is_vectorized: false }
    }

    pub fn value(&self, id: ValueId) -> Result<Value> {
        let found = std::iter::successors(Some(self), |scope| scope.outer).find_map(|scope| scope.values.get(&id));
        found.cloned().ok_or_else(|| error!(DataLoss, "the StableHLO module uses a value before it is defined"))
    }

    pub fn run(&self, block: &Block, arguments: Vec<Value>) -> Result<Vec<Value>> {
        self.after(block, arguments, self.is_vectorized)?.results(&block.results)
    }

    pub fn run_on_tensors(&self, block: &Block, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run(block, arguments.iter().cloned().map(Value::from).collect())?.iter().map(Value::whole).collect()
    }

    /// Applies a function of scalars to each element of `arguments`, which are of one shape.
    pub fn run_vectorized(&self, block: &Block, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        self.vectorized_values(block, arguments, &block.results)
    }

    /// As [`run_vectorized`](Self::run_vectorized), for any of the function's values.
    pub fn vectorized_values(&self, block: &Block, arguments: &[Tensor], wanted: &[ValueId]) -> Result<Vec<Tensor>> {
        let first = arguments.first().ok_or_else(|| error!(InvalidArgument, "it has no operands"))?;
        let results = self.after(block, arguments.iter().cloned().map(Value::from).collect(), true)?.results(wanted)?;
        // A result that depends on no argument is still a scalar.
        let spread = |result: Tensor| match result.rank() == first.rank() {
            true => Ok(result),
            false => tf::broadcast_to(result, tf::shape(first, ())),
        };
        results.iter().map(|result| spread(result.whole()?)).collect()
    }

    fn results(&self, ids: &[ValueId]) -> Result<Vec<Value>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// The scope of a block once it has run.
    fn after(&self, block: &Block, arguments: Vec<Value>, is_vectorized: bool) -> Result<Scope<'_>> {
        let nesting = self.nesting.deeper()?;
        nesting.count(1 + block.operations.len())?;
        let mut inner =
            Scope { module: self.module, outer: Some(self), values: FxHashMap::default(), nesting, is_vectorized };
        inner.define(&block.parameters, arguments)?;
        for operation in &block.operations {
            inner.operate(operation).map_err(|error| error.context(describe(operation)))?;
        }
        Ok(inner)
    }

    fn define(&mut self, definitions: &[Definition], values: Vec<Value>) -> Result<()> {
        ensure!(definitions.len() == values.len(), "{} values are needed, not {}", definitions.len(), values.len());
        for (definition, value) in definitions.iter().zip(values) {
            let spec = definition.spec.as_ref().map_err(Clone::clone)?;
            self.values.insert(definition.id, if self.is_vectorized { value } else { value.declared(spec)? });
        }
        Ok(())
    }

    fn operate(&mut self, operation: &Operation) -> Result<()> {
        let operands = self.results(&operation.operands)?;
        let rule = rule_for(operation).ok_or_else(|| error!(Unimplemented, "it is not supported"))?;
        if matches!(rule, Rule::Identity) || self.only_moves_a_scalar(operation) {
            self.values.extend(operation.results.iter().map(|result| result.id).zip(operands));
            return Ok(());
        }
        let specs = operation.results.iter().map(|result| result.spec.clone()).collect::<Result<_>>()?;
        let call = Call { scope: self, operation, operands, specs };
        if self.is_vectorized && !matches!(rule, Rule::Elementwise(_)) && !call.is_indifferent_to_shapes() {
            return Err(error!(Unimplemented, "it is not supported inside a reduction, a scatter or a sort"));
        }
        let results = match rule {
            Rule::Elementwise(rule) => vec![elementwise::apply(rule, &call)?],
            Rule::One(rule) => vec![rule(&call)?.into()],
            Rule::Several(rule) => rule(&call)?.into_iter().map(Value::from).collect(),
            Rule::Lazy(rule) => rule(&call)?,
            Rule::Identity => call.operands,
        };
        self.define(&operation.results, results)
    }

    fn only_moves_a_scalar(&self, operation: &Operation) -> bool {
        let is_scalar = |result: &Definition| result.spec.as_ref().is_ok_and(|spec| spec.shape().rank() == Some(0));
        let moves = matches!(&*operation.name, "broadcast_in_dim" | "reshape");
        self.is_vectorized && moves && operation.results.iter().all(is_scalar)
    }
}

/// One operation with its operands. It gives its attributes by `Deref`.
pub(super) struct Call<'a> {
    pub scope: &'a Scope<'a>,
    pub operation: &'a Operation,
    pub operands: Vec<Value>,
    /// What the module declares of the results.
    specs: Vec<TensorSpec>,
}

impl Deref for Call<'_> {
    type Target = Attributes;

    fn deref(&self) -> &Attributes {
        &self.operation.attributes
    }
}

impl Call<'_> {
    pub fn value(&self, index: usize) -> Result<&Value> {
        self.operands.get(index).ok_or_else(|| error!(InvalidArgument, "it lacks operand {index}"))
    }

    pub fn tensor(&self, index: usize) -> Result<Tensor> {
        self.value(index)?.whole()
    }

    pub fn tensors(&self) -> Result<Vec<Tensor>> {
        self.operands.iter().map(Value::whole).collect()
    }

    pub fn result_count(&self) -> usize {
        self.specs.len()
    }

    /// What the module declares of the first result.
    pub fn result(&self) -> Result<&TensorSpec> {
        self.specs.first().ok_or_else(|| error!(InvalidArgument, "it has no result"))
    }

    pub fn region(&self, index: usize) -> Result<&Block> {
        self.operation.regions.get(index).ok_or_else(|| error!(InvalidArgument, "it lacks region {index}"))
    }

    /// `count` sizes, which the op's dynamic form takes as this operand, and its static form as this attribute.
    pub fn sizes(&self, operand: usize, attribute: &str, count: usize) -> Result<Vec<Tensor>> {
        if let Some(given) = self.operands.get(operand) {
            return super::sizes::elements(&given.whole()?, count);
        }
        let sizes = self.integers(attribute)?;
        ensure!(sizes.len() == count, "{attribute} must hold {count} numbers, not {sizes:?}");
        super::sizes::all_fixed(&sizes)
    }

    fn is_indifferent_to_shapes(&self) -> bool {
        let is_scalar = self.specs.iter().all(|spec| spec.shape().rank() == Some(0));
        is_scalar && matches!(&*self.operation.name, "constant" | "call" | "bitcast_convert")
    }
}
