//! Weights that are spread over several `.weights.h5` files, with a `.weights.json` that says which holds what.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use ferroflow_formats::hdf5::{Group, Tree};
use ferroflow_formats::{Source, atomic, read_regular};
use serde_json::json;
use tf::internal::{UNPACKED_BYTES, map_weights};

use super::by_class;
use crate::Model;
use crate::prelude::*;
use crate::saving::json;

const INDEX_ENDING: &str = ".weights.json";
const SHARD_ENDING: &str = ".weights.h5";
const GIB: f64 = (1u64 << 30) as f64;

pub(in crate::saving) fn is_index(path: &Path) -> bool {
    path.to_string_lossy().ends_with("weights.json")
}

/// The root of each shard that an index names.
pub(in crate::saving) fn open(index: &Path) -> Result<Vec<Group>> {
    let entries = json::parse(&String::from_utf8_lossy(&read_regular(index)?))?;
    let entries = entries["weight_map"].as_object().ok_or_else(|| error!(DataLoss, "the index has no weight_map"))?;
    let mut names = BTreeSet::new();
    for holders in entries.values() {
        names.extend(Vec::<String>::from_json(holders)?);
    }
    let open_shard = |name: &String| {
        // The names are a stranger's.
        let is_beside = Path::new(name).file_name().is_some_and(|file| file == name.as_str());
        if !is_beside || !name.ends_with(SHARD_ENDING) {
            return Err(error!(PermissionDenied, "the shard {name:?} is no {SHARD_ENDING} file beside the index"));
        }
        let shard = index.with_file_name(name);
        Ok(Group::from_source(Source::open(&shard, map_weights)?, shard, UNPACKED_BYTES.get())?)
    };
    names.iter().map(open_shard).collect()
}

/// Writes shards whose arrays take at most `max_shard_size` GiB each, and their index.
pub(in crate::saving) fn write(model: &Model, index: &Path, max_shard_size: f64) -> Result<()> {
    let file_name = index.file_name().unwrap_or_default().to_string_lossy();
    // Keras finds the first shard by this rule, and not in the index.
    let Some(stem) = file_name.strip_suffix(INDEX_ENDING).map(|stem| stem.replace(".weights", "")) else {
        bail!("with max_shard_size, the name must end in {INDEX_ENDING}");
    };
    let shard_name = |number: usize| format!("{stem}_{number:05}{SHARD_ENDING}");
    ensure!(max_shard_size > 0.0, "max_shard_size must be positive, not {max_shard_size}");
    let max_bytes = (max_shard_size * GIB) as usize;

    let (mut shards, mut last) = (Vec::new(), Tree::new());
    let (mut filled, mut total_size) = (0, 0);
    let mut weight_map = BTreeMap::<String, BTreeSet<String>>::new();
    for vars in by_class::groups(model)? {
        for (name, value) in &vars.arrays {
            let size = value.shape().num_elements().unwrap_or(0) * value.dtype().size();
            ensure!(size <= max_bytes, "{}/{name} has {size} bytes, and a shard may hold {max_bytes}", vars.path);
            if size > max_bytes - filled {
                shards.push(std::mem::take(&mut last));
                filled = 0;
            }
            filled += size;
            total_size += size;
            vars.within(&mut last).set_dataset(name, tf::internal::to_raw(value)?);
            weight_map.entry(format!("/{}", vars.path)).or_default().insert(shard_name(shards.len()));
        }
    }
    shards.push(last);

    // No earlier file is replaced until all the new ones are written.
    let mut files = Vec::new();
    for (number, shard) in shards.iter().enumerate() {
        let mut file = atomic::File::create(index.with_file_name(shard_name(number)))?;
        shard.to_pieces()?.iter().try_for_each(|piece| file.write_all(piece))?;
        files.push(file);
    }
    let mut file = atomic::File::create(index)?;
    write!(file, "{:#}", json!({"metadata": {"total_size": total_size}, "weight_map": weight_map}))?;
    Ok(files.into_iter().chain([file]).try_for_each(atomic::File::commit)?)
}
