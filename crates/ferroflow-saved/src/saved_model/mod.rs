//! SavedModels: the folders that `tf.saved_model.save` and Keras's `export` write.

mod arguments;
mod leaves;
mod load;
mod objects;
mod save;
mod signatures;
mod specs;

pub use arguments::{Keywords, PythonValue};
pub use load::{LoadOptions, SavedModel, load};
pub use objects::RestoredFunction;
pub use save::{save, save_with_metadata};
