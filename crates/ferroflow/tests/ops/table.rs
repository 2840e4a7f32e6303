//! The table of ops in the docs is the registry's, and `tools/read_back.py` gets the ops' schemas.

use std::path::Path;

use ferroflow::internal::op_summaries;
use ferroflow::{DType, Result};

/// The dtypes in few words.
fn briefly(dtypes: &[DType]) -> String {
    type Belongs = fn(DType) -> bool;
    let groups: [(&str, Belongs); 3] =
        [("floats", DType::is_floating), ("integers", DType::is_integer), ("complex", DType::is_complex)];
    let count = |belongs: fn(DType) -> bool| dtypes.iter().filter(|&&dtype| belongs(dtype)).count();
    let whole: Vec<_> = groups
        .into_iter()
        .zip([4, 8, 2])
        .filter(|&((_, belongs), size)| count(belongs) == size)
        .map(|(group, _)| group)
        .collect();
    let rest =
        dtypes.iter().filter(|&&dtype| !whole.iter().any(|(_, belongs)| belongs(dtype))).map(|dtype| dtype.name());
    let words: Vec<_> = whole.iter().map(|(name, _)| *name).chain(rest).collect();
    if whole.len() == 3 && words.len() >= 5 { "any".into() } else { words.join(", ") }
}

#[test]
fn the_documented_ops_are_the_registered_ones() -> Result<()> {
    let (mut table, mut schemas) = (
        crate::coverage::section() + "| Op | Kernel | Gradient | Dtypes |\n|---|---|---|---|\n",
        serde_json::Map::new(),
    );
    for op in op_summaries().into_iter().filter(|op| !op.is_internal) {
        let kernel = if op.has_kernel { "yes" } else { "graph only" };
        table += &format!("| {} | {kernel} | {} | {} |\n", op.name, op.gradient, briefly(&op.dtypes));
        schemas.insert(op.name.into(), serde_json::json!({"outputs": op.outputs, "attrs": op.attrs}));
    }
    let written = Path::new(env!("CARGO_TARGET_TMPDIR")).join("written");
    std::fs::create_dir_all(&written)?;
    std::fs::write(written.join("ops.json"), serde_json::Value::from(schemas).to_string())?;

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/ops.md");
    let page = std::fs::read_to_string(&path)?;
    let (introduction, documented) = page.split_at(page.find("## Coverage").unwrap_or(page.len()));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return Ok(std::fs::write(path, introduction.to_owned() + &table)?);
    }
    assert!(documented == table, "docs/ops.md is stale; run this test with UPDATE_DOCS=1");
    Ok(())
}
