//! Event files for TensorBoard: Python's `tf.summary`.
//!
//! ```
//! use ferroflow as tf;
//!
//! # let folder = tempfile::tempdir()?;
//! let writer = tf::summary::create_file_writer(&folder)?;
//! writer.scalar("loss", 0.25, 1)?;
//! assert!(writer.as_default(|| tf::summary::text("note", "halfway", 1))?);
//! # tf::Result::<()>::Ok(())
//! ```
//!
//! These functions write values at once, so they fail on a symbolic tensor. A graph makes its summaries with [`v1`].

pub mod v1;

#[doc(no_inline)]
pub use v1::{FileWriter, merge, merge_all};

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use ferroflow_core::internal::to_raw;
use ferroflow_formats::events::{self, Event};
use ferroflow_formats::proto;
use parking_lot::Mutex;

use crate::prelude::*;

const BUCKETS: usize = 30;
const MAX_IMAGES: usize = 3;

/// An event file. Clones write to the same one, and nothing needs flushing.
#[derive(Clone, Debug)]
pub struct SummaryWriter(Arc<Mutex<events::Writer>>);

thread_local! {
    static DEFAULT: RefCell<Option<SummaryWriter>> = const { RefCell::new(None) };
}

/// Starts an event file in the folder `logdir`.
///
/// # Errors
/// If the folder or the file cannot be made.
pub fn create_file_writer(logdir: impl AsRef<Path>) -> Result<SummaryWriter> {
    Ok(SummaryWriter(Arc::new(Mutex::new(events::Writer::create(logdir.as_ref())?))))
}

/// What one of TensorBoard's plugins shows, and how data becomes the tensor that it expects.
struct Kind(&'static str, fn(&Tensor) -> Result<Tensor>);

const SCALAR: Kind = Kind("scalars", |data| {
    ensure!(
        data.shape().num_elements().is_none_or(|count| count == 1),
        "expected one number, not shape {}",
        data.shape()
    );
    tf::reshape(tf::cast(data, DType::Float32), [0; 0])
});

/// Rows of a left edge, a right edge and a count.
const HISTOGRAM: Kind = Kind("histograms", |data| {
    let values = tf::reshape(tf::cast(data, DType::Float64), [-1])?;
    let has_values = tf::size(&values, ())?.greater(0)?;
    let low = tf::where_(&has_values, tf::reduce_min(&values, ()), 0)?;
    let width = tf::where_(&has_values, (tf::reduce_max(&values, ())? - &low) / BUCKETS as f64, 0)?;
    let last = BUCKETS as f64 - 1.0;
    let buckets = tf::clip_by_value(tf::where_(width.greater(0), (&values - &low) / &width, last), 0, last);
    let counts = math::unsorted_segment_sum(tf::ones_like(&values), tf::cast(buckets, DType::Int32), BUCKETS)?;
    let left = (tf::cast(tf::range(BUCKETS), DType::Float64)? * &width + low).eval()?;
    tf::stack([left.clone(), tf::add(left, width)?, counts], 1)
});

/// The width, the height, and then PNG files.
const IMAGE: Kind = Kind("images", |data| {
    let &[count, height, width, _] = data.shape().dims()? else {
        bail!("images must have shape (count, height, width, channels), not {}", data.shape())
    };
    let pixels =
        crate::image::convert_image_dtype(data, DType::UInt8, crate::image::ConvertDType::new().saturate(true))?;
    let files = (0..count.min(MAX_IMAGES)).map(|index| op("EncodePng").input(pixels.slice(s![index])).output());
    tf::stack([width, height].map(|size| tf::constant(size.to_string())).into_iter().chain(files), 0)
});

const TEXT: Kind = Kind("text", |data| {
    ensure!(data.dtype() == DType::String, "expected strings, not {}", data.dtype());
    Ok(data.clone())
});

impl SummaryWriter {
    /// Runs `work` with this as the writer of [`scalar`] and its like, on this thread.
    pub fn as_default<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<SummaryWriter>);
        impl Drop for Restore {
            fn drop(&mut self) {
                DEFAULT.set(self.0.take());
            }
        }
        let _restore = Restore(DEFAULT.replace(Some(self.clone())));
        work()
    }

    fn write(&self, Kind(plugin, convert): Kind, name: &str, data: Result<Tensor>, step: i64) -> Result<()> {
        let encoded = data.and_then(|data| {
            ensure!(!data.is_symbolic(), "its value is not known while tracing; return it, or use summary::v1");
            Ok(proto::encode(&proto::TensorProto::from_array(to_raw(&convert(&data)?)?)?))
        });
        let encoded = encoded.map_err(|error| error.context(format_args!("summary {name:?}")))?;
        self.write_encoded(&[events::summary_prefix(name, plugin, encoded.len()), encoded].concat(), step)
    }

    fn write_encoded(&self, summary: &[u8], step: i64) -> Result<()> {
        Ok(self.0.lock().write(Event { step, summary: Some(proto::decode(summary)?), ..Event::default() })?)
    }
}

macro_rules! summaries {
    ($($name:ident $kind:ident $what:literal;)*) => {$(
        impl SummaryWriter {
            #[doc = concat!("Writes ", $what, ".\n\n# Errors\nIf the data does not fit, or the file cannot be written.")]
            pub fn $name(&self, name: &str, data: impl IntoTensor, step: i64) -> Result<()> {
                self.write($kind, name, data.into_tensor(), step)
            }
        }

        #[doc = concat!("Writes ", $what, " to the [default](SummaryWriter::as_default) writer, and tells if there is one.")]
        #[doc = "\n# Errors\nIf the data does not fit, or the file cannot be written."]
        pub fn $name(name: &str, data: impl IntoTensor, step: i64) -> Result<bool> {
            DEFAULT.with_borrow(Clone::clone).map_or(Ok(false), |writer| writer.$name(name, data, step).map(|()| true))
        }
    )*};
}

summaries! {
    scalar SCALAR "a number";
    histogram HISTOGRAM "a histogram of 30 buckets";
    image IMAGE "the first three of a batch of images, whose floats are from 0 to 1";
    text TEXT "Markdown";
}
