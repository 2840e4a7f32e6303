//! SavedModels: the folders that `tf.saved_model.save` and Keras's `export` write.

mod load;
mod objects;
mod save;
mod signatures;
mod specs;

pub use load::{LoadOptions, SavedModel, load};
pub use objects::RestoredFunction;
pub use save::save;
