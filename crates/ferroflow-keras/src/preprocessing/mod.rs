//! The names of Keras 2's `preprocessing`. Most of them are at home in [`utils`](crate::utils).

pub mod text;

#[doc(no_inline)]
pub use crate::utils::{image_dataset_from_directory, text_dataset_from_directory, timeseries_dataset_from_array};

/// Pictures.
pub mod image {
    #[doc(no_inline)]
    pub use crate::utils::{img_to_array, load_img};
}

/// Sequences.
pub mod sequence {
    #[doc(no_inline)]
    pub use crate::utils::pad_sequences;
}
