//! `tf.bitwise`: the bits of integers, element by element and with broadcasting.

super::op_functions! {
    /// The bits that are set in both.
    bitwise_and(x, y) = "BitwiseAnd";
    /// The bits that are set in either.
    bitwise_or(x, y) = "BitwiseOr";
    /// The bits that are set in exactly one.
    bitwise_xor(x, y) = "BitwiseXor";
    /// Flips every bit.
    invert(x) = "Invert";
    /// `x << y`, with `y` clamped to the dtype's width.
    left_shift(x, y) = "LeftShift";
    /// `x >> y`, with `y` clamped to the dtype's width. A signed integer keeps its sign.
    right_shift(x, y) = "RightShift";
}
