//! Ops that only the importer adds, and what keeps an imported op away from files.

use std::path::Path;

use super::prelude::*;
use crate::ByteString;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("Unsupported", "(input: Tin) -> (output: Tout)")
            .attrs("Tin: types; Tout: types; op: string")
            .kernel(|call| -> Result<()> {
                crate::dispatch::Op::new(call.text("op"))?;
                Err(error!(Unimplemented, "{} is not one of TensorFlow's ops", call.text("op")))
            })
            .writes_state()
            .internal(),
        OpDef::new("ConfinedPath", "(path: string) -> (output: string)")
            .attrs("folder: string")
            .shape_of_input(0)
            .kernel(|call| {
                let given = call.input(0).item::<ByteString>()?;
                let confined = confined_path(Path::new(given.to_str()?), Path::new(call.text("folder")));
                confined.map(|()| call.input(0).clone()).map_err(|error| match error.kind() {
                    tf::ErrorKind::PermissionDenied => error.with_detail("load it with allow_file_access"),
                    _ => error,
                })
            })
            .reads_state()
            .internal()
            .not_differentiable(),
    ]
}

/// What an op does with files.
pub enum FileUse {
    /// It reads the one file that this input names.
    Reads(usize),
    /// It reads the file that this attribute names, unless that is empty.
    ReadsNamed(&'static str),
    /// It writes, or reads what no one path describes.
    Other,
}

/// Every op that touches a file is listed here, so that no model can hold it unchecked.
pub fn file_use(op: &str) -> Option<FileUse> {
    match op {
        "ReadFile" => Some(FileUse::Reads(0)),
        "InitializeTableFromTextFile" | "InitializeTableFromTextFileV2" => Some(FileUse::Reads(1)),
        "FixedUnigramCandidateSampler" => Some(FileUse::ReadsNamed("vocab_file")),
        "WriteFile" | "SaveV2" | "RestoreV2" | "ConfinedPath" => Some(FileUse::Other),
        _ => None,
    }
}

/// Fails unless `path`, with its links followed, is a regular file inside `folder`.
pub fn confined_path(path: &Path, folder: &Path) -> Result<()> {
    // Judging a missing file by what exists of its path keeps a model from learning which files there are outside.
    let (folder, existing) = (folder.canonicalize()?, path.ancestors().find_map(|part| part.canonicalize().ok()));
    if !existing.is_some_and(|existing| existing.starts_with(folder)) {
        return Err(error!(PermissionDenied, "{} is outside the model's folder", path.display()));
    }
    let metadata = path.metadata().map_err(|cause| tf::Error::from(cause).context(path.display()))?;
    ensure!(metadata.is_file(), "{} is not a regular file", path.display());
    Ok(())
}
