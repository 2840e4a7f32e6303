//! What a call hands to the layers inside it, and what layers draw at random.

use ferroflow::data::Dataset;
use ferroflow::keras::backend::{mask_of, with_mask};
use ferroflow::keras::{self, Model, layers::*};
use ferroflow::{self as tf, IntoTensor, Module, Result, Tensor, Tensors};

use crate::support::{assert_close, assert_invalid, assert_same, numbers};

#[derive(Module)]
struct Taxed;

impl Layer for Taxed {
    fn call(&self, x: &Tensors, context: &CallContext) -> Result<Tensors> {
        context.add_loss(tf::constant(7f32)).map(|()| x.clone())
    }
}

#[derive(Module)]
struct Block(Shared<BatchNormalization>);

impl Layer for Block {
    fn call(&self, x: &Tensors, _: &CallContext) -> Result<Tensors> {
        self.0.apply(Taxed.apply(x))?;
        Dropout::new(0.5).apply(x)
    }
}

#[test]
fn a_nested_apply_shares_the_call_s_training_and_losses() -> Result<()> {
    let block = Block(BatchNormalization::new().momentum(0.0).shared()).shared();
    let x = tf::ones([64, 1], ())?;
    let dropped = numbers(block.apply_with(&x, Call::new().training(true)));
    assert!(dropped.contains(&0.0) && dropped.contains(&2.0));
    assert_close(&block.non_trainable_weights()[0], [1.0]);
    assert_close(&block.losses()?[0], 7.0);
    assert_same(block.apply(&x), &x);
    Ok(())
}

#[test]
fn weights_that_are_made_inside_a_call_are_refused() -> Result<()> {
    let fresh_layer = Lambda::new(|x| Dense::new(1).apply(x));
    assert_invalid(fresh_layer.apply(tf::ones([2, 1], ())), "keep it in a field");
    let fresh_variable = Lambda::new(|x| tf::multiply(x, &tf::Variable::new(2f32)?));
    assert_invalid(fresh_variable.apply(Input::new([1])), "make it in build");
    Ok(())
}

fn pictures() -> Result<Tensor> {
    tf::reshape(tf::cast(tf::range(256), tf::float32), [64, 2, 2, 1])
}

#[test]
fn augmentation_is_on_unless_the_call_says_otherwise() -> Result<()> {
    let (x, model) = (pictures()?, keras::sequential![Input::new([2, 2, 1]), RandomFlip::new()]?);
    assert_ne!(numbers(RandomFlip::new().apply(&x)), numbers(&x));
    assert_ne!(numbers(model.apply(&x)), numbers(&x));
    assert_same(model.predict(&x, ()), &x);
    assert_same(model.apply_with(&x, Call::new().training(false)), &x);
    Ok(())
}

#[test]
fn two_layers_with_one_seed_draw_alike() -> Result<()> {
    let [of_picture, of_mask] = [(); 2].map(|()| RandomFlip::new().seed(42).shared());
    let both = move |x: Tensor| {
        let flip = |layer: &Shared<RandomFlip>| layer.apply_with(&x, Call::new().training(true)).into_tensor();
        Ok((flip(&of_picture)?, flip(&of_mask)?))
    };
    let (x, traced) = (pictures()?, tf::function(both.clone()));
    let mapped = Dataset::from_tensors(&x)?.repeat(3).map(both.clone(), ());
    let runs: [Vec<Result<(Tensor, Tensor)>>; 3] = [
        (0..3).map(|_| both(x.clone())).collect(),
        (0..3).map(|_| traced.call(&x)).collect(),
        mapped.iter_as().collect(),
    ];
    for run in runs {
        let pairs = run.into_iter().collect::<Result<Vec<_>>>()?;
        pairs.iter().for_each(|(picture, mask)| assert_same(picture, mask));
        assert_ne!(numbers(&pairs[0].0), numbers(&pairs[1].0));
    }
    Ok(())
}

#[test]
fn a_lone_contrast_factor_goes_both_ways() -> Result<()> {
    let x = tf::broadcast_to([[[100f32], [120.]]], [200, 1, 2, 1])?;
    let changed = numbers(RandomContrast::new(0.5).apply_with(x, Call::new().training(true)));
    let gaps: Vec<_> = changed.chunks(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps.iter().any(|&gap| gap < 15.0) && gaps.iter().any(|&gap| gap > 25.0));
    Ok(())
}

#[test]
fn masks_are_there_while_a_functional_model_is_built() -> Result<()> {
    let ids = Input::new([3]).dtype(tf::int32);
    let words = Embedding::new(5, 2).mask_zero(true).apply(&ids)?;
    let length = |x: &Tensors| tf::reduce_sum(tf::cast(mask_of(&x[0]).expect("there is a mask"), tf::int32), 1);
    let remasked = with_mask(&(&words * 2).eval()?, mask_of(&words[0]))?;
    let model = Model::new(&ids, (Lambda::new(length).apply(&words)?, Lambda::new(length).apply(remasked)?))?;
    model.predict(tf::constant([[1, 4, 0]]), ())?.iter().for_each(|length| assert_same(length, [2]));
    Ok(())
}

#[test]
fn attention_starts_with_keras_s_weights() -> Result<()> {
    let (attention, x) = (MultiHeadAttention::new(8, 64).shared(), tf::ones([1, 2, 512], ())?);
    attention.apply([&x, &x])?;
    for kernel in attention.weights().iter().step_by(2) {
        let largest = tf::reduce_max(tf::abs(kernel), ())?.item::<f32>()?;
        assert!((0.076..0.0766).contains(&largest), "{largest}");
    }
    Ok(())
}

#[test]
fn crops_take_pictures_of_any_size() -> Result<()> {
    let picture = tf::reshape(tf::cast(tf::range(16), tf::float32), [1, 4, 4, 1])?;
    let predict = |layer: keras::AnyLayer| keras::sequential![Input::new([-1, -1, 1]), layer]?.predict(&picture, ());
    assert_eq!(numbers(predict(CenterCrop::new(2, 2).into())), [5., 6., 9., 10.]);
    assert_eq!(numbers(predict(RandomCrop::new(2, 2).into())), [2.5, 4.5, 10.5, 12.5]);
    assert_eq!(numbers(predict(Resizing::new(1, 2).crop_to_aspect_ratio(true).into())), [6.5, 8.5]);
    Ok(())
}

#[test]
fn each_item_of_a_vector_is_a_document() -> Result<()> {
    let lookup = StringLookup::new().output_mode("tf_idf").shared();
    lookup.adapt(["a", "a", "b"])?;
    assert_close(lookup.apply(tf::constant(["a", "b"])), [0.0, 2f64.ln(), 2.5f64.ln()]);
    Ok(())
}
