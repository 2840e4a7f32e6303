//! Inputs with their targets, for training: named arrays, a table, or a folder of pictures for each class.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ferroflow::keras::utils::ImageDirectory;
use ferroflow::{self as tf, DType, Tensor, TensorSpec, Tensors, keras};

use super::table::Table;
use super::{Content, Item, Reading, conform, pictures, read_file};
use crate::models::{Port, keras::named_inputs};

#[derive(clap::Args)]
pub struct Data {
    /// A .npz or JSON of x and y (or x0, x1, y0, ...), a CSV file, or a folder with a folder of pictures for each class
    #[arg(long, value_name = "PATH")]
    data: PathBuf,

    /// The CSV columns to predict, by name or by number from 1 [default: the last]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    target: Vec<String>,

    #[command(flatten)]
    reading: Reading,
}

pub struct Examples {
    pub x: Tensors,
    pub y: Tensors,
    /// The names of the classes in the order of their numbers, if the data had names.
    pub classes: Vec<String>,
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.data.display().fmt(f)
    }
}

impl Data {
    pub fn read(&self, model: &keras::Model) -> Result<Examples> {
        let inputs = named_inputs(model)?;
        if self.data.is_dir() {
            return self.of_folders(model, &inputs).with_context(|| self.to_string());
        }
        match &read_file(&self.data, &self.reading)?[..] {
            [Item { content: Content::Table(table), .. }] => {
                self.of_table(table, model, &inputs).with_context(|| self.to_string())
            }
            items => self.of_arrays(items, &inputs),
        }
    }

    fn of_arrays(&self, items: &[Item], inputs: &[Port]) -> Result<Examples> {
        ensure!(self.target.is_empty(), "--target is for CSV files, and {self} is not one");
        let find = |name: &str| items.iter().find(|item| item.name.as_deref() == Some(name));
        let side = |prefix: &str| match find(prefix) {
            Some(lone) => vec![lone],
            None => (0..).map_while(|position| find(&format!("{prefix}{position}"))).collect(),
        };
        let (xs, ys) = (side("x"), side("y"));
        if xs.len() != inputs.len() || ys.is_empty() {
            let wanted = if inputs.len() == 1 { "x".to_owned() } else { format!("x0 to x{}", inputs.len() - 1) };
            let names: Vec<_> = items.iter().filter_map(|item| item.name.as_deref()).collect();
            bail!("{self} must hold the arrays {wanted} and y (or y0, y1, ...), but has {names:?}");
        }
        let target = |item: &Item| match &item.content {
            Content::Array(array) => Ok(array.clone()),
            _ => item.tensor(&Port { name: "y".into(), spec: any_numbers() }, &self.reading),
        };
        let x =
            xs.into_iter().zip(inputs).map(|(item, port)| item.tensor(port, &self.reading)).collect::<Result<_>>()?;
        Ok(Examples { x, y: ys.into_iter().map(target).collect::<Result<_>>()?, classes: Vec::new() })
    }

    fn of_table(&self, table: &Table, model: &keras::Model, inputs: &[Port]) -> Result<Examples> {
        let mut targets = self.target.iter().map(|column| table.find(column)).collect::<Result<Vec<_>>>()?;
        targets.extend(targets.is_empty().then(|| table.width() - 1));
        let x = match (table.columns_for(inputs), inputs) {
            (Some(columns), _) => columns?.into(),
            (None, [input]) => {
                let others = table.picked(&self.reading.columns, &targets)?;
                let features = conform::to_spec(table.columns(&others, &input.spec)?, &input.spec);
                features.with_context(|| format!("the columns beside the target do not fit the input {input}"))?.into()
            }
            (None, several) => {
                let names: Vec<_> = several.iter().map(|port| port.name.as_str()).collect();
                bail!("the model has several inputs, so the header must name them: {}", names.join(", "));
            }
        };
        let column = |column: &usize| table.columns(&[*column], &any_numbers());
        let (y, classes) = match targets[..] {
            [labels] if table.cells(labels).all(|cell| conform::number(cell).is_none() && !cell.is_empty()) => {
                let classes = Vec::from_iter(BTreeSet::from_iter(table.cells(labels)));
                let numbers = table.cells(labels).map(|cell| classes.partition_point(|class| *class < cell)).collect();
                (encoded(numbers, classes.len(), model)?.into(), classes.into_iter().map(str::to_owned).collect())
            }
            _ if model.outputs()?.len() > 1 => (targets.iter().map(column).collect::<Result<_>>()?, Vec::new()),
            _ => (table.columns(&targets, &any_numbers())?.into(), Vec::new()),
        };
        Ok(Examples { x, y, classes })
    }

    fn of_folders(&self, model: &keras::Model, inputs: &[Port]) -> Result<Examples> {
        let [input] = inputs else { bail!("pictures feed one input, and the model has {}", inputs.len()) };
        let found = keras::utils::image_dataset_from_directory(&self.data, ImageDirectory::new().shuffle(false))?;
        let classes = found.class_names().to_vec();
        let (mut files, mut sizes) = (Vec::new(), vec![0; classes.len()]);
        for (file, &class) in found.file_paths().iter().zip(found.labels()) {
            files.push((sizes[class], class, file.clone()));
            sizes[class] += 1;
        }
        // With the classes in turn, a share held back from the end has pictures of them all.
        files.sort_by(|a, b| (a.0 * sizes[b.1]).cmp(&(b.0 * sizes[a.1])));
        let (numbers, files): (Vec<_>, Vec<_>) = files.into_iter().map(|(_, class, file)| (class, file)).unzip();
        // The model casts each batch, so pixels can stay bytes.
        let x = pictures::batch(&files, &input.spec, self.reading.pixels)?.into();
        Ok(Examples { x, y: encoded(numbers, classes.len(), model)?.into(), classes })
    }
}

fn any_numbers() -> TensorSpec {
    TensorSpec::new(tf::TensorShape::unknown(), DType::Float64)
}

/// Class numbers as the model's loss takes them: as they are, or one-hot.
fn encoded(numbers: Vec<usize>, classes: usize, model: &keras::Model) -> Result<Tensor> {
    let outputs = model.outputs()?;
    let width = outputs.single()?.shape().get(-1).ok_or_else(|| anyhow!("the model's output has no classes"))?;
    ensure!(classes <= width.max(2), "there are {classes} classes, but the model's output has size {width}");
    let is_sparse = model.compiled_losses()?.iter().any(|loss| loss.class_name().starts_with("Sparse"));
    Ok(if is_sparse || width == 1 { tf::constant(numbers)? } else { tf::one_hot(numbers, width, ())? })
}
