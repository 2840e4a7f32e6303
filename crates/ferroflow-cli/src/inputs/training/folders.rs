//! A folder of pictures for each class, which are read a batch at a time.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use ferroflow::data::{AUTOTUNE, Dataset};
use ferroflow::keras::utils::{ImageDirectory, image_dataset_from_directory};
use ferroflow::keras::{self, BatchSource};
use ferroflow::{self as tf, IntoTensors, Tensor, Tensors};

use crate::device::compute;
use crate::inputs::pictures::Loader;

/// The pictures under `folder`, each with the name of its class.
pub(super) fn list(folder: &Path) -> Result<Vec<(PathBuf, String)>> {
    let found = image_dataset_from_directory(folder, ImageDirectory::new().shuffle(false))?;
    let (mut files, mut sizes) = (Vec::new(), vec![0; found.class_names().len()]);
    for (file, &class) in found.file_paths().iter().zip(found.labels()) {
        files.push((sizes[class], class, file));
        sizes[class] += 1;
    }
    // With the classes in turn, a share held back from the end has pictures of them all.
    files.sort_by(|a, b| (a.0 * sizes[b.1]).cmp(&(b.0 * sizes[a.1])));
    Ok(files.into_iter().map(|(_, class, file)| (file.clone(), found.class_names()[class].clone())).collect())
}

#[derive(Clone)]
pub struct Pictures {
    files: Arc<[PathBuf]>,
    targets: Tensor,
    loader: Loader,
}

/// Some of the pictures, as `fit` takes them.
struct Batches {
    pictures: Pictures,
    rows: Range<usize>,
    batch_size: usize,
    shuffles: bool,
}

impl Pictures {
    /// Reads each picture once, so that a broken one shows before the training and not in the middle of it.
    pub(super) fn new(files: Vec<PathBuf>, targets: Tensor, loader: Loader) -> Result<Self> {
        let pictures = Self { files: files.into(), targets, loader };
        pictures.examples(tf::range(pictures.files.len())?)?.iter().try_for_each(|example| example.map(drop))?;
        Ok(pictures)
    }

    fn examples(&self, rows: Tensor) -> tf::Result<Dataset> {
        let Self { files, targets, loader } = self.clone();
        let example = move |row: Tensor| {
            let picture = loader.load(&files[row.item::<i64>()? as usize])?;
            (picture, tf::gather(&targets, row, ())?).into_tensors()
        };
        Ok(Dataset::from_tensor_slices(tf::cast(rows, tf::int64)?)?.map(example, AUTOTUNE))
    }

    pub(super) fn fit(
        &self,
        model: &keras::Model,
        batching: super::Batching,
        options: keras::Fit,
    ) -> Result<keras::History> {
        let (count, share) = (self.files.len(), batching.validation_split);
        let kept = (count as f64 * (1.0 - share)) as usize;
        let batches = |rows, shuffles| Batches { pictures: self.clone(), rows, batch_size: batching.size, shuffles };
        if share == 0.0 {
            return Ok(compute(|| model.fit_dataset(batches(0..count, batching.shuffles), options))?);
        }
        ensure!(
            (1..count).contains(&kept),
            "a --validation-split of {share} leaves one side without any of the {count} pictures"
        );
        let options = options.validation_dataset(batches(kept..count, false));
        Ok(compute(|| model.fit_dataset(batches(0..kept, batching.shuffles), options))?)
    }
}

impl BatchSource for Batches {
    fn batches(&self) -> tf::Result<Box<dyn Iterator<Item = tf::Result<Tensors>> + '_>> {
        let rows = tf::constant(Vec::from_iter(self.rows.clone()))?;
        // `fit` seeds this for each epoch, alike on all ranks.
        let rows = if self.shuffles { tf::random::shuffle(rows, ())? } else { rows };
        Ok(Box::new(self.pictures.examples(rows)?.batch(self.batch_size, ()).prefetch(2).iter()))
    }

    fn batch_count(&self) -> Option<usize> {
        Some(self.rows.len().div_ceil(self.batch_size))
    }
}
