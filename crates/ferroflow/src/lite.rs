//! TensorFlow Lite: running `.tflite` models with an [`Interpreter`], and writing them with a [`Converter`].
//!
//! Models in int8 and uint8 run on integer kernels, and quantised weights stay as small as the file has them. An
//! operator that has no such kernel computes in float32, and its result is rounded to its grid.
//!
//! ```
//! use ferroflow::{self as tf, keras, keras::layers::*, lite};
//!
//! let model = keras::sequential![keras::Input::new([2]), Dense::new(1).use_bias(false)]?;
//! model.set_weights([[[1f32], [10.]]])?;
//! let converted = lite::Converter::from_keras_model(&model)?.convert()?;
//!
//! let mut interpreter = lite::Interpreter::from_bytes(converted.as_bytes(), ())?;
//! let (input, output) = (interpreter.get_input_details()[0].index(), interpreter.get_output_details()[0].index());
//! interpreter.allocate_tensors()?;
//! interpreter.set_tensor(input, [[3f32, 4.]])?;
//! interpreter.invoke()?;
//! assert_eq!(interpreter.get_tensor(output)?.to_vec::<f32>()?, [43.]);
//! # tf::Result::<()>::Ok(())
//! ```

use std::path::Path;

use ferroflow_lite::converter::{Conversion, Signature};
#[doc(inline)]
pub use ferroflow_lite::{Converted, Drift, Interpreter, InterpreterOptions, Optimize, SignatureRunner, TensorDetails};

use crate::saved_model::{self, LoadOptions, SavedModel};
use crate::{ConcreteFunction, DType, IntoTensors, Result, Tensors, error, keras};

const DEFAULT_SIGNATURE: &str = "serving_default";

crate::options! {
    /// The keyword arguments of [`Converter::from_saved_model`].
    FromSavedModel {
        /// The signatures to convert. By default they are all but a `serve` with the inputs and outputs of
        /// `serving_default`, as Keras exports its one function under both names.
        signature_keys: Vec<String> as some_into = None,
        /// How the model is loaded, which includes its tags.
        load_options: LoadOptions as into = LoadOptions::new(),
    }
}

/// Turns a Keras model, a SavedModel or traced functions into a `.tflite` model: Python's `TFLiteConverter`.
///
/// The file has only builtin operators. Variables become constants of the values that they have at
/// [`convert`](Self::convert), unless a signature assigns them, and sizes that are unknown can be chosen when it is
/// run.
///
/// ```
/// use ferroflow::lite::{Converter, Optimize};
/// use ferroflow::{self as tf, keras, keras::layers::*};
///
/// keras::utils::set_random_seed(1);
/// let model = keras::sequential![keras::Input::new([100]), Dense::new(200).activation("relu"), Dense::new(10)]?;
/// let samples = (0..4).map(|_| tf::random::normal([8, 100], ()));
///
/// let converter = Converter::from_keras_model(&model)?.representative_dataset(samples);
/// let floats = converter.convert()?;
/// let integers = converter.optimizations(Optimize::Int8).convert()?;
/// assert!(integers.as_bytes().len() < floats.as_bytes().len() / 3);
/// assert!(integers.drift()[0].relative_error() < 0.03);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Converter {
    conversion: Conversion,
    /// The key of samples that were given for no signature, which is an error once it converts.
    stray_key: Option<String>,
}

impl Converter {
    fn of(mut signatures: Vec<Signature>) -> Self {
        // The first is the main graph, which runs for a caller that names no signature.
        signatures.sort_by_key(|signature| signature.key != DEFAULT_SIGNATURE);
        let conversion =
            Conversion { signatures, optimize: None, input_type: DType::Float32, output_type: DType::Float32 };
        Self { conversion, stray_key: None }
    }

    /// A model outside training, as the signature `serving_default`. It takes the inputs by their layers' names, and
    /// returns `output_0`, `output_1` and so on, or named outputs by their names.
    ///
    /// # Errors
    /// If the model has not been built.
    pub fn from_keras_model(model: &keras::Model) -> Result<Self> {
        let Ok(inputs) = model.inputs() else {
            // A model with a `call` of its own declares no inputs, but exports for those that it was built for.
            let folder = tempfile::tempdir()?;
            model.export(folder.path())?;
            return Self::from_saved_model(folder.path(), ());
        };
        let serve = |arguments: Tensors| model.apply_with(arguments, keras::Call::new().training(false));
        let function = crate::init_scope(|| ConcreteFunction::trace_like("serve", &inputs, &serve))?;
        let mut signature = Signature::new(DEFAULT_SIGNATURE, function);
        if inputs.names().is_empty() {
            signature.input_names = inputs.iter().filter_map(|input| input.name()).collect();
        }
        Ok(Self::of(vec![signature]))
    }

    /// The signatures of the SavedModel in a folder.
    ///
    /// ```
    /// use ferroflow::{self as tf, keras, keras::layers::*, lite};
    ///
    /// let folder = tempfile::tempdir()?;
    /// keras::sequential![keras::Input::new([2]), Dense::new(1)]?.export(folder.path())?;
    /// let converted = lite::Converter::from_saved_model(folder.path(), ())?.convert()?;
    /// assert_eq!(lite::Interpreter::from_bytes(converted.as_bytes(), ())?.get_signature_list()?, ["serving_default"]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// As [`saved_model::load`], and if a signature is missing or cannot run here.
    pub fn from_saved_model(saved_model_dir: impl AsRef<Path>, options: impl Into<FromSavedModel>) -> Result<Self> {
        let FromSavedModel { signature_keys, load_options } = options.into();
        Self::from_loaded(&saved_model::load(saved_model_dir, load_options)?, signature_keys)
    }

    /// The same for a SavedModel that the command has loaded.
    #[doc(hidden)]
    pub fn from_loaded(model: &SavedModel, signature_keys: Option<Vec<String>>) -> Result<Self> {
        let specs = |key| model.signature_specs(key).ok();
        let is_second_name = |key: &str| key == "serve" && specs("serve") == specs(DEFAULT_SIGNATURE);
        let distinct = || model.signature_keys().into_iter().filter(|key| !is_second_name(key)).map(str::to_owned);
        let keys = signature_keys.unwrap_or_else(|| distinct().collect());
        let functions = keys.iter().map(|key| Ok((key, model.signature(key)?))).collect::<Result<Vec<_>>>()?;
        Ok(Self::from_concrete_functions(functions))
    }

    /// Traced functions, each with the key of its signature. Inputs and outputs are named as [`saved_model::save`]
    /// names them.
    ///
    /// ```
    /// use ferroflow::{self as tf, lite};
    ///
    /// let double = tf::function(|x: tf::Tensor| (x * 2).eval());
    /// let double = double.get_concrete_function([tf::TensorSpec::new([-1], tf::float32)])?;
    /// let converted = lite::Converter::from_concrete_functions([("double", double)]).convert()?;
    ///
    /// let runner = lite::Interpreter::from_bytes(converted.as_bytes(), ())?.get_signature_runner("double")?;
    /// assert_eq!(runner.call(tf::constant([1f32, 2., 3.]))?[0].to_vec::<f32>()?, [2., 4., 6.]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    pub fn from_concrete_functions(functions: impl IntoIterator<Item = (impl Into<String>, ConcreteFunction)>) -> Self {
        Self::of(functions.into_iter().map(|(key, function)| Signature::new(key, function)).collect())
    }

    /// How to make the model smaller; by default it stays float32.
    pub fn optimizations(mut self, optimizations: impl Into<Option<Optimize>>) -> Self {
        self.conversion.optimize = optimizations.into();
        self
    }

    /// Typical inputs for the main signature: each item is the arguments of one call, by name or in order, with their
    /// batch axis. A few hundred rows are enough.
    ///
    /// [`Optimize::Int8`] learns the activations' ranges from them, and in every mode they measure the
    /// [drift](Converted::drift).
    pub fn representative_dataset(self, samples: impl IntoIterator<Item = impl IntoTensors>) -> Self {
        let key = self.conversion.signatures.first().map(|signature| signature.key.clone());
        self.representative_dataset_for(&key.unwrap_or_default(), samples)
    }

    /// The same for the signature with this key. int8 needs samples for each signature.
    pub fn representative_dataset_for(
        mut self,
        signature_key: &str,
        samples: impl IntoIterator<Item = impl IntoTensors>,
    ) -> Self {
        match self.conversion.signatures.iter_mut().find(|signature| signature.key == signature_key) {
            Some(signature) => signature.samples = samples.into_iter().map(IntoTensors::into_tensors).collect(),
            None => self.stray_key = Some(signature_key.to_owned()),
        }
        self
    }

    /// With [`Optimize::Int8`], the float inputs may become `int8` or `uint8`. Their details then give the scales.
    pub fn inference_input_type(mut self, dtype: DType) -> Self {
        self.conversion.input_type = dtype;
        self
    }

    /// The same for the float outputs.
    pub fn inference_output_type(mut self, dtype: DType) -> Self {
        self.conversion.output_type = dtype;
        self
    }

    /// The signatures, for the command to find what their inputs are.
    #[doc(hidden)]
    pub fn signatures(&self) -> &[Signature] {
        &self.conversion.signatures
    }

    /// Makes the model, and runs it on any samples.
    ///
    /// # Errors
    /// `Unimplemented` if it has ops that no builtins stand for, which the message names all at once. `InvalidArgument`
    /// for int8 without samples, and for a sample that does not fit the inputs or is not finite.
    pub fn convert(&self) -> Result<Converted> {
        match &self.stray_key {
            Some(key) => Err(error!(NotFound, "there are samples for {key:?}, but no such signature")),
            None => self.conversion.run(),
        }
    }
}
