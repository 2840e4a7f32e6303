//! Printing tensors' values, also from inside a traced function.

use crate::{DType, IntoTensors, Result, op, options};

options! {
    /// The keyword arguments of [`print()`]. An output stream converts into it.
    Print {
        /// `stderr`, which is the default, or `stdout`.
        output_stream: String as into = "stderr".into(),
        /// How many items to show at each end of each axis: 3 by default, and -1 for all.
        summarize: i64 = 3,
        /// What goes between the inputs; a space by default.
        sep: String as into = " ".into(),
        /// What goes after them; a line break by default.
        end: String as into = "\n".into(),
    }
    from &str => output_stream
}

/// Prints tensors: at once, or inside a traced function on each call. A constant string is printed as plain text.
///
/// ```
/// # use ferroflow_core as tf;
/// let double = tf::function(|x: tf::Tensor| {
///     tf::print((tf::constant("doubling"), &x), ())?; // doubling [1 2]
///     (x * 2).eval()
/// });
/// assert_eq!(double.call(tf::constant([1, 2]))?.to_vec::<i32>()?, [2, 4]);
/// # tf::Result::<()>::Ok(())
/// ```
#[track_caller]
pub fn print(inputs: impl IntoTensors, options: impl Into<Print>) -> Result<()> {
    /// A private-use character, which no text is expected to hold.
    const PLACEHOLDER: &str = "\u{f8ff}";
    let (mut pieces, mut tensors, options) = (Vec::new(), Vec::new(), options.into());
    for input in inputs.into_tensors()? {
        if input.dtype() == DType::String && input.rank() == Some(0) && !input.is_symbolic() {
            pieces.push(String::from_utf8_lossy(&input.strings()[0]).into_owned());
        } else {
            pieces.push(PLACEHOLDER.to_owned());
            tensors.push(input);
        }
    }
    let format = op("StringFormat").inputs(tensors).attr("template", pieces.join(&options.sep));
    let text = format.attr("placeholder", PLACEHOLDER).attr("summarize", options.summarize).output();
    op("PrintV2")
        .input(text)
        .attr("output_stream", options.output_stream)
        .attr("end", options.end)
        .unpack()
        .map(|[]| ())
}
