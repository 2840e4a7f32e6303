//! Hash tables, and looking up rows.

use tf::internal::from_data_type;

use crate::import::Resource;
use crate::prelude::*;

pub(super) fn table(node: &Node) -> Result<Tensor> {
    let dtype = |field| from_data_type(tflite::data_type(node.case(field)?)?);
    let make = op("HashTableV2").attr("key_dtype", dtype(1)?).attr("value_dtype", dtype(2)?);
    node.loaded.resource(Resource::Table(node.int(0)?), || make.output())
}

pub(super) fn find(node: &Node) -> Result<Tensor> {
    op("LookupTableFindV2").inputs([node.input(0)?, node.input(1)?]).input(node.scalar(2)).output()
}

/// The rows for some keys, from sorted keys and their rows, with a 1 for each that was found. Other keys get zeros.
pub(super) fn sorted_lookup(node: &Node) -> Result<Tensors> {
    let (wanted, keys, rows) = (node.input(0)?, node.input(1)?, node.stored(2)?);
    let [count] = node.sizes(1)?;
    ensure!(count > 0 && rows.shape().dim(0)? == count, "{count} keys do not fit rows of shape {}", rows.shape());
    let count = count as i64;

    let bounds = op("LowerBound").inputs([keys, wanted].map(|x| tf::expand_dims(x, 0))).output()?;
    let nearest = tf::minimum(bounds.slice(s![0]), count - 1)?;
    let is_found = tf::equal(tf::gather(keys, &nearest, ()), wanted)?;
    let with_zeros = tf::concat([Ok(rows.clone()), tf::zeros_like(rows.slice(s![..1]))], 0)?;
    let found = tf::gather(with_zeros, tf::where_(&is_found, nearest, count), ());
    (found, tf::cast(is_found, DType::UInt8)).into_tensors()
}

/// The inputs are a sparse tensor of ids as its values, indices and shape, then a weight for each id, and the embeddings.
/// The weighted embeddings are combined along the sparse tensor's last axis.
pub(super) fn sparse_embedding(node: &Node) -> Result<Tensor> {
    const SUM: i8 = 0;
    const MEAN: i8 = 1;
    const ROOT_OF_SQUARES: i8 = 2;
    let embeddings = tf::gather(node.input(4)?, node.input(0)?, ())?;
    let rank = embeddings.rank().ok_or_else(|| error!(InvalidArgument, "the embeddings' rank is not known"))?;
    let weights = (1..rank).try_fold(node.input(3)?.clone(), |weights, _| tf::expand_dims(weights, -1))?;

    // A first axis of size 1 gives the ids of a sparse vector somewhere to go.
    let targets = tf::pad(node.input(1)?.slice(s![.., ..-1]), [[0, 0], [1, 0]], ())?;
    let outer = tf::concat([tf::constant([1]), node.input(2)?.slice(s![..-1])], 0)?;
    let summed = |rows: Tensor| {
        let shape = tf::concat([Ok(outer.clone()), tf::shape(&rows, ())?.slice(s![1..])], 0);
        op("ScatterNd").input(&targets).input(rows).input(shape).output()?.slice(s![0])
    };
    let total = summed(tf::multiply(embeddings, &weights)?)?;
    match node.case(0)? {
        SUM => Ok(total),
        MEAN => math::divide_no_nan(total, summed(weights)),
        ROOT_OF_SQUARES => math::divide_no_nan(total, tf::sqrt(summed(tf::square(weights)?))),
        other => Err(error!(Unimplemented, "the combiner {other} is not supported")),
    }
}

/// Locality-sensitive hashing. Each seed gives one bit: the sign of the weighted sum of the items' hashes under it.
pub(super) fn hash_projection(node: &Node) -> Result<Tensor> {
    const SPARSE: i8 = 1;
    const DENSE: i8 = 2;
    let [functions, width] = node.sizes(0)?;
    ensure!((1..=32).contains(&width), "a hash function must have 1 to 32 bits, not {width}");
    let items = node.stored(1)?;
    let count = items.shape().dim(0)? as i64;

    let seeds = tf::reshape(tf::bitcast(node.input(0)?, DType::UInt8), [-1, 1, 4])?;
    let items = tf::reshape(tf::bitcast(items, DType::UInt8), [1, count, -1])?;
    let seed_count = seeds.shape().dim(0)? as i64;
    let keys = tf::concat([tf::tile(seeds, [1, count, 1]), tf::tile(items, [seed_count, 1, 1])], 2)?;
    let keys = tf::reshape(keys, [seed_count.saturating_mul(count), -1])?;
    let hashes = tf::bitcast(op("Fingerprint").input(keys).input("farmhash64").output(), DType::Int64)?;
    let hashes = tf::reshape(tf::cast(hashes, DType::Float64), [seed_count, count]);
    let weighted =
        node.optional(2).into_iter().map(|weights| tf::cast(weights, DType::Float64)).fold(hashes, tf::multiply);
    let bits = tf::cast(tf::greater(tf::reduce_sum(weighted, 1), 0), DType::Int64)?;

    let projection = match node.case(0)? {
        DENSE => bits,
        // A function's bits are one number, in a range of that function's own.
        SPARSE => {
            let place_values = Vec::from_iter((0..width).rev().map(|place| 1i64 << place));
            let numbers = tf::reduce_sum(tf::multiply(tf::reshape(bits, [functions, width]), place_values), 1);
            tf::add(numbers, tf::multiply(tf::cast(tf::range(functions as i64), DType::Int64), 1i64 << width))?
        }
        other => return Err(error!(Unimplemented, "the projection {other} is not supported")),
    };
    tf::cast(projection, DType::Int32)
}
