//! What an op is, and how a call of one is checked, recorded and run. The ops themselves are in [`crate::ops`].

mod args;
mod attr;
pub(crate) mod autocast;
mod builder;
pub mod context;
pub(crate) mod copies;
pub(crate) mod declaration;
mod def;
mod execute;
mod gradient;
mod infer;
mod operation;
pub(crate) mod placer;
pub(crate) mod recording;
pub(crate) mod registry;
pub(crate) mod route;
pub(crate) mod schema;
mod stacking;
mod variable;

pub use args::Args;
pub use args::Call;
pub use args::Inferred;
pub use args::PartialInts;
pub use args::Stop;
pub use attr::{AttrValue, FromAttr};
pub use builder::PlainOp;
pub use builder::{OpBuilder, op};
pub use def::Inlining;
pub use def::OpDef;
pub use def::Outputs;
pub use def::Shapes;
pub(crate) use def::{Derivative, GradientRule, Hints, Specs, View};
pub(crate) use execute::execute;
#[cfg(feature = "gpu")]
pub(crate) use execute::run_kernel;
pub use gradient::Gradient;
pub(crate) use infer::{Inference, implied_attr, infer, output_dtypes};
pub use operation::{EagerOperation, Operation, op_of};
use schema::Schema;

use crate::{DType, Result, Tensor};

/// An op together with the attributes that it is called with.
#[derive(Clone)]
pub struct Op {
    /// What kind of op it is.
    pub def: &'static OpDef,
    /// Those that were given. Types and counts that the inputs imply are usually not among them.
    pub(crate) attrs: Vec<(&'static str, AttrValue)>,
    /// Replaces the op's own gradient rule for this call.
    pub custom_gradient: Option<GradientRule>,
    /// Where an op that [keeps state](OpDef::keeps_state) has it. Clones share it, so a node has one for good.
    pub(crate) resource: Option<std::sync::Arc<std::sync::OnceLock<Tensor>>>,
    /// Numbers the stream of a node that is a random op with a seed.
    pub(crate) stream: Option<std::num::NonZeroU64>,
}

/// Typed readers for kernels and rules. Dispatch has checked the attributes, so a miss is a typo in the op's file.
macro_rules! readers {
    ($($name:ident -> $type:ty: $pattern:pat => $value:expr;)*) => {$(
        #[doc = concat!("The attribute `name` as a `", stringify!($type), "`.")]
        pub fn $name(&self, name: &str) -> $type {
            match self.attr(name) {
                Some($pattern) => $value,
                _ => unreachable!("{} has no {} attribute {name:?}", self.name(), stringify!($name)),
            }
        }
    )*};
}

impl Op {
    /// The op of this name, with no attributes given.
    pub fn new(name: &str) -> Result<Self> {
        registry::find(name)
            .map(Self::of)
            .ok_or_else(|| registry::unsupported(format_args!("the op {name:?} is not supported")))
    }

    #[inline]
    pub(crate) fn of(def: &'static OpDef) -> Self {
        let resource = def.keeps_state.then(Default::default);
        Self { def, attrs: Vec::new(), custom_gradient: None, resource, stream: None }
    }

    /// TensorFlow's name for the op.
    pub fn name(&self) -> &'static str {
        self.def.name
    }

    /// Dispatches the op on `inputs`.
    pub fn apply(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(route::dispatch(self.clone(), inputs.iter().cloned().collect(), route::Site::default())?.into_vec())
    }

    /// What the node of an op that [keeps state](OpDef::keeps_state) has made on its first run.
    pub fn kept(&self, make: impl FnOnce() -> Result<Tensor>) -> Result<&Tensor> {
        let place = self.resource.as_ref().expect("the op is declared to keep state");
        place.get().map_or_else(|| make().map(|made| place.get_or_init(|| made)), Ok)
    }

    /// Its declared inputs, outputs and attributes.
    #[inline]
    pub fn schema(&self) -> &'static Schema {
        self.def.schema()
    }

    /// Gives an attribute a value, if the schema accepts that.
    pub fn set(&mut self, name: &str, value: AttrValue) -> Result<()> {
        let declared = self.schema().attr(name).map_err(|error| error.of(self.name()))?;
        let value = declared.accept(value).map_err(|error| error.of(self.name()))?;
        self.attrs.retain(|(given, _)| *given != name);
        self.attrs.push((declared.name, value));
        Ok(())
    }

    #[inline]
    pub(crate) fn given(&self, name: &str) -> Option<&AttrValue> {
        self.attrs.iter().find(|(given, _)| *given == name).map(|(_, value)| value)
    }

    /// The given value, or else the default.
    pub fn attr(&self, name: &str) -> Option<&AttrValue> {
        self.given(name).or_else(|| self.schema().attrs.iter().find(|attr| attr.name == name)?.default.as_ref())
    }

    /// The functions among the attributes.
    pub fn functions(&self) -> impl Iterator<Item = &crate::ConcreteFunction> {
        self.attrs.iter().flat_map(|(_, value)| match value {
            AttrValue::Func(function) => std::slice::from_ref(function),
            AttrValue::Funcs(functions) => functions,
            _ => &[],
        })
    }

    readers! {
        flag -> bool: AttrValue::Bool(value) => *value;
        int -> i64: AttrValue::Int(value) => *value;
        float -> f32: AttrValue::Float(value) => *value;
        text -> &str: AttrValue::String(value) => value.to_str().unwrap_or_default();
        dtype -> DType: AttrValue::Type(value) => *value;
        int_list -> &[i64]: AttrValue::Ints(values) => values;
        shape_attr -> &crate::TensorShape: AttrValue::Shape(value) => value;
        tensor_attr -> &Tensor: AttrValue::Tensor(value) => value;
        raw_text -> &[u8]: AttrValue::String(value) => value;
        float_list -> &[f32]: AttrValue::Floats(values) => values;
        text_list -> &[crate::ByteString]: AttrValue::Strings(values) => values;
        shape_list -> &[crate::TensorShape]: AttrValue::Shapes(values) => values;
        function -> &crate::ConcreteFunction: AttrValue::Func(value) => value;
        dtype_list -> &[DType]: AttrValue::Types(values) => values;
    }
}
