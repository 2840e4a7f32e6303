//! A StableHLO module as plain data.

use std::rc::Rc;

use ferroflow_core::{self as tf, DType, Error, Result, Tensor, TensorShape, TensorSpec, error};
use rustc_hash::FxHashMap;

/// How the error for a type ends, after the words that name it.
pub(crate) const NOT_SUPPORTED: &str = " are not supported";

/// Numbers a value within its module.
pub(crate) type ValueId = usize;

pub(crate) struct Module {
    pub functions: FxHashMap<Rc<str>, Block>,
}

impl Module {
    pub fn function(&self, name: &str) -> Result<&Block> {
        self.functions.get(name).ok_or_else(|| error!(DataLoss, "the module has no function {name:?}"))
    }
}

/// The body of a function, a branch, a loop or a reduction.
#[derive(Default)]
pub(crate) struct Block {
    pub parameters: Vec<Definition>,
    pub operations: Vec<Operation>,
    pub results: Vec<ValueId>,
}

/// A parameter of a block, or a result of an operation.
pub(crate) struct Definition {
    pub id: ValueId,
    /// An error for a type that is no tensor of a supported dtype.
    pub spec: Result<TensorSpec>,
}

pub(crate) struct Operation {
    /// StableHLO's name, such as `add`. An op of another dialect, or of an unknown version, keeps its full name.
    pub name: Rc<str>,
    pub operands: Vec<ValueId>,
    pub results: Vec<Definition>,
    pub attributes: Attributes,
    pub regions: Vec<Block>,
}

pub(crate) enum Attribute {
    /// Also a bool, or the number of an enum's case.
    Integer(i64),
    Float(f64),
    Text(Rc<str>),
    Tensor(Constant),
    List(Vec<Rc<Attribute>>),
    Dictionary(Rc<Dictionary>),
    /// One that has no bearing on results, such as a sharding.
    Other,
}

pub(crate) type Dictionary = FxHashMap<Rc<str>, Rc<Attribute>>;

pub(crate) struct Constant {
    /// A scalar if all the elements are equal.
    pub values: Tensor,
    pub shape: TensorShape,
}

/// The attributes of one operation.
#[derive(Default)]
pub(crate) struct Attributes {
    /// Those that the op declares.
    pub inherent: Dictionary,
    /// The others. Before MLIR had properties, these were all.
    pub discardable: Option<Rc<Dictionary>>,
}

fn missing(name: &str, kind: &str) -> Error {
    error!(DataLoss, "the attribute {name} is missing, or is not {kind}")
}

impl Attributes {
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.inherent.get(name).or_else(|| self.discardable.as_ref()?.get(name)).map(Rc::as_ref)
    }

    /// Whether these are the very attributes of `other`. A file stores equal attributes once.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let has = |(name, own): (&Rc<str>, _)| other.inherent.get(name).is_some_and(|other| Rc::ptr_eq(own, other));
        let [own, others] = [self, other].map(|attributes| attributes.discardable.as_ref().map(Rc::as_ptr));
        own == others && self.inherent.iter().all(has)
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        let Some(&Attribute::Integer(value)) = self.get(name) else { return Err(missing(name, "an integer")) };
        Ok(value)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.integer(name)? != 0)
    }

    pub fn float(&self, name: &str) -> Result<f64> {
        let Some(&Attribute::Float(value)) = self.get(name) else { return Err(missing(name, "a float")) };
        Ok(value)
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        let Some(Attribute::Text(text)) = self.get(name) else { return Err(missing(name, "text")) };
        Ok(text)
    }

    pub fn constant(&self, name: &str) -> Result<&Constant> {
        let Some(Attribute::Tensor(constant)) = self.get(name) else { return Err(missing(name, "a tensor")) };
        Ok(constant)
    }

    /// The elements of a tensor that holds one or two integers for each axis of something.
    pub fn integers(&self, name: &str) -> Result<Vec<i64>> {
        const LONGEST: usize = 512;
        let Constant { values, shape } = self.constant(name)?;
        let count = shape.num_elements().filter(|&count| count <= LONGEST).ok_or_else(|| missing(name, "short"))?;
        let values = tf::init_scope(|| tf::cast(values, DType::Int64))?.to_vec::<i64>()?;
        Ok(values.into_iter().cycle().take(count).collect())
    }

    pub fn axis(&self, name: &str, rank: usize) -> Result<usize> {
        as_axis(self.integer(name)?, name, rank)
    }

    /// Different axes of a tensor of `rank`.
    pub fn axes(&self, name: &str, rank: usize) -> Result<Vec<usize>> {
        let axes =
            self.integers(name)?.into_iter().map(|axis| as_axis(axis, name, rank)).collect::<Result<Vec<_>>>()?;
        let are_distinct = axes.iter().enumerate().all(|(position, axis)| !axes[..position].contains(axis));
        tf::ensure!(are_distinct, "{name} names an axis twice: {axes:?}");
        Ok(axes)
    }

    /// The attributes in a dictionary among these.
    pub fn nested(&self, name: &str) -> Result<Self> {
        let Some(Attribute::Dictionary(entries)) = self.get(name) else { return Err(missing(name, "a dictionary")) };
        Ok(Self { inherent: Dictionary::default(), discardable: Some(entries.clone()) })
    }

    /// The functions that a custom call runs.
    pub fn called_functions(&self) -> impl Iterator<Item = &str> {
        let names = if let Some(Attribute::List(names)) = self.get("called_computations") { &names[..] } else { &[] };
        names.iter().filter_map(|name| if let Attribute::Text(name) = &**name { Some(&**name) } else { None })
    }
}

fn as_axis(axis: i64, name: &str, rank: usize) -> Result<usize> {
    let within = usize::try_from(axis).ok().filter(|&axis| axis < rank);
    within.ok_or_else(|| error!(InvalidArgument, "{name} holds {axis}, which is no axis of a tensor of rank {rank}"))
}
