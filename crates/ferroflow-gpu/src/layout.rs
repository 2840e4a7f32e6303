//! Where a shader finds the elements of an operand that is sliced, transposed or broadcast.

use smallvec::SmallVec;

use crate::Array;
use crate::shader::Shader;

/// The address of each element of a row-major walk over some sizes.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub(crate) offset: usize,
    pub(crate) axes: Axes,
}

/// The axes that move the address, with the innermost first.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Axes(SmallVec<[Axis; 3]>);

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
struct Axis {
    /// How many elements of the walk lie between two of its positions.
    span: usize,
    /// `None` for the outermost axis, which never wraps around. So one shader serves every batch size.
    size: Option<usize>,
    stride: isize,
}

impl Layout {
    /// From an offset on, with a size and a stride for each axis.
    pub fn new(offset: usize, axes: impl DoubleEndedIterator<Item = (usize, isize)>) -> Self {
        let (mut merged, mut span) = (SmallVec::<[Axis; 3]>::new(), 1);
        for (size, stride) in axes.rev().filter(|&(size, _)| size != 1) {
            match merged.last_mut() {
                Some(Axis { size: Some(inner), stride: step, .. }) if *inner as isize * *step == stride => {
                    *inner *= size
                }
                _ => merged.push(Axis { span, size: Some(size), stride }),
            }
            span *= size;
        }
        merged.last_mut().into_iter().for_each(|outermost| outermost.size = None);
        merged.retain(|axis| axis.stride != 0);
        Self { offset, axes: Axes(merged) }
    }

    /// All of an array, in order.
    pub fn whole() -> Self {
        Self { offset: 0, axes: Axes(SmallVec::from_slice(&[Axis { span: 1, size: None, stride: 1 }])) }
    }

    /// An array of shape `dims`, repeated as broadcasting to `full` would.
    pub fn broadcast(dims: &[usize], full: &[usize]) -> Self {
        let mut axes: SmallVec<[_; 6]> = full.iter().map(|&size| (size, 0)).collect();
        let mut stride = 1;
        for (axis, &size) in axes.iter_mut().rev().zip(dims.iter().rev()).filter(|(_, size)| **size != 1) {
            axis.1 = stride;
            stride *= size as isize;
        }
        Self::new(0, axes.into_iter())
    }

    /// Whether each four elements of the walk are four aligned neighbours.
    pub(crate) fn keeps_quads(&self) -> bool {
        let [innermost, outer @ ..] = &self.axes.0[..] else { return false };
        (innermost.span, innermost.stride) == (1, 1)
            && innermost.size.is_none_or(|size| size.is_multiple_of(4))
            && outer.iter().all(|axis| axis.stride % 4 == 0)
            && self.offset.is_multiple_of(4)
    }
}

impl Axes {
    /// The address of element `i`, less the offset, in WGSL. Negative strides wrap around.
    pub(crate) fn address(&self) -> String {
        let term = |axis: &Axis| {
            let wrap = axis.size.map_or(String::new(), |size| format!(" % {size}u"));
            format!("i / {}u{wrap} * {}u", axis.span, axis.stride as u32)
        };
        self.0.iter().map(term).reduce(|sum, term| format!("{sum} + {term}")).unwrap_or("0u".to_owned())
    }
}

/// What an elementwise shader reads.
#[derive(Clone)]
pub enum Operand {
    /// One word for all elements, which travels with the launch.
    Scalar(u32),
    /// Elements of an array.
    Array(Array, Layout),
}

impl From<&Array> for Operand {
    fn from(array: &Array) -> Self {
        Self::Array(array.clone(), Layout::whole())
    }
}

/// How a shader reads one operand.
#[derive(Hash)]
struct Reader<'a> {
    number: usize,
    lanes: usize,
    /// `None` for a scalar.
    axes: Option<&'a Axes>,
    has_offset: bool,
    reads_quads: bool,
}

impl Reader<'_> {
    fn source(&self) -> String {
        let number = self.number;
        let Some(axes) = self.axes else {
            return format!("fn operand{number}(i: u32) -> Bits {{ return Bits(p.scalar{number}); }}");
        };
        let offset = if self.has_offset { format!("p.offset{number} + ") } else { String::new() };
        let element = |lane: usize| format!("input{number}[address{number}(i + {lane}u)]");
        let elements = match self.reads_quads {
            true => format!("input{number}[address{number}(i) / 4u]"),
            false => Vec::from_iter((0..self.lanes).map(element)).join(", "),
        };
        format!(
            "fn address{number}(i: u32) -> u32 {{ return {offset}{}; }}
            fn operand{number}(i: u32) -> Bits {{ return Bits({elements}); }}",
            axes.address()
        )
    }
}

impl<'a> Shader<'a> {
    /// Defines `operand{number}(i)`, which gives the elements from `i` on as `Bits`. The lanes must have been set.
    pub(crate) fn operand(self, number: usize, operand: &'a Operand) -> Self {
        let lanes = self.lanes;
        let reader = Reader { number, lanes, axes: None, has_offset: false, reads_quads: false };
        match operand {
            Operand::Scalar(word) => self.number(("scalar", number), *word as usize).generated(reader, Reader::source),
            Operand::Array(array, layout) => {
                let (has_offset, reads_quads) = (layout.offset != 0, lanes == 4 && layout.keeps_quads());
                let shader = if has_offset { self.number(("offset", number), layout.offset) } else { self };
                shader
                    .reads(("input", number), if reads_quads { "vec4u" } else { "u32" }, array)
                    .generated(Reader { axes: Some(&layout.axes), has_offset, reads_quads, ..reader }, Reader::source)
            }
        }
    }
}
