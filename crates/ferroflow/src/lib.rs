//! TensorFlow and Keras for Rust, on a native engine.

pub use ferroflow_core::dtypes::*;
pub use ferroflow_core::*;
#[doc(inline)]
pub use ferroflow_data as data;
#[doc(inline)]
pub use ferroflow_lite as lite;
#[doc(inline)]
pub use ferroflow_numpy as np;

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
    #[doc = include_str!("../../../docs/numpy.md")]
    struct Numpy;
    #[doc = include_str!("../../../docs/files.md")]
    struct Files;
    #[doc = include_str!("../../../docs/python.md")]
    struct Python;
    #[doc = include_str!("../../../docs/scaling.md")]
    struct Scaling;
    #[doc = include_str!("../../../README.md")]
    struct Readme;
}
pub use ferroflow_keras as keras;
#[doc(inline)]
pub use ferroflow_keras::summary;
