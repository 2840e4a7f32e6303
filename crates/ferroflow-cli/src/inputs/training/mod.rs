//! Inputs with their targets, for training: named arrays, a table, or a folder of pictures for each class.

mod classes;
mod folders;

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use classes::Classes;
use ferroflow::{self as tf, DType, Tensor, TensorSpec, Tensors, keras};
use ferroflow_model::{Port, named_inputs};

use super::cells::{NonFinite, is_missing, number};
use super::files::{Content, Item, Items, table_of_records};
use super::pictures::Loader;
use super::table::{Table, sample_of};
use super::{Reading, names};
use crate::schema::Schema;

#[derive(clap::Args)]
pub struct Data {
    /// A .npz or JSON of x, y (or x0, x1, y0, ...) and perhaps sample_weight, a CSV file, JSON records, or a folder with a folder of pictures for each class
    #[arg(long = "data", value_name = "PATH")]
    pub path: PathBuf,

    /// The columns to predict, by name or by number from 1 [default: as in earlier training, or the last]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    target: Vec<String>,

    /// The names of the classes, in the order of their numbers [default: as in earlier training, or sorted]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    classes: Vec<String>,

    #[command(flatten)]
    reading: Reading,
}

pub enum Examples {
    Arrays { x: Tensors, y: Tensors, sample_weight: Tensors },
    Pictures(folders::Pictures),
}

/// How the examples are dealt out.
#[derive(Clone, Copy)]
pub struct Batching {
    pub size: usize,
    pub shuffles: bool,
    pub validation_split: f64,
}

impl Examples {
    pub fn fit(&self, model: &keras::Model, batching: Batching, options: keras::Fit) -> Result<keras::History> {
        match self {
            Self::Pictures(pictures) => pictures.fit(model, batching, options),
            Self::Arrays { x, y, sample_weight } => {
                let options = options.batch_size(batching.size).shuffle(batching.shuffles).sample_weight(sample_weight);
                Ok(crate::device::compute(|| model.fit(x, y, options.validation_split(batching.validation_split)))?)
            }
        }
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Data {
    /// Reads the data as `schema` says that earlier data was, and adds to it what this data shows.
    pub fn read(&self, model: &keras::Model, schema: &mut Schema) -> Result<Examples> {
        let inputs = named_inputs(model)?;
        if !self.classes.is_empty() {
            schema.classes.clone_from(&self.classes);
        }
        if self.path.is_dir() {
            self.refuse_table_options()?;
            return self.of_folders(model, &inputs, schema).with_context(|| self.to_string());
        }
        let items = Items::read(&self.path)?;
        let is_of_arrays = self.are_arrays(&items, &inputs, schema);
        let records = if is_of_arrays { None } else { items.records().with_context(|| self.to_string())? };
        let table = match (&items.list[..], &records) {
            ([Item { content: Content::Text(text), .. }], _) => self.reading.table(text, &inputs, schema, &self.target),
            (_, Some(records)) => table_of_records(records),
            _ => return self.of_arrays(&items, &inputs, schema),
        };
        table.and_then(|table| self.of_table(&table, model, &inputs, schema)).with_context(|| self.to_string())
    }

    /// Whether `x` and `y` are the inputs and the targets, though they might be the first two columns of a table.
    fn are_arrays(&self, items: &Items, inputs: &[Port], schema: &Schema) -> bool {
        let (xs, ys) = (side(items, "x"), side(items, "y"));
        let is_y = |name: &String| ys.iter().flat_map(|item| &item.name).any(|own| names::is_same(own, name));
        let has_no_others = xs.len() + ys.len() + side(items, "sample_weight").len() == items.list.len();
        let takes_one_value = |port: &Port| sample_of(&port.spec).num_elements() == Some(1);
        let is_unsaid = self.target.is_empty() && !self.reading.expects_table() && schema.targets.iter().all(is_y);
        is_unsaid && xs.len() == inputs.len() && !ys.is_empty() && (has_no_others || inputs.iter().all(takes_one_value))
    }

    fn refuse_table_options(&self) -> Result<()> {
        ensure!(self.target.is_empty(), "--target is for tables, and {self} is not one");
        ensure!(!self.reading.picks_columns(), "--columns is for tables, and {self} is not one");
        Ok(())
    }

    fn of_arrays(&self, items: &Items, inputs: &[Port], schema: &Schema) -> Result<Examples> {
        self.refuse_table_options()?;
        let (xs, ys) = (side(items, "x"), side(items, "y"));
        if xs.len() != inputs.len() || ys.is_empty() {
            let wanted = if inputs.len() == 1 { "x".to_owned() } else { format!("x0 to x{}", inputs.len() - 1) };
            bail!("{self} must hold the arrays {wanted} and y (or y0, y1, ...), but has {:?}", items.names());
        }
        let tensor = |item: &Item, port: &Port| {
            let tensor = item.feed(port, &self.reading, schema, NonFinite::Accepted)?.tensor(None, port)?;
            refuse_nan(&tensor, item).map(|()| tensor)
        };
        let numbers = |item: &Item| match &item.content {
            Content::Array(array) => refuse_nan(array, item).map(|()| array.clone()),
            _ => tensor(item, &Port::new(item.name.clone().unwrap_or_default(), any_numbers())),
        };
        let weights = side(items, "sample_weight");
        let is_used =
            |name: &&str| [&xs, &ys, &weights].into_iter().flatten().any(|item| item.name.as_deref() == Some(name));
        let unused = Vec::from_iter(items.names().into_iter().filter(|name| !is_used(name)));
        if !unused.is_empty() {
            log::info!("the training takes x, y and sample_weight, and passes over {}", names::listed(&unused));
        }
        let x = xs.into_iter().zip(inputs).map(|(item, port)| tensor(item, port)).collect::<Result<_>>()?;
        let y = ys.into_iter().map(numbers).collect::<Result<_>>()?;
        Ok(Examples::Arrays { x, y, sample_weight: weights.into_iter().map(numbers).collect::<Result<_>>()? })
    }

    /// The columns that the user named, or those that the model was trained to predict, or else the last that is free.
    fn targets(&self, table: &Table, inputs: &[Port], schema: &Schema) -> Result<Vec<usize>> {
        if !self.target.is_empty() {
            return self.target.iter().map(|column| table.find(column)).collect();
        }
        let mut targets = earlier_targets(table, schema)
            .context("--target must say what to predict, as the model's earlier target is not there")?;
        if targets.is_empty() {
            let mut free = table.columns_beside(&self.reading.reserved(table, inputs)?);
            targets.push(free.pop().context("no column is left to predict")?);
        }
        if let Some(header) = table.header().filter(|_| schema.targets.is_empty()) {
            for &column in &targets {
                log::info!("the target is the column {:?}; --target picks another", header[column]);
            }
        }
        Ok(targets)
    }

    fn of_table(&self, table: &Table, model: &keras::Model, inputs: &[Port], schema: &mut Schema) -> Result<Examples> {
        let targets = self.targets(table, inputs, schema)?;
        let is_new_target = earlier_targets(table, schema).ok().is_none_or(|earlier| earlier != targets);
        let has_had_target = !schema.target_numbers.is_empty();
        if is_new_target
            && has_had_target
            && self.classes.is_empty()
            && !has_classes(table, targets[0], &schema.classes)?
        {
            schema.classes.clear();
        }
        let features = self.reading.features(table, inputs, schema, &targets, NonFinite::Refused)?;
        let numbers = |columns: &[usize]| table.tensor(columns, &any_numbers(), NonFinite::Refused);
        let are_classes_numbers = schema.classes.iter().any(|class| number(class).is_some());
        let y = match targets[..] {
            [labels] if are_classes_numbers || !table.is_numeric(labels) => {
                self.labels(table, labels, model, schema)?.into()
            }
            _ if model.outputs()?.len() > 1 => targets.chunks(1).map(numbers).collect::<Result<_>>()?,
            _ => numbers(&targets)?.into(),
        };
        note_columns(table, &features.columns, &targets, schema);
        Ok(Examples::Arrays { x: features.tensors.into(), y, sample_weight: Tensors::new() })
    }

    fn labels(&self, table: &Table, column: usize, model: &keras::Model, schema: &mut Schema) -> Result<Tensor> {
        let mut found = BTreeSet::new();
        table.visit(&[column], |name, place| {
            ensure!(!name.is_empty(), "{place} is empty");
            let may_be_class =
                name == "-" || name.eq_ignore_ascii_case("none") || schema.classes.iter().any(|class| class == name);
            ensure!(
                may_be_class || !is_missing(name),
                "{place} is {name:?}; if that is a class, list them all in --classes"
            );
            let is_stray = table.is_numeric(column) && classes::position(&schema.classes, name).is_none();
            ensure!(
                !is_stray,
                "{place} is {name:?}, which is not among the classes {}; see --classes",
                names::listed(&schema.classes)
            );
            found.insert(name.to_owned());
            Ok(())
        })?;
        let classes = Classes::new(found, &self.classes, &schema.classes, model)
            .context("the targets are not plain numbers, so they are read as classes")?;
        let mut numbers = Vec::new();
        table.visit(&[column], |name, _| {
            numbers.push(classes.number(name));
            Ok(())
        })?;
        schema.classes.clone_from(&classes.names);
        Ok(classes.encode(numbers)?)
    }

    fn of_folders(&self, model: &keras::Model, inputs: &[Port], schema: &mut Schema) -> Result<Examples> {
        let [input] = inputs else { bail!("pictures feed one input, and the model has {}", inputs.len()) };
        let (files, labels): (Vec<_>, Vec<_>) = folders::list(&self.path)?.into_iter().unzip();
        let classes = Classes::new(labels.iter().cloned().collect(), &self.classes, &schema.classes, model)?;
        let targets = classes.encode(labels.iter().map(|name| classes.number(name)).collect())?;
        let pixels = self.reading.pixels(schema);
        (schema.classes, schema.pixels) = (classes.names, Some(pixels));
        // The model casts each batch, so pixels can stay bytes.
        let loader = Loader::new(&input.spec, pixels, &files[0])?;
        Ok(Examples::Pictures(folders::Pictures::new(files, targets, loader)?))
    }
}

/// The array named `prefix`, or else those that have it before 0, 1 and so on.
fn side<'a>(items: &'a Items, prefix: &str) -> Vec<&'a Item> {
    let find =
        |name: &str| items.list.iter().find(|item| item.name.as_ref().is_some_and(|own| names::is_same(own, name)));
    match find(prefix) {
        Some(lone) => vec![lone],
        None => (0..).map_while(|position| find(&format!("{prefix}{position}"))).collect(),
    }
}

fn note_columns(table: &Table, columns: &[usize], targets: &[usize], schema: &mut Schema) {
    let numbers = |columns: &[usize]| Vec::from_iter(columns.iter().map(|column| (column + 1).to_string()));
    schema.column_numbers = if columns == table.columns_beside(targets) { Vec::new() } else { numbers(columns) };
    schema.target_numbers = numbers(targets);
    schema.width = Some(table.width());
    let Some(header) = table.header() else { return };
    // Names that are absent or occur twice could not find their columns again.
    let is_usable = |&column: &usize| !header[column].is_empty() && table.named(&header[column]).is_ok();
    let names = |columns: &[usize]| match columns.iter().all(is_usable) {
        true => columns.iter().map(|&column| header[column].clone()).collect(),
        false => Vec::new(),
    };
    (schema.columns, schema.targets) = (names(columns), names(targets));
}

/// The columns that the model was trained to predict: by name if both it and the table have names, or else by number.
fn earlier_targets(table: &Table, schema: &Schema) -> Result<Vec<usize>> {
    if table.header().is_some() && !schema.targets.is_empty() {
        let named = |name: &String| table.named(name)?.with_context(|| format!("there is no column {name:?}"));
        return schema.targets.iter().map(named).collect();
    }
    let numbered = |number: &String| table.numbered(number).with_context(|| format!("there is no column {number}"));
    schema.target_numbers.iter().map(numbered).collect()
}

/// Whether the column is one of the `known` classes. One word shows that, but a number may match by chance.
fn has_classes(table: &Table, column: usize, known: &[String]) -> Result<bool> {
    let (mut has_known, mut has_others) = (false, false);
    table.visit(&[column], |name, _| {
        let is_known = classes::position(known, name).is_some();
        has_known |= is_known;
        has_others |= !is_known;
        Ok(())
    })?;
    Ok(has_known && !(has_others && table.is_numeric(column)))
}

/// An infinity may be meant, as in a mask that is added to scores. A NaN would spoil every weight.
fn refuse_nan(array: &Tensor, item: &Item) -> Result<()> {
    if !array.dtype().is_floating() {
        return Ok(());
    }
    let is_nan = tf::math::is_nan(array)?;
    if tf::reduce_any(&is_nan, ())?.item::<bool>()? {
        let first = tf::argmax(tf::reshape(tf::cast(is_nan, DType::UInt8), [-1]), 0)?.item::<i64>()? as usize;
        let dims = array.shape().dims()?;
        let index = |axis: usize| format!("[{}]", first / dims[axis + 1..].iter().product::<usize>() % dims[axis]);
        let position: String = (0..dims.len()).map(index).collect();
        bail!("{}: {}{position} is NaN", item.file.display(), item.name.as_deref().unwrap_or_default());
    }
    Ok(())
}

fn any_numbers() -> TensorSpec {
    TensorSpec::new(tf::TensorShape::unknown(), DType::Float64)
}
