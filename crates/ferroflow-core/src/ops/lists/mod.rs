//! Tensor lists: the arrays that loops read and fill.

mod gradients;
mod list;
mod optionals;

pub(crate) use list::{
    List, description, emptied, join_descriptions, lacks_item_shape, still_holds, with_item_shape_of,
};

use super::prelude::*;

pub(super) fn ops() -> Vec<OpDef> {
    let mut ops = [makers(), editors(), readers(), optionals::ops()].into_iter().flatten().collect::<Vec<_>>();
    ops.push(
        OpDef::new("TensorListAdd", "(a: variant, b: variant) -> (sum: variant)")
            .shape(|_| Ok(()))
            .composed(add)
            .gradients(gradients::sum)
            .internal(),
    );
    ops.push(
        making("TensorListConcatLists", "(input_a: variant, input_b: variant) -> (output: variant)", joined, append)
            .attrs("element_dtype: type")
            .not_differentiable(),
    );
    ops
}

/// The first of two lists, ready for the items of the second.
fn joined(args: &Args) -> Result<List> {
    let mut list = given(args)?;
    let other = List::of(args.input(1).hint().unwrap_or(args.input(1)))?;
    list.admit(other.dtype, &other.shape).map(|()| list)
}

fn append(args: &Args, list: &mut List) -> Result<()> {
    let other = List::of(args.input(1))?;
    let first = list.len;
    list.len = first.saturating_add(other.len);
    ensure!(i32::try_from(list.len).is_ok(), "a list cannot have {} items", list.len);
    other.items.iter().try_for_each(|(position, item)| list.set((first + position) as i64, item.clone(), false))
}

/// A shape given as a tensor: a vector with -1 for unknown sizes, or a scalar for an unknown rank.
fn shape_at(args: &Args, index: usize) -> TensorShape {
    let sizes = args.input(index).hinted_ints().filter(|_| args.input(index).rank() == Some(1));
    sizes.map_or_else(TensorShape::unknown, |sizes| sizes.into_iter().collect())
}

fn row_shape(tensor: &Tensor) -> TensorShape {
    tensor.rank().map_or_else(TensorShape::unknown, |_| tensor.dims().iter().skip(1).copied().collect())
}

/// The shape of the items that are read from input 0, given the one asked for in input `index`.
fn item_shape(args: &Args, index: usize) -> Result<TensorShape> {
    let Some(list) = List::hinted(args.input(0)) else { return Ok(shape_at(args, index)) };
    let wanted = args.dtype("element_dtype");
    ensure!(list.dtype == wanted, "the list holds {}, not {wanted}", list.dtype);
    let asked = shape_at(args, index);
    Ok(asked.merge_with(&list.shape).unwrap_or(asked))
}

fn stacked_shape(rows: Option<usize>, item: &TensorShape) -> TensorShape {
    TensorShape::from([rows]).concatenate(item)
}

/// Later steps of a plan rely on the shape that the rule gave, which for a list is partly a promise.
fn as_promised(call: &Call, output: usize, tensor: Tensor) -> Result<Tensor> {
    let spec = &call.specs[output];
    ensure!(spec.is_compatible_with(&tensor), "the list gives {}, not {spec}", tensor.spec());
    Ok(tensor)
}

/// An op whose output is a list. `start` gives that list with nothing done that needs values, which also describes it
/// while tracing, and `fill` does the rest.
fn making(
    name: &'static str,
    signature: &'static str,
    start: fn(&Args) -> Result<List>,
    fill: fn(&Args, &mut List) -> Result<()>,
) -> OpDef {
    OpDef::new(name, signature)
        .shape(|_| Ok(()))
        .describes(move |args| start(args).ok().and_then(|list| description(&list.into_handle())))
        .kernel(move |call| {
            let mut list = start(&call.args())?;
            fill(&call.args(), &mut list)?;
            Ok(list.into_handle())
        })
}

fn declared(args: &Args) -> Result<List> {
    Ok(List::new(args.dtype("element_dtype"), shape_at(args, 0), 0))
}

fn for_rows_of(tensor: &Tensor, mut list: List) -> Result<List> {
    ensure!(tensor.rank() != Some(0), "a scalar has no rows to make a list of");
    list.admit(tensor.dtype(), &row_shape(tensor))?;
    Ok(list)
}

fn new_for_rows(args: &Args) -> Result<List> {
    for_rows_of(args.input(0), List::new(args.input(0).dtype(), TensorShape::unknown(), 0))
}

fn put_rows(list: &mut List, tensor: &Tensor, indices: impl ExactSizeIterator<Item = i64>) -> Result<()> {
    let rows = tensor.dims()[0];
    ensure!(indices.len() == rows, "{} indices were given for {rows} rows", indices.len());
    indices.enumerate().try_for_each(|(source, index)| list.set(index, tensor.row(source), true))
}

fn count(args: &Args, index: usize) -> Result<i64> {
    Ok(args.lone_int(index)?.unwrap_or(0))
}

fn makers() -> Vec<OpDef> {
    vec![
        making("EmptyTensorList", "(element_shape: shape_type, max_num_elements: int32) -> (handle: variant)", declared, |_, _| Ok(()))
            .attrs("element_dtype: type; shape_type in index")
            .not_differentiable(),
        making("TensorListReserve", "(element_shape: shape_type, num_elements: int32) -> (handle: variant)", declared, |args, list| {
            list.len = args.non_negative(1, count(args, 1)?)?;
            Ok(())
        })
        .attrs("element_dtype: type; shape_type in index")
        .not_differentiable(),
        making("TensorListFromTensor", "(tensor: element_dtype, element_shape: shape_type) -> (output_handle: variant)", new_for_rows, |args, list| {
            put_rows(list, args.input(0), (0..args.input(0).dims()[0]).map(|row| row as i64))
        })
        .attrs("element_dtype in data | variant; shape_type in index")
        .gradient(0, gradients::from_tensor),
        making("TensorListScatter", "(tensor: element_dtype, indices: int32, element_shape: shape_type) -> (output_handle: variant)", new_for_rows, scatter)
            .attrs("element_dtype in data; shape_type in index")
            .gradient(0, |forward, gradient| gradients::rows(gradient, forward.input(1), forward.input(0))),
        making(
            "TensorListScatterV2",
            "(tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: int32) -> (output_handle: variant)",
            new_for_rows,
            |args, list| {
                list.len = count(args, 3)?.max(0) as usize;
                scatter(args, list)
            },
        )
        .attrs("element_dtype in data | variant; shape_type in index")
        .gradient(0, |forward, gradient| gradients::rows(gradient, forward.input(1), forward.input(0))),
        making(
            "TensorListSplit",
            "(tensor: element_dtype, element_shape: shape_type, lengths: int64) -> (output_handle: variant)",
            |args| Ok(List::new(args.input(0).dtype(), stacked_shape(None, &row_shape(args.input(0))), 0)),
            |args, list| {
                let parts = crate::init_scope(|| tf::split(args.input(0), args.input(2), 0))?;
                parts.into_iter().zip(0..).try_for_each(|(part, index)| list.set(index, part, true))
            },
        )
        .attrs("element_dtype in data; shape_type in index")
        .gradient(0, gradients::split),
    ]
}

fn scatter(args: &Args, list: &mut List) -> Result<()> {
    put_rows(list, args.input(0), args.input(1).ints().into_iter())
}

fn given(args: &Args) -> Result<List> {
    List::of(args.input(0).hint().unwrap_or(args.input(0))).cloned()
}

fn given_with(args: &Args, item: usize) -> Result<List> {
    let mut list = given(args)?;
    list.admit(args.input(item).dtype(), args.input(item).shape()).map(|()| list)
}

fn editors() -> Vec<OpDef> {
    vec![
        making(
            "TensorListSetItem",
            "(input_handle: variant, index: int32, item: element_dtype) -> (output_handle: variant)",
            |args| given_with(args, 2),
            |args, list| list.set(count(args, 1)?, args.input(2).clone(), args.flag("resize_if_index_out_of_bounds")),
        )
        .attrs("resize_if_index_out_of_bounds: bool = false")
        .gradient(0, gradients::set_item)
        .gradient(2, |forward, gradient| gradients::item(gradient, forward.input(1), forward.input(2))),
        making(
            "TensorListPushBack",
            "(input_handle: variant, tensor: element_dtype) -> (output_handle: variant)",
            |args| given_with(args, 1),
            |args, list| list.set(list.len as i64, args.input(1).clone(), true),
        )
        .gradient(0, gradients::resized)
        .gradient(1, |forward, gradient| {
            gradients::item(gradient, &gradients::length(forward.input(0))?, forward.input(1))
        }),
        making(
            "TensorListScatterIntoExistingList",
            "(input_handle: variant, tensor: element_dtype, indices: int32) -> (output_handle: variant)",
            |args| for_rows_of(args.input(1), given(args)?),
            |args, list| put_rows(list, args.input(1), args.input(2).ints().into_iter()),
        )
        .attrs("element_dtype in data | variant")
        .gradient(0, gradients::scatter_into)
        .gradient(1, |forward, gradient| gradients::rows(gradient, forward.input(2), forward.input(1))),
        making(
            "TensorListResize",
            "(input_handle: variant, size: int32) -> (output_handle: variant)",
            given,
            |args, list| args.non_negative(1, count(args, 1)?).map(|len| list.resize(len)),
        )
        .gradient(0, gradients::resized),
    ]
}

/// The items at `indices` as the rows of one tensor.
fn gathered(call: &Call, indices: impl Iterator<Item = i64>, shape: usize) -> Result<Tensor> {
    let (list, shape) = (List::of(call.input(0))?, item_shape(&call.args(), shape)?);
    let items = indices.map(|index| list.get(index, &shape)).collect::<Result<Vec<_>>>()?;
    if !items.is_empty() {
        let stacked = if list.dtype == DType::Variant { stack_variants(&items) } else { tf::stack(items, 0) };
        return as_promised(call, 0, stacked?);
    }
    // A plan may know more of the items' shape than a list that never got one.
    let promised = &call.specs[0].shape;
    let stacked = stacked_shape(Some(0), &shape);
    let stacked = stacked.merge_with(promised).unwrap_or(stacked);
    let sizes: Dims = stacked.raw().iter().map(|&size| dim::known(size).unwrap_or(0)).collect();
    as_promised(call, 0, Tensor::zeros(list.dtype, if sizes.is_empty() { &[0] } else { &sizes })?)
}

/// Lists are refused, because a list counts how deep others lie in it, and would not see these.
fn stack_variants(items: &[Tensor]) -> Result<Tensor> {
    let dims = items[0].dims();
    ensure!(items.iter().all(|item| item.dims() == dims), "the items differ in shape");
    ensure!(items.iter().all(|item| List::of(item).is_err()), "lists cannot be stacked");
    let elements = items.iter().flat_map(Tensor::variants).cloned().collect();
    Ok(Tensor::from_variants(elements, &[&[items.len()], dims].concat()))
}

fn all_indices(call: &Call) -> Result<std::ops::Range<i64>> {
    // An item that was never written takes no memory until it is read.
    let len = List::of(call.input(0))?.len;
    crate::value::tensor::check_limit(DType::Int64, &[len]).map(|()| 0..len as i64)
}

fn readers() -> Vec<OpDef> {
    vec![
        OpDef::new("TensorListLength", "(input_handle: variant) -> (length: int32)")
            .shape(|_| Ok(()))
            .kernel(|call| Tensor::from_indices([List::of(call.input(0))?.len as i64], DType::Int32, &[]))
            .not_differentiable(),
        OpDef::new("TensorListElementShape", "(input_handle: variant) -> (element_shape: shape_type)")
            .attrs("shape_type in index")
            .kernel(|call| crate::ops::cast::cast(&shape_tensor(&List::of(call.input(0))?.shape)?, call.specs[0].dtype))
            .not_differentiable(),
        OpDef::new("TensorListGetItem", "(input_handle: variant, index: int32, element_shape: Tshape) -> (item: element_dtype)").attrs("Tshape in index = int32")
            .shape(|args| Ok(item_shape(args, 2)?))
            .kernel(|call| as_promised(call, 0, List::of(call.input(0))?.get(count(&call.args(), 1)?, &call.specs[0].shape)?))
            .gradient(0, gradients::get_item),
        OpDef::new("TensorListPopBack", "(input_handle: variant, element_shape: int32) -> (output_handle: variant, tensor: element_dtype)")
            .shape(|args| Ok(vec![TensorShape::scalar(), item_shape(args, 1)?]))
            .describes(|args| description(args.input(0)))
            .kernel(|call| {
                let mut list = List::of(call.input(0))?.clone();
                let last = as_promised(call, 1, list.get(list.len as i64 - 1, &call.specs[1].shape)?)?;
                list.resize(list.len - 1);
                Ok([list.into_handle(), last])
            })
            .gradients(gradients::pop_back),
        OpDef::new("TensorListStack", "(input_handle: variant, element_shape: int32) -> (tensor: element_dtype)")
            .attrs("num_elements: int = -1")
            .shape(|args| Ok(stacked_shape(args.int("num_elements").try_into().ok(), &item_shape(args, 1)?)))
            .composed(|call| gathered(call, all_indices(call)?, 1))
            .gradient(0, |_, gradient| gradients::list_of(gradient)),
        OpDef::new("TensorListGather", "(input_handle: variant, indices: int32, element_shape: int32) -> (values: element_dtype)")
            .shape(|args| Ok(stacked_shape(dim::known(args.ranked::<1>(1)?[0]), &item_shape(args, 2)?)))
            .composed(|call| gathered(call, call.input(1).ints().into_iter(), 2))
            .gradient(0, gradients::gather),
        OpDef::new(
            "TensorListConcatV2",
            "(input_handle: variant, element_shape: shape_type, leading_dims: int64) -> (tensor: element_dtype, lengths: int64)",
        )
        .attrs("shape_type in index")
        .shape(|args| {
            let item = item_shape(args, 1)?;
            let joined = item.rank().map_or_else(TensorShape::unknown, |_| [dim::UNKNOWN].iter().chain(item.raw().iter().skip(1)).copied().collect());
            Ok(vec![joined, TensorShape::of_rank(1)])
        })
        .composed(concat)
        .gradient(0, gradients::concat),
    ]
}

fn concat(call: &mut Call) -> Result<[Tensor; 2]> {
    let (list, shape, leading) = (List::of(call.input(0))?, shape_at(&call.args(), 1), call.input(2).ints());
    let item = |index: i64| match (leading.get(index as usize), shape.raw()) {
        (Some(&rows), [_, rest @ ..]) => list.get(index, &TensorShape::from([rows]).concatenate(&rest.into())),
        _ => list.get(index, &shape),
    };
    let items = all_indices(call)?.map(item).collect::<Result<Vec<_>>>()?;
    let lengths = items.iter().map(|item| Ok(item.shape().dim(0)? as i64)).collect::<Result<Vec<_>>>()?;
    let blank: Dims = call.output_dims(0).iter().map(|&size| dim::known(size).unwrap_or(0)).collect();
    let joined = if items.is_empty() {
        Tensor::zeros(list.dtype, if blank.is_empty() { &[0] } else { &blank })
    } else {
        tf::concat(items, 0)
    };
    Ok([as_promised(call, 0, joined?)?, lengths.into_tensor()?])
}

/// The sum of two gradients of a list, in time proportional to the one with fewer items.
fn add(call: &mut Call) -> Result<Tensor> {
    let (a, b) = (List::of(call.input(0))?, List::of(call.input(1))?);
    let (mut sum, other) = if a.items.len() >= b.items.len() { (a.clone(), b) } else { (b.clone(), a) };
    for (&position, item) in other.items.iter().filter(|(_, item)| !item.is_zero_variant()) {
        let earlier = sum.items.get(&position).filter(|earlier| !earlier.is_zero_variant());
        let total = match earlier {
            None => item.clone(),
            Some(earlier) if item.dtype() == DType::Variant => op("TensorListAdd").inputs([earlier, item]).output()?,
            Some(earlier) => math::add(earlier, item)?,
        };
        if sum.dtype == DType::Variant {
            sum.len = sum.len.max(position + 1);
            sum.store(position, total)?;
        } else {
            sum.set(position as i64, total, true)?;
        }
    }
    Ok(sum.into_handle())
}

/// A shape as the list ops take it.
pub(crate) fn shape_tensor(shape: &TensorShape) -> Result<Tensor> {
    let sizes =
        |sizes: Vec<Option<usize>>| sizes.iter().map(|size| size.map_or(-1, |size| size as i64)).collect::<Vec<_>>();
    shape.as_list().map_or_else(
        |_| (-1).into_tensor(),
        |list| Tensor::from_indices(sizes(list), DType::Int32, &[shape.raw().len()]),
    )
}
