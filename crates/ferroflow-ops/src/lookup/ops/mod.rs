//! Lookup tables. Each op also has its name from TensorFlow 1, under which the handle is a resource all the same.

mod buckets;
mod table;
mod text_file;

use buckets::Buckets;
use table::Table;
pub(crate) use table::Words;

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
        "MutableDenseHashTableV2",
        "AnonymousMutableDenseHashTable",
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
            .shape(|args| {
                let is_listed = hinted(args).is_some_and(|table| table.buckets.is_none());
                Ok(vec![
                    if is_listed { TensorShape::of_rank(1) } else { TensorShape::unknown() },
                    TensorShape::unknown(),
                ])
            })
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
    table_of(call.input(0))
}

fn table_of(handle: &Tensor) -> Result<&Table> {
    handle.object().ok_or_else(|| error!(InvalidArgument, "the resource is not a lookup table"))
}

/// Lends the keys of a vocabulary to a tokenizer.
pub(crate) fn read_words<R>(handle: &Tensor, read: impl FnOnce(&Words) -> Result<R>) -> Result<R> {
    table_of(handle)?.read_words(read)
}

fn hinted<'a>(args: &Args<'a>) -> Option<&'a Table> {
    args.input(0).hint()?.object()
}

/// A node keeps its table. Nodes with the same `container` and `shared_name` share one, for as long as any holds it.
fn maker(name: &'static str) -> OpDef {
    let is_dense = name.contains("Dense");
    let has_rows = is_dense || name.contains("OfTensors");
    let is_named = !name.starts_with("Anonymous");
    let def = if is_dense {
        OpDef::new(name, "(empty_key: key_dtype, deleted_key: key_dtype) -> (table_handle: resource)")
            .attrs("initial_num_buckets: int = 131072; max_load_factor: float = 0.8")
    } else {
        OpDef::new(name, "() -> (table_handle: resource)")
    };
    let def =
        def.attrs("key_dtype in ints | string; value_dtype in real | bool | string").makes_resource(move |call| {
            let row = if has_rows { call.shape_attr("value_shape").dims()? } else { &[] };
            let keys = call.inputs.first().map_or_else(|| call.dtype("key_dtype"), Tensor::dtype);
            let buckets = is_dense.then(|| Buckets::new(call)).transpose()?;
            let table = Table::new([keys, call.dtype("value_dtype")], row, name.contains("Mutable"), buckets);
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
            Ok(match hinted(args) {
                Some(table) => table.value_dims(args.dims(1)?)?.into_shape(),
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
pub(crate) fn table_recipe(handle: &Tensor) -> Option<Result<(Op, [Tensor; 2])>> {
    let table: &Table = handle.object()?;
    let make = || {
        if table.buckets.is_some() {
            return Err(error!(Unimplemented, "a dense hash table cannot be saved; use a MutableHashTable"));
        }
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
