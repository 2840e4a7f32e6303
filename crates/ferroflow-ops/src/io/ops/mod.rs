//! Files, and the records and bytes that they hold.

pub(crate) mod checkpoint;
mod csv;
mod example;
mod raw;
mod sequence_example;

use std::path::Path;

use ferroflow_core::{ByteString, Error};

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    let scalars = |args: &Args| Ok((0..args.inputs.len()).try_for_each(|index| args.ranked::<0>(index).map(drop))?);
    let files = [
        OpDef::new("ReadFile", "(filename: string) -> (contents: string)")
            .shape(scalars)
            .kernel(|call| ByteString::from(read_file(&call.input(0).strings()[0])?).into_tensor())
            .reads_state(),
        OpDef::new("WriteFile", "(filename: string, contents: string)")
            .shape(scalars)
            .kernel(|call| {
                let path = Path::new(call.input(0).strings()[0].to_str()?);
                if let Some(folder) = path.parent() {
                    std::fs::create_dir_all(folder)
                        .map_err(|cause| Error::from(cause).of(&folder.to_string_lossy()))?;
                }
                Ok(ferroflow_formats::atomic::write(path, &call.input(1).strings()[0])?)
            })
            .writes_state(),
    ];
    let others = [checkpoint::ops, csv::ops, example::ops, raw::ops, sequence_example::ops]
        .into_iter()
        .flat_map(|family| family());
    files.into_iter().chain(others).map(OpDef::not_differentiable).collect()
}

pub(crate) fn read_file(path: &ByteString) -> Result<Vec<u8>> {
    let path = path.to_str()?;
    std::fs::read(path).map_err(|cause| Error::from(cause).of(path))
}
