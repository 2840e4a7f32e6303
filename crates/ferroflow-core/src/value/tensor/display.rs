//! Printing a tensor as Python does.

use std::fmt;

use super::symbol::Origin;
use crate::{NDArray, Tensor};

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, dtype) = (self.shape(), self.dtype());
        match self.symbol().map(|symbol| &symbol.origin) {
            Some(origin @ Origin::Node(..)) => write!(f, "Tensor({:?}, shape={shape}, dtype={dtype})", origin.name()),
            Some(origin) => write!(f, "<KerasTensor shape={shape}, dtype={dtype}, name={}>", origin.name()),
            None => {
                let values = NDArray::try_from(self.clone()).map_or(format!("<{dtype}>"), |array| array.to_string());
                let line_break = if values.contains('\n') { "\n" } else { "" };
                write!(f, "tf.Tensor({line_break}{values}, shape={shape}, dtype={dtype})")
            }
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
