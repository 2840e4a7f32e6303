//! Lookup tables. Each op also has its name from TensorFlow 1, under which the handle is a resource all the same.

mod table;
mod text_file;

use ferroflow_core::internal::Op;
use table::Table;

use crate::prelude::*;

pub(crate) fn ops() -> Vec<OpDef> {
    let makers = [
        "HashTable",
        "HashTableV2",
        "AnonymousHashTable",
        "MutableHashTable",
        "MutableHashTableV2",
        "MutableHashTableOfTensors",
        "MutableHashTableOfTensorsV2",
        "AnonymousMutableHashTable",
        "AnonymousMutableHashTableOfTensors",
    ];
    let mut ops: Vec<_> = makers.map(maker).into();
    ops.extend(["LookupTableFind", "LookupTableFindV2"].map(find));
    ops.extend(["LookupTableSize", "LookupTableSizeV2"].map(|name| {
        OpDef::new(name, "(table_handle: resource) -> (size: int64)")
            .shape(|_| Ok(()))
            .kernel(|call| table(call)?.len().into_tensor())
            .reads_state()
    }));
    ops.extend(["LookupTableExport", "LookupTableExportV2"].map(|name| {
        OpDef::new(name, "(table_handle: resource) -> (keys: Tkeys, values: Tvalues)")
            .shape(|_| Ok(vec![TensorShape::of_rank(1), TensorShape::unknown()]))
            .kernel(|call| table(call)?.export([call.specs[0].dtype, call.specs[1].dtype]))
            .reads_state()
    }));
    ops.extend(["LookupTableImport", "LookupTableImportV2"].map(|name| writer(name, PAIRS, Table::import)));
    ops.extend(["LookupTableInsert", "LookupTableInsertV2"].map(|name| writer(name, PAIRS, Table::insert)));
    ops.extend(
        ["InitializeTable", "InitializeTableV2"]
            .map(|name| writer(name, "(table_handle: resource, keys: Tkey, values: Tval)", Table::import)),
    );
    ops.extend(["InitializeTableFromTextFile", "InitializeTableFromTextFileV2"].map(|name| {
        OpDef::new(name, "(table_handle: resource, filename: string)")
            .attrs("key_index: int; value_index: int; vocab_size: int = -1; delimiter: string = '\t'; offset: int = 0")
            .shape(|args| Ok(args.ranked::<0>(1).map(drop)?))
            .kernel(|call| text_file::initialize(table(call)?, call))
            .writes_state()
    }));
    ops.push(
        OpDef::new("LookupTableRemoveV2", "(table_handle: resource, keys: Tin)")
            .kernel(|call| table(call)?.remove(call.input(1)))
            .writes_state(),
    );
    ops.into_iter().map(OpDef::not_differentiable).collect()
}

const PAIRS: &str = "(table_handle: resource, keys: Tin, values: Tout)";

fn table<'a>(call: &'a Call) -> Result<&'a Table> {
    call.input(0).object().ok_or_else(|| error!(InvalidArgument, "the resource is not a lookup table"))
}

/// A node keeps its table. Nodes with the same `container` and `shared_name` share one, for as long as any holds it.
fn maker(name: &'static str) -> OpDef {
    let has_rows = name.contains("OfTensors");
    let is_named = !name.starts_with("Anonymous");
    let def = OpDef::new(name, "() -> (table_handle: resource)")
        .attrs("key_dtype in ints | string; value_dtype in real | bool | string")
        .makes_resource(move |call| {
            let row = if has_rows { call.shape_attr("value_shape").dims()? } else { &[] };
            let table = Table::new([call.dtype("key_dtype"), call.dtype("value_dtype")], row, name.contains("Mutable"));
            let path = ["container", "shared_name"].map(|attr| if is_named { call.raw_text(attr) } else { &[] });
            Ok(Tensor::from_object(DType::Resource, table.share(path)?))
        });
    let def = if is_named {
        def.attrs("container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false")
    } else {
        def
    };
    if has_rows { def.attrs("value_shape: shape = ()") } else { def }
}

fn find(name: &'static str) -> OpDef {
    OpDef::new(name, "(table_handle: resource, keys: Tin, default_value: Tout) -> (values: Tout)")
        .shape(|args| {
            Ok(match args.input(0).hint().and_then(Tensor::object::<Table>) {
                Some(table) => args.input(1).shape().concatenate(&table.row.as_slice().into()),
                None if args.input(2).rank() == Some(0) => args.input(1).shape().clone(),
                None => TensorShape::unknown(),
            })
        })
        .kernel(|call| table(call)?.find(call.input(1), call.input(2)))
        .reads_state()
}

fn writer(name: &'static str, signature: &'static str, write: fn(&Table, &Tensor, &Tensor) -> Result<()>) -> OpDef {
    OpDef::new(name, signature).kernel(move |call| write(table(call)?, call.input(1), call.input(2))).writes_state()
}

/// If the handle is a table's: an op that makes an empty one like it, and its keys and values.
pub fn table_recipe(handle: &Tensor) -> Option<Result<(Op, [Tensor; 2])>> {
    let table: &Table = handle.object()?;
    let make = || {
        let names = if table.row.is_empty() {
            ["HashTableV2", "MutableHashTableV2"]
        } else {
            ["MutableHashTableOfTensorsV2"; 2]
        };
        let mut op = Op::new(names[usize::from(table.is_mutable)])?;
        op.set("key_dtype", table.dtypes[0].into()).and(op.set("value_dtype", table.dtypes[1].into()))?;
        op.set("shared_name", format!("table_{:x}", std::ptr::from_ref(table).addr()).into())?;
        if !table.row.is_empty() {
            op.set("value_shape", TensorShape::from(&table.row[..]).into())?;
        }
        Ok((op, table.export(table.dtypes)?))
    };
    Some(make())
}
