//! TensorFlow and Keras for Rust, on a native engine.
//!
//! With `use ferroflow as tf`, Python's names are there with `::` for the dots.
//!
//! ```
//! use ferroflow::{self as tf, keras, keras::layers::*};
//!
//! let w = tf::Variable::new(3f32)?;
//! let tape = tf::GradientTape::new();
//! let loss = tf::square(&w * 2 - 1)?;
//! assert_eq!(tape.gradient(&loss, &w)?.item::<f32>()?, 20.0);
//!
//! let model = keras::sequential![keras::Input::new([4]), Dense::new(8).activation("relu"), Dense::new(1)]?;
//! assert_eq!(model.predict(tf::ones([5, 4], ()), ())?.shape()?, [5, 1]);
//! # tf::Result::<()>::Ok(())
//! ```
//!
//! Start from [`Tensor`], [`Variable`], [`GradientTape`] and [`function()`]; from [`keras`] for models, [`data`] for input
//! pipelines and [`np`] for arrays; or from [`saved_model`] and [`lite`] to run what Python saved.
//!
//! A function's keyword arguments are its last value: `()` gives the defaults, and the commonest option stands for itself.
//! Functions return a [`Result`] and take one too, so calls nest without `?`. Operators give an [`Expr`].
//!
//! What these pages do not show is not part of the API, and may change in any release. That includes a trait's required
//! methods: where none is shown, the trait is for Ferroflow to implement.
//!
//! # Features
//!
//! | Feature | By default | What it adds |
//! |---|---|---|
//! | `download` | on | Fetching datasets and models over HTTP and HTTPS |
//! | `image` | on | The PNG, JPEG, BMP, GIF and WebP codecs |
//! | `linalg` | on | Solving, inverting and decomposing matrices |
//! | `unicode-normalization` | on | The tables behind `text::normalize_utf8` and `text::case_fold_utf8` |
//! | `unicode-script` | on | The table behind `strings::unicode_script` |
//! | `libtensorflow` | off | TensorFlow's own C runtime as a second engine, loaded at run time |
//! | `mpi` | off | Training across the processes of `mpirun`, with Open MPI loaded at run time |
//! | `ndarray` | off | Conversions to and from version 0.17 of the `ndarray` crate |

pub mod lite;

pub use ferroflow_core::dtypes::*;
pub use ferroflow_core::*;
#[doc(inline)]
pub use ferroflow_data as data;
#[doc(inline)]
pub use ferroflow_keras::hub;
#[doc(inline)]
pub use ferroflow_numpy as np;
#[doc(inline)]
pub use ferroflow_ops::{
    RaggedTensor, SparseTensor, audio, edit_distance, foldl, image, io, linalg, lookup, map_fn, math, nn, norm,
    quantization, ragged, random, scan, sets, signal, sparse, strings, summary, text,
};
#[doc(inline)]
pub use ferroflow_saved::{compat, saved_model, train};

/// What the code from Ferroflow's macros calls, and what its own tests look at. It may change in any release.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "gpu")]
    pub use ferroflow_core::internal::{back_up_gpu, lose_gpu};
    pub use ferroflow_core::internal::{differentiable_ops, from_raw, is_lowered, offer, op_of, op_summaries, to_raw};
}

// `hub` shares Keras's crate, but not its namespace.
pub mod keras {
    //! Keras: layers, models and training, with Keras 3's names, defaults and numbers.
    //!
    //! ```
    //! use ferroflow::{self as tf, keras, keras::layers::*};
    //!
    //! let input = keras::Input::new([1]);
    //! let mut model = keras::Model::new(&input, Dense::new(1).apply(&input)?)?;
    //! model.compile(keras::optimizers::SGD::new().learning_rate(0.1), "mse", ())?;
    //!
    //! let x = tf::constant([[0f32], [1.], [2.], [3.]])?;
    //! let y = (&x * 2 + 1).eval()?;
    //! model.fit(&x, &y, keras::Fit::new().epochs(200).verbose(0))?;
    //! let prediction = model.predict(tf::constant([[10f32]]), ())?;
    //! assert!((prediction[0].item::<f32>()? - 21.0).abs() < 0.01);
    //! # tf::Result::<()>::Ok(())
    //! ```

    #[doc(inline)]
    pub use ferroflow_keras::{
        AnyLayer, Batch, BatchSource, BuildContext, Call, CallContext, Choice, Compile, Config, ConfigValue, Evaluate,
        Fit, FromConfig, History, Input, Layer, Logs, LossWeights, Losses, Metrics, Model, OnBatch, Predict,
        Sequential, Shared, Stackable, Weight, activations, applications, backend, callbacks, constraints, datasets,
        distribute, initializers, layers, losses, metrics, mixed_precision, models, ops, optimizers, preprocessing,
        quantizers, regularizers, saving, sequential, utils,
    };
}

#[cfg(doctest)]
mod guides {
    #[doc = include_str!("../../../docs/coverage.md")]
    struct Coverage;
    #[doc = include_str!("../../../docs/security.md")]
    struct Security;
    #[doc = include_str!("../../../docs/data.md")]
    struct Data;
    #[doc = include_str!("../../../docs/keras-files.md")]
    struct KerasFiles;
    #[doc = include_str!("../../../docs/training.md")]
    struct Training;
    #[doc = include_str!("../../../docs/quantization.md")]
    struct Quantization;
    #[doc = include_str!("../../../docs/numpy.md")]
    struct Numpy;
    #[doc = include_str!("../../../docs/files.md")]
    struct Files;
    #[doc = include_str!("../../../docs/python.md")]
    struct Python;
    #[doc = include_str!("../../../docs/gpu.md")]
    struct Gpu;
    #[doc = include_str!("../../../README.md")]
    struct Readme;
}
