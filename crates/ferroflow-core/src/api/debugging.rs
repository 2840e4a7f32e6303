//! `tf.debugging`: checks of values that also work inside a traced function, where they run on each call.
//!
//! A check that fails is an `InvalidArgument` error that shows the values.
//!
//! ```
//! # use ferroflow_core as tf;
//! let root = tf::function(|x: tf::Tensor| {
//!     tf::debugging::assert_positive(&x, "no root")?;
//!     tf::sqrt(x)
//! });
//! assert_eq!(root.call(tf::constant(4f32))?.item::<f32>()?, 2.0);
//! assert!(root.call(tf::constant(-4f32)).unwrap_err().message().contains("no root"));
//! # tf::Result::<()>::Ok(())
//! ```

use crate::value::tensor::Operand;
use crate::{IntoTensor, IntoTensors, Result, Tensor, math, op, options};

options! {
    /// The keyword arguments of assertions. A message converts into it.
    Assertion {
        /// What the error starts with.
        message: String as some_into = None,
        /// How many items the error shows at each end of each axis: 3 by default, and -1 for all.
        summarize: i64 = 3,
    }
    from &str => message
}

/// Python's `Assert`: fails, showing `data`, unless the scalar `condition` is true.
#[track_caller]
pub fn assert(condition: impl IntoTensor, data: impl IntoTensors, options: impl Into<Assertion>) -> Result<()> {
    let Assertion { message, summarize } = options.into();
    let call = op("Assert").input(condition).inputs(message).inputs(data.into_tensors()?);
    call.attr("summarize", summarize).unpack().map(|[]| ())
}

#[track_caller]
fn assert_all(name: &str, relation: &str, operands: [Operand; 2], options: Assertion) -> Result<()> {
    let [x, y] = Operand::settle_together(operands)?;
    let holds = math::reduce_all(op(name).input(&x).input(&y).output(), ());
    let claim = format!("x {relation} y does not hold for x =").into_tensor();
    assert(holds, (claim, x, "and y =".into_tensor(), y), options)
}

macro_rules! assertions {
    ($($pair:ident $($sign:ident)? = $op:literal $relation:literal;)*) => {$(
        #[doc = concat!("Fails unless `x ", $relation, " y` for all elements.")]
        #[track_caller]
        pub fn $pair(x: impl IntoTensor, y: impl IntoTensor, options: impl Into<Assertion>) -> Result<()> {
            assert_all($op, $relation, [x.into_operand()?, y.into_operand()?], options.into())
        }

        $(
            #[doc = concat!("Fails unless `x ", $relation, " 0` for all elements.")]
            #[track_caller]
            pub fn $sign(x: impl IntoTensor, options: impl Into<Assertion>) -> Result<()> {
                $pair(x, 0, options)
            }
        )?
    )*};
}

assertions! {
    assert_equal = "Equal" "==";
    assert_none_equal = "NotEqual" "!=";
    assert_less assert_negative = "Less" "<";
    assert_less_equal assert_non_positive = "LessEqual" "<=";
    assert_greater assert_positive = "Greater" ">";
    assert_greater_equal assert_non_negative = "GreaterEqual" ">=";
}

/// The same tensor, unless it holds NaN or an infinity. Its gradient is checked likewise.
#[track_caller]
pub fn check_numerics(tensor: impl IntoTensor, message: &str) -> Result<Tensor> {
    op("CheckNumerics").input(tensor).attr("message", message).output()
}
