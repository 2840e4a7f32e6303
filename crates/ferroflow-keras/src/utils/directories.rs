//! Datasets from a folder that has a folder of files for each class.

use std::path::{Path, PathBuf};

use ferroflow_data::{AUTOTUNE, Dataset, Shuffle};
use ferroflow_fetch::about;
use tf::io::gfile;

use super::{ColorMode, numpy_permutations};
use crate::BatchSource;
use crate::layers::preprocessing::images::sizing::cropped_to_aspect;
use crate::prelude::*;

named_enum! {
    /// How a file's class is given.
    LabelMode "label mode" {
        /// As an `int32`.
        Int = "int",
        /// As a one-hot row.
        Categorical = "categorical",
        /// As a row of one `float32`, for exactly two classes.
        Binary = "binary",
        /// Not at all: every file under the folder is taken, without a label.
        None = "none",
    }

    /// A side of a split.
    Subset "subset" {
        /// The first files.
        Training = "training",
        /// The last files.
        Validation = "validation",
    }
}

/// What is chosen alike for pictures and texts.
struct Listing {
    label_mode: LabelMode,
    class_names: Option<Vec<String>>,
    batch_size: usize,
    shuffle: bool,
    seed: Option<u64>,
    validation_split: Option<f64>,
    subset: Option<Subset>,
}

macro_rules! directory_options {
    ($($(#[$doc:meta])* $name:ident { $($own:tt)* })*) => {$(
        options! {
            $(#[$doc])*
            $name {
                /// By default `"int"`.
                label_mode: LabelMode as into = LabelMode::Int,
                /// The folders to use, in the order of their labels; by default all, sorted by name.
                class_names: Vec<String> as some = None,
                /// By default 32.
                batch_size: usize = 32,
                /// Whether each pass has the files in a new order, as it has by default.
                shuffle: bool = true,
                /// The seed of that order and of the split, which is then the one that Keras makes.
                seed: u64 as some = None,
                /// The share of the files that is held back.
                validation_split: f64 as some = None,
                /// Which side of that split to give.
                subset: Subset as some_into = None,
                $($own)*
            }
        }

        impl $name {
            fn listing(&self) -> Listing {
                let Self { label_mode, class_names, batch_size, shuffle, seed, validation_split, subset, .. } = self.clone();
                Listing { label_mode, class_names, batch_size, shuffle, seed, validation_split, subset }
            }
        }
    )*};
}

directory_options! {
    /// The options of [`image_dataset_from_directory`].
    ImageDirectory {
        /// By default RGB.
        color_mode: ColorMode as into = ColorMode::Rgb,
        /// The height and width to resize to; by default 256 each.
        image_size: [usize; 2] = [256; 2],
        /// A method of [`tf::image::resize`]; by default `"bilinear"`.
        interpolation: String as into = "bilinear".into(),
        /// Whether to crop to the proportions of `image_size` before resizing.
        crop_to_aspect_ratio: bool = false,
    }

    /// The options of [`text_dataset_from_directory`].
    TextDirectory {
        /// The most bytes to keep of a text.
        max_length: usize as some = None,
    }
}

/// A [`Dataset`] of batches, to which it dereferences, with the files and classes behind it.
#[derive(Clone, Debug)]
pub struct DirectoryDataset {
    dataset: Dataset,
    class_names: Vec<String>,
    file_paths: Vec<PathBuf>,
    labels: Vec<usize>,
}

impl DirectoryDataset {
    /// The classes' names, in the order of their labels.
    pub fn class_names(&self) -> &[String] {
        &self.class_names
    }

    /// The files. Without shuffling, this is the order in which they come.
    pub fn file_paths(&self) -> &[PathBuf] {
        &self.file_paths
    }

    /// The label of each of those files, or 0 if there are no classes.
    pub fn labels(&self) -> &[usize] {
        &self.labels
    }
}

impl std::ops::Deref for DirectoryDataset {
    type Target = Dataset;

    fn deref(&self) -> &Dataset {
        &self.dataset
    }
}

impl BatchSource for DirectoryDataset {
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        self.dataset.batches()
    }

    fn training_batches(&self, steps_done: u64) -> Result<Box<dyn Iterator<Item = Result<Tensors>> + '_>> {
        self.dataset.training_batches(steps_done)
    }

    fn batch_count(&self) -> Option<usize> {
        self.dataset.batch_count()
    }

    fn order_key(&self) -> u64 {
        self.dataset.order_key()
    }
}

/// Batches of `float32` pictures from 0 to 255, and their labels, from the PNG, JPEG, BMP and GIF files in the folders of
/// `directory`. Files are read as they are needed, on several threads. A hidden folder is no class.
///
/// ```
/// use ferroflow::{self as tf, keras::utils::{ImageDirectory, image_dataset_from_directory}};
///
/// # let photos = tempfile::tempdir()?;
/// # for class in ["cats", "dogs"] {
/// #     std::fs::create_dir(photos.path().join(class))?;
/// #     let path = photos.path().join(class).join("1.png");
/// #     tf::io::write_file(path.to_str().unwrap(), tf::image::encode_png(tf::zeros([4, 4, 3], tf::uint8)))?;
/// # }
/// let pictures = image_dataset_from_directory(&photos, ImageDirectory::new().image_size([8, 8]))?;
/// assert_eq!(pictures.class_names(), ["cats", "dogs"]);
/// assert_eq!(pictures.iter().next().unwrap()?[0].shape().dims()?, [2, 8, 8, 3]);
/// # tf::Result::<()>::Ok(())
/// ```
///
/// # Errors
/// If there are no such files, or the options contradict each other or the folders. A broken file fails its pass.
pub fn image_dataset_from_directory(
    directory: impl AsRef<Path>,
    options: impl Into<ImageDirectory>,
) -> Result<DirectoryDataset> {
    let options = options.into();
    options.color_mode.check()?;
    let listing = options.listing();
    let read = move |path: &Path| {
        let pixels = super::images::decode_file(path, &options.color_mode)?;
        let pixels =
            if options.crop_to_aspect_ratio { cropped_to_aspect(&pixels, options.image_size)? } else { pixels };
        tf::cast(tf::image::resize(pixels, options.image_size, &*options.interpolation), DType::Float32)
    };
    listing.dataset(directory.as_ref(), &["bmp", "gif", "jpeg", "jpg", "png"], Box::new(read))
}

/// Batches of texts and their labels, from the `.txt` files in the folders of `directory`.
///
/// # Errors
/// As [`image_dataset_from_directory`].
pub fn text_dataset_from_directory(
    directory: impl AsRef<Path>,
    options: impl Into<TextDirectory>,
) -> Result<DirectoryDataset> {
    let options = options.into();
    let read = move |path: &Path| {
        let mut bytes = std::fs::read(path).map_err(about(path))?;
        bytes.truncate(options.max_length.unwrap_or(usize::MAX));
        tf::constant(tf::ByteString::from(bytes))
    };
    options.listing().dataset(directory.as_ref(), &["txt"], Box::new(read))
}

type Reader = dyn Fn(&Path) -> Result<Tensor> + Send + Sync;

fn is_visible(name: &std::ffi::OsStr) -> bool {
    !name.as_encoded_bytes().starts_with(b".")
}

/// The files under a folder, at any depth, in Keras's order.
fn files_under(top: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut folders = gfile::walk(top)?;
    folders.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    let files = folders.iter().flat_map(|(folder, _, names)| names.iter().map(|name| folder.join(name)));
    let is_wanted = |file: &PathBuf| {
        extensions.iter().any(|wanted| file.extension().is_some_and(|own| own.eq_ignore_ascii_case(wanted)))
    };
    Ok(files.filter(is_wanted).collect())
}

/// Whether it is the `._name` in which macOS keeps a file's attributes, which has that file's extension but not its kind.
fn is_resource_fork(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"))
}

impl Listing {
    fn classes(&self, directory: &Path) -> Result<Vec<String>> {
        if self.label_mode == LabelMode::None {
            ensure!(self.class_names.is_none(), "without labels there are no class_names");
            return Ok(Vec::new());
        }
        let folders =
            gfile::listdir(directory)?.into_iter().filter(|name| is_visible(name) && directory.join(name).is_dir());
        let found: Vec<_> = folders.map(|name| name.to_string_lossy().into_owned()).collect();
        if let Some(name) = self.class_names.iter().flatten().find(|name| !found.contains(name)) {
            bail!("there is no folder for the class {name:?}; the folders are {}", found.join(", "));
        }
        let classes = self.class_names.clone().unwrap_or(found);
        let fits = self.label_mode != LabelMode::Binary || classes.len() == 2;
        ensure!(fits, "binary labels need two classes, but there are {}", classes.len());
        Ok(classes)
    }

    /// The positions of the files that are in the chosen subset.
    fn chosen(&self, count: usize) -> Result<Vec<usize>> {
        let seed = self.seed.filter(|_| self.shuffle);
        let mut order = seed
            .map(numpy_permutations)
            .transpose()?
            .map_or_else(|| (0..count).collect(), |mut permutation| permutation(count));
        ensure!(self.validation_split.is_some() == self.subset.is_some(), "validation_split and subset go together");
        let Some(share) = self.validation_split else { return Ok(order) };
        ensure!(0.0 < share && share < 1.0, "validation_split must be between 0 and 1, not {share}");
        ensure!(!self.shuffle || seed.is_some(), "a shuffled split needs a seed, or its two sides would overlap");
        let held_back = order.split_off(count - (share * count as f64) as usize);
        Ok(if self.subset == Some(Subset::Validation) { held_back } else { order })
    }

    fn dataset(self, directory: &Path, extensions: &[&str], read: Box<Reader>) -> Result<DirectoryDataset> {
        self.label_mode.check().and(self.subset.check())?;
        let (class_names, mut all) = (self.classes(directory)?, Vec::new());
        let folders = match self.label_mode {
            LabelMode::None => vec![directory.to_owned()],
            _ => class_names.iter().map(|name| directory.join(name)).collect(),
        };
        for (label, folder) in folders.iter().enumerate() {
            all.extend(files_under(folder, extensions)?.into_iter().map(|file| (file, label)));
        }
        // Keras counts every file when it splits them, so none is left out before that.
        let chosen = self.chosen(all.len())?.into_iter().map(|row| all[row].clone());
        let (file_paths, labels): (Vec<_>, Vec<_>) = chosen.filter(|(file, _)| !is_resource_fork(file)).unzip();
        if file_paths.is_empty() {
            return Err(error!(
                NotFound,
                "the folders of {} give no {} file",
                directory.display(),
                extensions.join(", ")
            ));
        }

        let mut rows = Dataset::range(file_paths.len())?;
        if self.shuffle {
            rows = rows.shuffle(file_paths.len(), self.seed.map_or_else(Shuffle::new, Shuffle::from));
        }
        let (files, numbers, classes) = (file_paths.clone(), labels.clone(), class_names.len());
        let example = move |row: Tensor| {
            // A row has no value while the pipeline's spec is traced, so that is taken from the first element.
            let row = row.item::<i64>()? as usize;
            let (content, label) = (read(&files[row])?, numbers[row]);
            match self.label_mode {
                LabelMode::None => content.into_tensors(),
                LabelMode::Categorical => (content, tf::one_hot(label, classes, ())).into_tensors(),
                LabelMode::Binary => (content, tf::constant([label as f32])).into_tensors(),
                _ => (content, tf::constant(label as i32)).into_tensors(),
            }
        };
        let dataset = rows.map(example, AUTOTUNE).batch(self.batch_size, ()).prefetch(AUTOTUNE);
        Ok(DirectoryDataset { dataset, class_names, file_paths, labels })
    }
}
