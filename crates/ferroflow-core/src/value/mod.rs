//! The values that programs compute with: tensors, their dtypes and shapes, groups of tensors, and variables.

pub(crate) mod dtype;
pub(crate) mod element;
pub(crate) mod index;
pub(crate) mod indexed_slices;
pub(crate) mod mapping;
pub(crate) mod raw;
pub(crate) mod shape;
pub(crate) mod tensor;
pub(crate) mod tensors;
pub(crate) mod variable;
