//! Ops that only the importer adds.

use std::path::Path;

use super::prelude::*;
use crate::ByteString;
use crate::op::Op;

pub(super) fn ops() -> Vec<OpDef> {
    vec![
        OpDef::new("Unsupported", "(input: Tin) -> (output: Tout)")
            .attrs("Tin: types; Tout: types; op: string")
            .kernel(|call| Op::new(call.text("op")).map(drop))
            .writes_state()
            .internal(),
        OpDef::new("ConfinedPath", "(path: string) -> (output: string)")
            .attrs("folder: string")
            .shape_of_input(0)
            .kernel(|call| {
                let (given, folder) = (call.input(0).item::<ByteString>()?, call.text("folder"));
                let in_file = |cause| crate::Error::from(cause).context(String::from_utf8_lossy(&given));
                let path = Path::new(given.to_str()?).canonicalize().map_err(in_file)?;
                if !path.starts_with(folder) {
                    let path = path.display();
                    return Err(error!(
                        PermissionDenied,
                        "{path} is outside the model's folder; load it with allow_file_access"
                    ));
                }
                Ok(call.input(0).clone())
            })
            .reads_state()
            .internal()
            .not_differentiable(),
    ]
}
