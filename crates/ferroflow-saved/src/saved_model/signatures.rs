//! A loaded model's signatures.

use std::collections::{BTreeMap, BTreeSet};

use ferroflow_core::internal::graphs::{Body, Port, Structure, Value, read_dtype, read_shape};
use ferroflow_core::{ConcreteFunction, DType, Result, TensorSpec, Tensors, error, init_scope};
use ferroflow_formats::proto::{SignatureDef, TensorEncoding, TensorInfo};

use super::load::{Loaded, SavedModel};

/// Each plain tensor's name in the graph and its spec, by its key. The parts of a sparse or ragged value get keys of
/// their own, such as `ids/indices` or `words/0`.
type Flat<'a> = BTreeMap<String, (&'a str, TensorSpec)>;

fn flatten<'a>(infos: impl IntoIterator<Item = (String, &'a TensorInfo)>) -> Result<Flat<'a>> {
    let mut flat = Flat::new();
    for (key, info) in infos {
        match info.encoding.as_ref().ok_or_else(|| error!(DataLoss, "the signature's {key:?} names no tensor"))? {
            TensorEncoding::Name(name) => {
                flat.insert(
                    key,
                    (name, TensorSpec::new(read_shape(info.tensor_shape.as_ref()), read_dtype(info.dtype)?)),
                );
            }
            TensorEncoding::CooSparse(parts) => flat.extend([
                (format!("{key}/indices"), (&*parts.indices_tensor_name, TensorSpec::new([-1, -1], DType::Int64))),
                (format!("{key}/values"), (&*parts.values_tensor_name, TensorSpec::new([-1], read_dtype(info.dtype)?))),
                (format!("{key}/dense_shape"), (&*parts.dense_shape_tensor_name, TensorSpec::new([-1], DType::Int64))),
            ]),
            TensorEncoding::CompositeTensor(whole) => {
                flat.extend(flatten(
                    whole
                        .components
                        .iter()
                        .enumerate()
                        .map(|(index, part)| (format!("{key}/{index}"), part))
                        .collect::<Vec<_>>(),
                )?);
            }
        }
    }
    Ok(flat)
}

fn sides(signature: &SignatureDef) -> Result<[Flat<'_>; 2]> {
    let [inputs, outputs] = [&signature.inputs, &signature.outputs]
        .map(|infos| flatten(infos.iter().map(|(key, info)| (key.clone(), info))));
    Ok([inputs?, outputs?])
}

fn ports(body: &Body, side: &Flat) -> Result<Vec<Port>> {
    side.values().map(|(name, _)| body.port(name)).collect()
}

impl Loaded {
    fn signature_def(&self, key: &str) -> Result<&SignatureDef> {
        let found = self.meta.signature_def.get(key).filter(|_| self.signatures.contains_key(key));
        found.ok_or_else(|| {
            error!(
                NotFound,
                "the model has no signature {key:?}; its signatures are {:?}",
                Vec::from_iter(self.signatures.keys())
            )
        })
    }

    fn unsupported_ops(&self, key: &str) -> Result<BTreeSet<String>> {
        let [inputs, outputs] = sides(self.signature_def(key)?)?;
        let body = self.importer.body();
        Ok(self.importer.unsupported_among(body.ancestors(&ports(&body, &outputs)?, &ports(&body, &inputs)?)))
    }

    fn trace(&self, key: &str) -> Result<ConcreteFunction> {
        let [inputs, outputs] = sides(self.signature_def(key)?)?;
        let body = self.importer.body();
        let parameters = Structure::Named(inputs.keys().map(|key| (key.clone(), Structure::One)).collect());
        let specs: Vec<_> = inputs.values().map(|(_, spec)| spec.clone()).collect();
        let evaluate = |arguments: Tensors| {
            let mut scope = self.scope(&body)?;
            ports(&body, &inputs)?
                .into_iter()
                .zip(arguments)
                .for_each(|(port, argument)| scope.feed(port, Ok(Value::Tensor(argument))));
            Tensors::named(outputs.keys().zip(ports(&body, &outputs)?).map(|(key, port)| (key, scope.fetch(port))))
        };
        ConcreteFunction::trace(key, &parameters, &specs, &evaluate).map_err(|error| {
            let unsupported = Vec::from_iter(self.unsupported_ops(key).unwrap_or_default());
            let error = if unsupported.len() > 1 {
                error.with_detail(format_args!("unsupported in all: {}", unsupported.join(", ")))
            } else {
                error
            };
            error.context(format_args!("signature {key:?}"))
        })
    }
}

impl SavedModel {
    /// The names of the signatures.
    pub fn signature_keys(&self) -> Vec<&str> {
        self.0.signatures.keys().map(String::as_str).collect()
    }

    /// A signature, such as `"serving_default"`. It takes its inputs by name or in the order of their names, and returns
    /// named outputs. The parts of a sparse or ragged value are named like `ids/indices` or `words/0`.
    ///
    /// # Errors
    /// If there is none of that name, or its outputs need an op that is not supported.
    pub fn signature(&self, key: &str) -> Result<ConcreteFunction> {
        self.0.signature_def(key)?;
        self.0.signatures[key].get_or_init(|| init_scope(|| self.0.trace(key))).clone()
    }

    /// What the file declares of a signature's inputs and of its outputs, even if it cannot run here.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn signature_specs(&self, key: &str) -> Result<[BTreeMap<String, TensorSpec>; 2]> {
        Ok(sides(self.0.signature_def(key)?)?
            .map(|side| side.into_iter().map(|(key, (_, spec))| (key, spec)).collect()))
    }

    /// The ops that a signature may need and that cannot run here.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn unsupported_ops(&self, key: &str) -> Result<BTreeSet<String>> {
        self.0.unsupported_ops(key)
    }
}
