//! TensorBoard's event files: a TFRecord file of events, which grows while it is read.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use prost::Message;

use crate::Result;
use crate::proto::TensorProto;
use crate::wire::masked_crc;

/// One record of an event file.
#[derive(Clone, PartialEq, Message)]
pub struct Event {
    /// Seconds since 1970.
    #[prost(double, tag = "1")]
    pub wall_time: f64,
    /// The step that it belongs to.
    #[prost(int64, tag = "2")]
    pub step: i64,
    /// The format's version, in a file's first event.
    #[prost(string, optional, tag = "3")]
    pub file_version: Option<String>,
    /// An encoded `GraphDef`.
    #[prost(bytes = "vec", optional, tag = "4")]
    pub graph_def: Option<Vec<u8>>,
    /// Values to show.
    #[prost(message, optional, tag = "5")]
    pub summary: Option<Summary>,
}

/// Values to show. Encoded summaries merge by being joined.
#[derive(Clone, PartialEq, Message)]
pub struct Summary {
    /// The values.
    #[prost(message, repeated, tag = "1")]
    pub value: Vec<SummaryValue>,
}

/// A tensor with a name.
#[derive(Clone, PartialEq, Message)]
pub struct SummaryValue {
    /// The name.
    #[prost(string, tag = "1")]
    pub tag: String,
    /// The tensor.
    #[prost(message, optional, tag = "8")]
    pub tensor: Option<TensorProto>,
    /// How to show it.
    #[prost(message, optional, tag = "9")]
    pub metadata: Option<SummaryMetadata>,
}

/// How to show a value.
#[derive(Clone, PartialEq, Message)]
pub struct SummaryMetadata {
    /// What shows it.
    #[prost(message, optional, tag = "1")]
    pub plugin_data: Option<PluginData>,
}

/// A part of TensorBoard.
#[derive(Clone, PartialEq, Message)]
pub struct PluginData {
    /// Such as `scalars`.
    #[prost(string, tag = "1")]
    pub plugin_name: String,
}

/// The bytes that, followed by an encoded tensor of `tensor_len` bytes, are an encoded [`Summary`] of that tensor.
pub fn summary_prefix(tag: &str, plugin: &str, tensor_len: usize) -> Vec<u8> {
    const VALUE_KEY: u8 = 1 << 3 | 2;
    const TENSOR_KEY: u8 = 8 << 3 | 2;
    let metadata = Some(SummaryMetadata { plugin_data: Some(PluginData { plugin_name: plugin.to_owned() }) });
    let mut value = SummaryValue { tag: tag.to_owned(), tensor: None, metadata }.encode_to_vec();
    value.push(TENSOR_KEY);
    crate::wire::put_varint(&mut value, tensor_len);
    let mut prefix = vec![VALUE_KEY];
    crate::wire::put_varint(&mut prefix, value.len() + tensor_len);
    [prefix, value].concat()
}

/// Appends events to a new file. Each is in the file as soon as it is written.
#[derive(Debug)]
pub struct Writer(File);

fn now() -> std::time::Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Writer {
    /// Starts a file in `folder`, which is made if it is missing.
    ///
    /// # Errors
    /// If either cannot be made.
    pub fn create(folder: &Path) -> Result<Self> {
        crate::error::in_file(folder, || {
            std::fs::create_dir_all(folder)?;
            // TensorBoard reads a folder's files in the order of their names.
            let now = now();
            let name =
                format!("events.out.tfevents.{}.{:09}.{}", now.as_secs(), now.subsec_nanos(), std::process::id());
            let mut writer = Self(File::create_new(folder.join(name))?);
            writer.write(Event { file_version: Some("brain.Event:2".into()), ..Event::default() })?;
            Ok(writer)
        })
    }

    /// Appends an event, with the present time.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn write(&mut self, event: Event) -> Result<()> {
        let record = Event { wall_time: now().as_secs_f64(), ..event }.encode_to_vec();
        let len = (record.len() as u64).to_le_bytes();
        Ok(self.0.write_all(&[&len[..], &masked_crc(&len), &record, &masked_crc(&record)].concat())?)
    }
}
