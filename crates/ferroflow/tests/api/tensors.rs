//! `Tensors`.

use ferroflow::{self as tf, ErrorKind, Result, Tensor, Tensors, s};

use crate::support::{assert_fails, assert_invalid, assert_same};

fn scalars<const N: usize>(values: [i32; N]) -> [Tensor; N] {
    values.map(|value| tf::constant(value).unwrap())
}

#[test]
fn it_is_edited_like_a_list() -> Result<()> {
    let [a, b, c, d, e] = scalars([1, 2, 3, 4, 5]);
    let mut list = Tensors::from(&a);
    assert!(!list.is_list());
    list.push(&b);
    list.extend([&c, &a]);
    list.insert(0, d)?;
    list.set(1, e)?;
    list[4] = b;
    assert!(list.is_list());
    assert_same(tf::stack(&list, 0), [4, 5, 2, 3, 2]);
    assert_invalid(list.insert(6, &a), "6");
    assert_invalid(list.set(5, &a), "5");
    assert_invalid(list.set_is_list(false), "5");
    Ok(())
}

#[test]
fn unpacking_never_drops_a_tensor() -> Result<()> {
    let three: Tensors = scalars([1, 2, 3]).into_iter().collect();
    let (_, _, last): (Tensor, Tensor, Tensor) = three.clone().unpack()?;
    assert_same(last, 3);
    assert_invalid(three.clone().unpack::<(Tensor, Tensor)>(), "got 3");
    assert_invalid(Tensor::try_from(three.clone()), "got 3");
    assert_invalid((&three + 1).eval(), "got 3");
    assert_invalid(Tensors::new().dtype(), "empty");
    Ok(())
}

#[test]
fn nesting_survives_a_map() -> Result<()> {
    let [a, b, c] = scalars([1, 2, 3]);
    let nested = Tensors::named([("pair", Tensors::from((&a, &b))), ("lone", c.into())])?;
    let negated = nested.map(|tensor| tf::negative(tensor))?;
    assert_eq!(negated.names(), ["lone", "pair"]);
    assert_same(tf::stack(&negated, 0), [-3, -1, -2]);
    assert_same(tf::stack(negated.field("pair")?, 0), [-1, -2]);
    assert_fails(negated.field("other"), ErrorKind::NotFound, "pair");
    assert_invalid(Tensors::named([("twice", &a), ("twice", &b)]), "twice");
    Ok(())
}

#[test]
fn it_speaks_for_its_first_tensor() -> Result<()> {
    let first = tf::constant([[1, 2], [3, 4], [5, 6]])?;
    let mut list = Tensors::from(first.numpy()?);
    assert_eq!(list.to_string(), first.to_string());
    list.set_is_list(true)?;
    assert_eq!(list.to_string(), "1 tensor: [int32 (3, 2)]");
    list.push(tf::constant(0.5f32)?);
    assert_eq!((list.dtype()?, list.shape()?.dims()?, list.rank()), (tf::int32, &[3, 2][..], Some(2)));
    assert!(list.graph().is_none());
    assert_same(list.slice("1:3"), [[3, 4], [5, 6]]);
    assert_same(list.slice(s![.., 0]), [1, 3, 5]);
    Ok(())
}
