//! SavedModels: the folders that `tf.saved_model.save` and Keras's `export` write.

mod load;
mod objects;
mod signatures;

pub use load::{LoadOptions, SavedModel, load};
pub use objects::RestoredFunction;
