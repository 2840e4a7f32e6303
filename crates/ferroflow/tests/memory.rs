//! Leaks and allocations, counted by the allocator. There is one test, since the counts are the whole process's.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ferroflow::keras::{self, layers::*};
use ferroflow::{self as tf, Result};

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static FREED: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREED.fetch_add(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that `count` rounds of `work` allocate and that they leave, after some rounds to warm up.
fn measure(count: usize, mut work: impl FnMut() -> Result<()>) -> Result<(usize, usize)> {
    (0..5).try_for_each(|_| work())?;
    let (allocated, freed) = (ALLOCATED.load(Relaxed), FREED.load(Relaxed));
    (0..count).try_for_each(|_| work())?;
    let allocated = ALLOCATED.load(Relaxed) - allocated;
    Ok((allocated, allocated.saturating_sub(FREED.load(Relaxed) - freed)))
}

#[test]
fn memory_is_flat_once_warm() -> Result<()> {
    // This comes first, while there are no spare buffers whose release would hide what a model holds.
    ["int8", "int4"].into_iter().try_for_each(check_quantized_model)?;

    let (folder, x) = (tempfile::tempdir()?, tf::ones([1, 4], ())?);
    keras::sequential![keras::Input::new([4]), Dense::new(3).activation("relu")]?.export(folder.path())?;
    let load = || tf::saved_model::load(folder.path(), ())?.signature("serving_default");
    assert_eq!(measure(1000, || load()?.call(&x).map(drop))?.1, 0, "loading and dropping a model leaks");
    let serve = load()?;
    assert_eq!(measure(100_000, || serve.call(&x).map(drop))?.1, 0, "calling a model leaks");

    let layers = (Conv2D::new(32, 3).activation("relu"), MaxPooling2D::new(2), Flatten::new(), Dense::new(10));
    let mut model = keras::sequential![keras::Input::new([34, 34, 1]), layers.0, layers.1, layers.2, layers.3]?;
    model.compile("adam", "mse", ())?;
    let (images, targets, activations) =
        (tf::ones([32, 34, 34, 1], ())?, tf::ones([32, 10], ())?, 32 * 32 * 32 * 32 * 4);
    let (allocated, _) = measure(5, || model.train_on_batch(&images, &targets, ()).map(drop))?;
    assert!(allocated / 5 < activations / 20, "a warm step allocates {} bytes", allocated / 5);
    Ok(())
}

fn bytes_in_use() -> usize {
    ALLOCATED.load(Relaxed) - FREED.load(Relaxed)
}

/// A quantised model holds little more than its weights, both where it was quantised and after a load.
fn check_quantized_model(mode: &str) -> Result<()> {
    let (folder, ids) = (tempfile::tempdir()?, tf::constant([[1, 2, 3]])?);
    let quantized = || {
        let input = keras::Input::new([3]).dtype(tf::int32);
        let table = ReversibleEmbedding::new(2048, 1024).tie_weights(false).shared();
        let h = table.apply(&input)?;
        let h = Dense::new(1024).apply(MultiHeadAttention::new(8, 128).apply([&h, &h]))?;
        let model = keras::Model::new(&input, table.apply_with(h, Call::new().value("reverse", true))?)?;
        model.predict(&ids, ())?;
        model.quantize(mode)?;
        model.save(folder.path().join("model.keras")).map(|()| model)
    };
    let loaded = || keras::models::load_model(folder.path().join("model.keras"), ());
    for (how, make) in [("quantised", &quantized as &dyn Fn() -> Result<keras::Model>), ("loaded", &loaded)] {
        let before = bytes_in_use();
        let model = make()?;
        model.predict(&ids, ())?;
        let held = bytes_in_use().saturating_sub(before);
        let bytes = |weight: &tf::Variable| weight.shape().num_elements().unwrap() * weight.dtype().size();
        let weights: usize = model.weights().iter().map(bytes).sum();
        println!("a model that is {how} as {mode} holds {held} bytes for {weights} of weights");
        assert!(held * 10 <= weights * 13);
    }
    Ok(())
}
