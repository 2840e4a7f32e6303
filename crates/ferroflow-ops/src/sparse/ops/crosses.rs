//! Feature crosses: for each row of a batch, every way to pick one feature from each input.

use std::ops::Range;

use ferroflow_core::internal::ops::rows;
use siphasher::sip::SipHasher24;

use super::{Sparse, check, from_rows, part_shapes};
use crate::prelude::*;
use crate::ragged::ops::{row_splits, splits_of};
use crate::strings::ops::hashing::combine_fingerprints;

pub(super) fn ops() -> Vec<OpDef> {
    let ops = [
        sparse_cross(
            "SparseCross",
            "(indices: N * int64, values: sparse_types, shapes: N * int64, dense_inputs: dense_types)
                -> (output_indices: int64, output_values: out_type, output_shape: int64)",
            Naming::of_attributes,
        )
        .attrs("hashed_output: bool; num_buckets: int; hash_key: int")
        .attrs("out_type in int64 | string; internal_type in int64 | string"),
        sparse_cross(
            "SparseCrossV2",
            "(indices: N * int64, values: sparse_types, shapes: N * int64, dense_inputs: dense_types, sep: string)
                -> (output_indices: int64, output_values: string, output_shape: int64)",
            |call| Ok(Naming::Joined(call.input(call.inputs.len() - 1).item()?)),
        ),
        sparse_cross(
            "SparseCrossHashed",
            "(indices: N * int64, values: sparse_types, shapes: N * int64, dense_inputs: dense_types,
                num_buckets: int64, strong_hash: bool, salt: int64)
                -> (output_indices: int64, output_values: int64, output_shape: int64)",
            |call| {
                let [buckets, is_strong, salt] = call.inputs.last_chunk().expect("the schema has these inputs");
                let &[low, high] = salt.data::<u64>() else { bail!("salt must hold 2 numbers") };
                let salt = is_strong.item::<bool>()?.then(|| SipHasher24::new_with_keys(low, high));
                Ok(Naming::Hashed { key: None, salt, buckets: buckets.item()? })
            },
        ),
        OpDef::new(
            "RaggedCross",
            "(ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types,
                sparse_indices: Nsparse * int64, sparse_values: sparse_values_types, sparse_shape: Nsparse * int64,
                dense_inputs: dense_types) -> (output_values: out_values_type, output_row_splits: out_row_splits_type)",
        )
        .attrs("ragged_values_types: types; ragged_splits_types: types; sparse_values_types: types; dense_types: types")
        .attrs("input_order: string; hashed_output: bool; num_buckets: int; hash_key: int")
        .attrs("out_values_type in int64 | string; out_row_splits_type in index")
        .shape(|_| Ok(TensorShape::of_rank(1)))
        .kernel(ragged_cross),
    ];
    ops.map(OpDef::not_differentiable).into()
}

/// What a combination of features becomes.
enum Naming {
    Joined(tf::ByteString),
    /// Without a key, the first feature's hash takes its place.
    Hashed {
        key: Option<u64>,
        salt: Option<SipHasher24>,
        buckets: i64,
    },
}

impl Naming {
    fn of_attributes(call: &Call) -> Result<Self> {
        let is_hashed = call.flag("hashed_output");
        let has_strings = call.specs.iter().any(|spec| spec.dtype == DType::String);
        ensure!(is_hashed != has_strings, "a hashed cross is int64, and any other is string");
        let key = Some(call.int("hash_key").cast_unsigned());
        let hashed = Self::Hashed { key, salt: None, buckets: call.int("num_buckets") };
        Ok(if is_hashed { hashed } else { Self::Joined("_X_".into()) })
    }
}

/// One input of a cross.
struct Column<'a> {
    values: &'a Tensor,
    /// The row of each value.
    rows: Vec<usize>,
    batch: usize,
    is_sparse: bool,
}

impl<'a> Column<'a> {
    fn sparse(call: &'a Call, parts: [usize; 3]) -> Result<Self> {
        ensure!(check(&call.args(), parts)?[1] == 2, "inputs must be matrices");
        let input = Sparse::new(call, parts)?;
        let rows = input.entries().map(|index| index[0] as usize).collect();
        Ok(Self { values: input.values, rows, batch: input.dims[0], is_sparse: true })
    }

    fn dense(call: &'a Call, input: usize) -> Result<Self> {
        let [batch, width] = call.args().ranked(input)?;
        let values = call.input(input);
        Ok(Self { values, rows: (0..values.count()).map(|at| at / width).collect(), batch, is_sparse: false })
    }

    fn ragged(call: &'a Call, values: usize, splits: usize) -> Result<Self> {
        let [count] = call.args().ranked(values)?;
        let splits = row_splits(call.input(splits), count)?;
        let rows = (0..count).map(|at| splits.partition_point(|&bound| bound <= at) - 1).collect();
        Ok(Self { values: call.input(values), rows, batch: splits.len() - 1, is_sparse: false })
    }

    fn span(&self, row: usize) -> Range<usize> {
        self.rows.partition_point(|&other| other < row)..self.rows.partition_point(|&other| other <= row)
    }

    fn text(&self, at: usize) -> Vec<u8> {
        let decimal = || self.values.data::<i64>()[at].to_string().into_bytes();
        self.values.strings().get(at).map_or_else(decimal, |text| text.to_vec())
    }

    /// An integer stands for itself, but in `SparseCrossHashed`, which hashes the first four bytes of a sparse one.
    fn hash(&self, at: usize, has_key: bool, salt: Option<SipHasher24>) -> u64 {
        let hash = |bytes: &[u8]| salt.map_or_else(|| farmhash::fingerprint64(bytes), |salt| salt.hash(bytes));
        match self.values.strings().get(at) {
            Some(text) => hash(text),
            None if !has_key && (self.is_sparse || salt.is_some()) => hash(&self.values.bytes()[8 * at..][..4]),
            None => self.values.data::<u64>()[at],
        }
    }
}

/// The flat inputs behind each of some arguments.
fn inputs_of<const N: usize>(call: &Call, names: [&str; N]) -> Result<[Vec<usize>; N]> {
    let declared = call.schema().input_args(call, call.inputs.len())?;
    Ok(names.map(|name| (0..declared.len()).filter(|&index| declared[index].name == name).collect()))
}

fn sparse_columns<'a>(call: &'a Call, names: [&str; 3]) -> Result<Vec<Column<'a>>> {
    let [indices, values, shapes] = inputs_of(call, names)?;
    ensure!(indices.len() == values.len(), "each sparse input needs indices, values and a shape");
    (0..values.len()).map(|at| Column::sparse(call, [indices[at], values[at], shapes[at]])).collect()
}

fn dense_columns<'a>(call: &'a Call) -> Result<Vec<Column<'a>>> {
    let [inputs] = inputs_of(call, ["dense_inputs"])?;
    inputs.into_iter().map(|input| Column::dense(call, input)).collect()
}

fn sparse_cross(name: &'static str, signature: &'static str, naming: fn(&Call) -> Result<Naming>) -> OpDef {
    OpDef::new(name, signature)
        .attrs("N: int; sparse_types: types; dense_types: types")
        .shape(|_| Ok(part_shapes([dim::UNKNOWN, 2])))
        .kernel(move |call| {
            let mut columns = sparse_columns(call, ["indices", "values", "shapes"])?;
            columns.extend(dense_columns(call)?);
            let (lengths, values) = cross(&columns, &naming(call)?)?;
            from_rows(&lengths, values)
        })
}

fn ragged_cross(call: &mut Call) -> Result<[Tensor; 2]> {
    let [values, splits] = inputs_of(call, ["ragged_values", "ragged_row_splits"])?;
    let ragged = values.into_iter().zip(splits).map(|(values, splits)| Column::ragged(call, values, splits));
    let sparse = sparse_columns(call, ["sparse_indices", "sparse_values", "sparse_shape"])?;
    let mut kinds = [ragged.collect::<Result<_>>()?, sparse, dense_columns(call)?].map(Vec::into_iter);
    let columns: Option<Vec<_>> =
        call.text("input_order").chars().map(|kind| kinds["RSD".find(kind)?].next()).collect();
    let Some(columns) = columns.filter(|_| kinds.iter().all(|rest| rest.len() == 0)) else {
        bail!("input_order must have an R, S or D for each input")
    };
    let (lengths, values) = cross(&columns, &Naming::of_attributes(call)?)?;
    Ok([values, splits_of(lengths, call.specs[1].dtype)?])
}

/// The number of combinations in each row, and all of them.
fn cross(columns: &[Column], naming: &Naming) -> Result<(Vec<usize>, Tensor)> {
    let Some(&Column { batch, .. }) = columns.first() else { bail!("there is nothing to cross") };
    for column in columns {
        ensure!(column.batch == batch && column.rows.is_sorted(), "the inputs must have the same rows, in order");
        ensure!(matches!(column.values.dtype(), DType::Int64 | DType::String), "features are int64 or string");
    }
    let mut lengths = rows::with_capacity(batch)?;
    lengths.extend((0..batch).map(|row| columns.iter().map(|column| column.span(row).len()).fold(1, dim::mul)));
    let dtype = if matches!(naming, Naming::Joined(_)) { DType::String } else { DType::Int64 };
    let mut output = Tensor::allocate(dtype, &[lengths.iter().copied().fold(0, dim::add)])?;
    let combinations = (0..batch).flat_map(|row| (0..lengths[row]).map(move |choice| (row, choice)));
    for (place, (row, choice)) in combinations.enumerate() {
        let mut stride = lengths[row];
        let picks = columns.iter().map(|column| {
            let span = column.span(row);
            stride /= span.len();
            (column, span.start + choice / stride % span.len())
        });
        match *naming {
            Naming::Joined(ref separator) => {
                let texts: Vec<_> = picks.map(|(column, at)| column.text(at)).collect();
                output.strings_mut()[place] = texts.join(&separator[..]).into();
            }
            Naming::Hashed { key, salt, buckets } => {
                let hashes = picks.map(|(column, at)| column.hash(at, key.is_some(), salt));
                let hash = key.into_iter().chain(hashes).reduce(combine_fingerprints).unwrap_or_default();
                output.data_mut::<u64>()[place] = hash % (if buckets > 0 { buckets } else { i64::MAX }).cast_unsigned();
            }
        }
    }
    Ok((lengths, output))
}
