//! One operation that comes from elsewhere than a module: TensorFlow Lite has some of StableHLO's as operators.

use std::rc::Rc;

use ferroflow_core::{Result, Tensor, TensorShape, TensorSpec, error};
use rustc_hash::FxHashMap;

use crate::lowering;
use crate::module::{Attribute, Attributes, Block, Constant, Definition, Module, Operation, ValueId};

/// An operation whose one result has the dtype of its first operand.
#[must_use = "the operation does not run until `apply` is called"]
pub struct SingleOperation {
    name: Rc<str>,
    attributes: Attributes,
    has_body: bool,
    combiner: Option<Rc<str>>,
}

impl SingleOperation {
    /// The operation that StableHLO calls `name`, such as `gather`.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), attributes: Attributes::default(), has_body: false, combiner: None }
    }

    /// Sets an attribute that is an integer or a bool.
    pub fn integer(mut self, name: &str, value: i64) -> Self {
        self.attributes.inherent.insert(name.into(), Rc::new(Attribute::Integer(value)));
        self
    }

    /// Sets an attribute that is a list of integers.
    ///
    /// # Errors
    /// If the list is too large for a tensor.
    pub fn integers(mut self, name: &str, values: Vec<i64>) -> Result<Self> {
        let shape = TensorShape::from([values.len()]);
        let constant = Constant { values: Tensor::from_vec(values, &shape)?, shape };
        self.attributes.inherent.insert(name.into(), Rc::new(Attribute::Tensor(constant)));
        Ok(self)
    }

    /// Gives it a body of two scalars, which applies the operation of this name or else returns the second.
    pub fn combining(self, combiner: Option<&str>) -> Self {
        Self { has_body: true, combiner: combiner.map(Rc::from), ..self }
    }

    /// Dispatches it. A gather needs the `rank` of its result.
    ///
    /// # Errors
    /// If it is not supported, or the operands do not fit the attributes.
    pub fn apply(self, operands: &[Tensor], rank: Option<usize>) -> Result<Tensor> {
        let dtype = operands.first().ok_or_else(|| error!(InvalidArgument, "it has no operands"))?.dtype();
        let result_id = operands.len();
        let body =
            self.has_body.then(|| body(self.combiner, result_id + 1, &TensorSpec::new(TensorShape::scalar(), dtype)));
        let shape = rank.map_or_else(TensorShape::unknown, TensorShape::of_rank);
        let operation = Operation {
            name: self.name,
            operands: (0..operands.len()).collect(),
            results: vec![defined(result_id, &TensorSpec::new(shape, dtype))],
            attributes: self.attributes,
            regions: Vec::from_iter(body),
        };
        let parameters = operands.iter().enumerate().map(|(id, operand)| defined(id, operand.spec())).collect();
        let main = Block { parameters, operations: vec![operation], results: vec![result_id] };
        let module = Module { functions: FxHashMap::from_iter([("main".into(), main)]) };
        Ok(lowering::call_main(&module, operands)?.remove(0))
    }
}

fn defined(id: ValueId, spec: &TensorSpec) -> Definition {
    Definition { id, spec: Ok(spec.clone()) }
}

/// Its values are numbered from `first` on.
fn body(combiner: Option<Rc<str>>, first: ValueId, scalar: &TensorSpec) -> Block {
    let [second, combined] = [first + 1, first + 2];
    let operation = combiner.map(|name| Operation {
        name,
        operands: vec![first, second],
        results: vec![defined(combined, scalar)],
        attributes: Attributes::default(),
        regions: Vec::new(),
    });
    Block {
        parameters: vec![defined(first, scalar), defined(second, scalar)],
        results: vec![if operation.is_some() { combined } else { second }],
        operations: Vec::from_iter(operation),
    }
}
