//! Laying an array out as NumPy prints it.

mod floats;

use std::fmt;

use super::NDArray;
use crate::value::dtype::with_type;
use crate::{DType, Tensor};

const LINE_WIDTH: usize = 75;
/// An array of more elements shows only [`EDGE_ITEMS`] at each end of an axis.
const THRESHOLD: usize = 1000;
const EDGE_ITEMS: usize = 3;
const PRECISION: usize = 8;
const REPR_OPENING: &str = "array(";

/// NumPy's `str`. A precision, as in `{:.3}`, limits the digits after the point, which are otherwise at most 8.
impl fmt::Display for NDArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ndim() == 0 && self.dtype().real_dtype().is_floating() {
            return f.write_str(&floats::scalar(self, f.precision()));
        }
        f.write_str(&lay_out(self, f.precision(), "", 0, LINE_WIDTH))
    }
}

/// NumPy's `repr`.
impl fmt::Debug for NDArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = REPR_OPENING.to_owned() + &lay_out(self, f.precision(), ",", REPR_OPENING.len(), LINE_WIDTH - 1);
        let is_empty = self.size() == 0;
        let shape =
            (self.size() > THRESHOLD || (is_empty && self.ndim() > 1)).then(|| format!("shape={}", self.shape()));
        let dtype = match self.dtype() {
            DType::Bool | DType::Int64 | DType::Float64 | DType::Complex128 if !is_empty => None,
            DType::String => Some("dtype=object".to_owned()),
            dtype => Some(format!("dtype={dtype}")),
        };
        let extras = shape.into_iter().chain(dtype).collect::<Vec<_>>().join(", ");
        match text.lines().last().map_or(0, str::len) + extras.len() + ", )".len() {
            _ if extras.is_empty() => write!(f, "{text})"),
            ..=LINE_WIDTH => write!(f, "{text}, {extras})"),
            _ => write!(f, "{text},\n{}{extras})", " ".repeat(REPR_OPENING.len())),
        }
    }
}

fn lay_out(array: &NDArray, precision: Option<usize>, comma: &str, indent: usize, width: usize) -> String {
    if array.size() == 0 {
        return "[]".to_owned();
    }
    let shown = |size: usize| -> Vec<Option<usize>> {
        if array.size() <= THRESHOLD || size <= 2 * EDGE_ITEMS {
            return (0..size).map(Some).collect();
        }
        (0..EDGE_ITEMS).map(Some).chain([None]).chain((size - EDGE_ITEMS..size).map(Some)).collect()
    };
    let axes: Vec<_> = array.dims().iter().map(|&size| shown(size)).collect();
    let offsets = axes.iter().zip(array.dims()).fold(vec![0], |outer, (positions, size)| {
        outer.iter().flat_map(|outer| positions.iter().flatten().map(move |position| outer * size + position)).collect()
    });
    let mut words = words(array, &offsets, precision.unwrap_or(PRECISION)).into_iter();
    bracket(&axes, &mut words, comma, indent + 1, width)
}

/// The elements at `offsets` as text, in a format that suits them all.
fn words(array: &Tensor, offsets: &[usize], precision: usize) -> Vec<String> {
    let each = |word: &dyn Fn(usize) -> String| offsets.iter().map(|&offset| word(offset)).collect::<Vec<_>>();
    let (words, least_width) = match array.dtype() {
        DType::String => return each(&|at| format!("{:?}", array.strings()[at])),
        DType::Bool => {
            let words = each(&|at| if array.bytes()[at] == 0 { "False" } else { "True" }.to_owned());
            (words, if array.dims().is_empty() { 0 } else { "False".len() })
        }
        dtype => with_type!(dtype, ints, T => (each(&|at| array.data::<T>()[at].to_string()), 0), else {
            return floats::words(array, offsets, precision)
        }),
    };
    let width = words.iter().map(String::len).fold(least_width, usize::max);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// One pair of brackets, whose lines after the first start at `indent`. `None` among the positions is the `...`.
fn bracket(
    axes: &[Vec<Option<usize>>],
    words: &mut dyn Iterator<Item = String>,
    comma: &str,
    indent: usize,
    width: usize,
) -> String {
    let [positions, inner @ ..] = axes else { return words.next().unwrap_or_default() };
    let (mut text, mut column) = (String::from("["), indent);
    for (number, position) in positions.iter().enumerate() {
        let item = position.map_or("...".into(), |_| bracket(inner, words, comma, indent + 1, width.saturating_sub(1)));
        if number > 0 {
            text += comma;
            column += comma.len() + 1;
            if inner.is_empty() && column + item.len() < width {
                text.push(' ');
            } else {
                text.truncate(text.trim_end().len());
                text.extend(["\n".repeat(inner.len().max(1)), " ".repeat(indent)]);
                column = indent;
            }
        }
        text += &item;
        column += item.len();
    }
    text + "]"
}
