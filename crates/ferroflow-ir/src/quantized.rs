//! Weights that are stored in fewer bits than a product computes in.

/// How one weight is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// The upper half of a float32.
    BFloat16,
    /// IEEE's half precision.
    Float16,
    /// A signed byte.
    Int8,
    /// A signed half of a byte. The low half comes first, and each line starts a new byte.
    Int4,
}

impl Format {
    /// The bits of one weight.
    pub const fn bits(self) -> usize {
        match self {
            Self::BFloat16 | Self::Float16 => 16,
            Self::Int8 => 8,
            Self::Int4 => 4,
        }
    }
}

/// A `[k, n]` matrix of weights, each of which is `(code - zero_point) * scale`.
///
/// The codes are stored as *lines*: its rows, or if it is transposed, its columns. The scales and zero points, where it has
/// them, are `[groups, n]`, or if it is transposed, `[n, groups]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// How a code is stored.
    pub format: Format,
    /// The terms of each sum.
    pub k: usize,
    /// The result's columns.
    pub n: usize,
    /// Whether it is stored as `[n, k]`.
    pub is_transposed: bool,
    /// How many neighbouring terms of a column share a scale, at least one. The last group may be shorter.
    pub group_len: usize,
}

impl Layout {
    /// The number of lines, and the codes in each.
    pub fn lines(&self) -> [usize; 2] {
        if self.is_transposed { [self.n, self.k] } else { [self.k, self.n] }
    }

    /// The bytes of one line.
    pub fn line_bytes(&self) -> usize {
        (self.lines()[1] * self.format.bits()).div_ceil(8)
    }

    /// The groups of one column.
    pub fn groups(&self) -> usize {
        self.k.div_ceil(self.group_len)
    }
}

/// How the floats of a row are rounded to 8 bits before a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// The greatest magnitude becomes 127, as in Keras.
    Symmetric,
    /// The range, widened to hold zero, takes all 256 bytes, as in LiteRT.
    Asymmetric,
}

impl Rounding {
    /// What Keras adds to the greatest magnitude.
    pub const EPSILON: f32 = 1e-7;
    /// A narrower range counts as this wide, so that its reciprocal is finite.
    pub const LEAST_RANGE: f32 = 1e-30;

    /// For a row from `least` to `most`, between which zero lies: the steps of its grid in a unit, and the zero point.
    pub fn fit(self, least: f32, most: f32) -> (f32, i8) {
        match self {
            Self::Symmetric => (127. / (most.max(-least) + Self::EPSILON), 0),
            Self::Asymmetric => {
                let factor = 255. / (most - least).max(Self::LEAST_RANGE);
                (factor, (-128. - least * factor).round_ties_even() as i8)
            }
        }
    }
}
