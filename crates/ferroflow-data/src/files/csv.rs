//! Comma-separated values, after RFC 4180.

use std::str::FromStr;

use ferroflow_core::ByteString;
use ferroflow_formats::csv::{Dialect, Record};

use super::{Filenames, Lines, read_each};
use crate::prelude::*;

/// A column's dtype, and what stands for an empty cell in it. A [`DType`] converts into a column without a default.
#[derive(Clone, Debug)]
pub struct Column(Result<(DType, Option<Tensor>)>);

impl Column {
    /// A column in which an empty cell is an error.
    pub fn required(dtype: DType) -> Self {
        Self(Ok((dtype, None)))
    }

    /// A column of the dtype of this scalar, which stands for an empty cell.
    pub fn with_default(value: impl IntoTensor) -> Self {
        Self(value.into_tensor().map(|value| (value.dtype(), Some(value))))
    }
}

impl From<DType> for Column {
    fn from(dtype: DType) -> Self {
        Self::required(dtype)
    }
}

options! {
    /// The keyword arguments of [`CsvDataset::new`].
    Csv {
        /// Passes over the first record of each file.
        header: bool = false,
        /// The ASCII character that parts cells; a comma by default.
        field_delim: char = ',',
        /// Whether double quotes enclose a cell, as they do by default, or are text like any other.
        use_quote_delim: bool = true,
        /// What counts as an empty cell besides, such as `NA`.
        na_value: String as into = String::new(),
        /// The positions of the columns to read, one for each of `record_defaults`; all by default.
        select_cols: Vec<usize> as some_into = None,
        /// `GZIP`, `ZLIB`, or empty for none.
        compression_type: String as into = String::new(),
    }
}

/// Reads CSV files.
#[derive(Debug)]
#[non_exhaustive]
pub struct CsvDataset;

impl CsvDataset {
    /// A dataset with each record as a list of scalars, one for each column: float32, float64, int32, int64 or string.
    ///
    /// Quoted cells may hold delimiters, line breaks and doubled quotes. Spaces around quotes or a number are dropped, but
    /// as in TensorFlow those around bare text are kept. Blank lines are passed over, except in a file of one column, where
    /// they are empty cells. So are empty cells after the last column, and rows of empty cells unless each has a default.
    /// A record that does not fit is an error, when it is reached, that names the file and the line.
    ///
    /// ```
    /// # use {ferroflow_core::{self as tf, DType, NDArray}, ferroflow_data::{Column, Csv, CsvDataset}};
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("prices.csv");
    /// std::fs::write(&path, "item,price\n\"nuts, salted\",2.5\ntea,\n")?;
    /// let columns = [Column::required(DType::String), Column::with_default(0f32)];
    /// let rows = CsvDataset::new(&path, columns, Csv::new().header(true))?;
    /// let (items, prices): (NDArray, NDArray) = rows.batch(8, ()).iter_as().next().unwrap()?;
    /// assert!(items == ["nuts, salted", "tea"] && prices == [2.5, 0.]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If a column has another dtype, or an option is wrong.
    #[allow(clippy::new_ret_no_self)]
    pub fn new(
        filenames: impl Filenames,
        record_defaults: impl IntoIterator<Item = impl Into<Column>>,
        options: impl Into<Csv>,
    ) -> Result<Dataset> {
        let columns = record_defaults.into_iter().map(|column| column.into().0).collect::<Result<_>>()?;
        Format { columns, options: options.into() }.dataset(filenames.into_names()?)
    }
}

struct Format {
    columns: Vec<(DType, Option<Tensor>)>,
    options: Csv,
}

impl Format {
    fn dataset(self, names: Dataset) -> Result<Dataset> {
        let Csv { field_delim, select_cols, compression_type, .. } = self.options.clone();
        ensure!(
            field_delim.is_ascii() && !"\"\r\n".contains(field_delim),
            "CsvDataset: {field_delim:?} cannot part cells"
        );
        let (count, selected) = (self.columns.len(), select_cols.map_or(self.columns.len(), |selected| selected.len()));
        ensure!(
            count > 0 && selected == count,
            "CsvDataset: {count} record_defaults cannot describe {selected} columns"
        );
        let example = |(dtype, default): &(DType, Option<Tensor>)| {
            ensure!(
                default.as_ref().is_none_or(|value| value.rank() == Some(0)),
                "CsvDataset: a default must be a scalar"
            );
            parse(b"0", *dtype)
        };
        let (spec, format) =
            (ElementSpec::of(&self.columns.iter().map(example).collect::<Result<_>>()?), Arc::new(self));
        read_each(names, &compression_type, spec, move |path, compression| {
            let (mut lines, format) = (Lines::open(path, compression)?, format.clone());
            if format.options.header {
                format.next_record(&mut lines, |_| Ok(()))?;
            }
            stream(move || format.next_record(&mut lines, |cells| format.element(cells)))
        })
    }

    fn next_record<T>(&self, lines: &mut Lines, convert: impl Fn(&[Vec<u8>]) -> Result<T>) -> Result<Option<T>> {
        let may_be_blank = self.columns.len() == 1 && self.options.select_cols.is_none();
        let has_all_defaults = self.columns.iter().all(|(_, default)| default.is_some());
        while let Some(line) = lines.next_line()? {
            if may_be_blank || line.iter().any(|&byte| byte != b' ') {
                let (number, cells) = (lines.number, self.cells(line, lines)?);
                if may_be_blank || has_all_defaults || cells.iter().any(|cell| !cell.is_empty()) {
                    return convert(&cells).map(Some).map_err(|error| lines.at(number, error));
                }
            }
        }
        Ok(None)
    }

    /// The cells of the record that starts with `line`, which takes further lines while a quote is open.
    fn cells(&self, mut line: Vec<u8>, lines: &mut Lines) -> Result<Vec<Vec<u8>>> {
        let Csv { field_delim, use_quote_delim, .. } = self.options;
        let mut record =
            Record::new(Dialect { delimiter: field_delim as u8, has_quotes: use_quote_delim, is_strict: false });
        let first_number = lines.number;
        loop {
            record.push(&line).map_err(|cause| lines.at(lines.number, cause.into()))?;
            if !record.is_inside_quotes() {
                return Ok(record.into_cells());
            }
            record.push(lines.ending)?;
            let never_closed = || error!(InvalidArgument, "a quote is never closed");
            line = lines.next_line()?.ok_or_else(|| lines.at(first_number, never_closed()))?;
        }
    }

    fn element(&self, cells: &[Vec<u8>]) -> Result<Tensors> {
        let (selected, count) = (self.options.select_cols.as_ref(), self.columns.len());
        let fits = cells.get(count..).is_some_and(|beyond| beyond.iter().all(Vec::is_empty));
        let advice = || match cells {
            [row] => ferroflow_formats::text::delimiter_advice(&String::from_utf8_lossy(row), "field_delim"),
            _ => String::new(),
        };
        ensure!(selected.is_some() || fits, "{} cells, where {count} are expected{}", cells.len(), advice());
        let value = |(index, (dtype, default)): (usize, &(DType, Option<Tensor>))| {
            let column = selected.map_or(index, |selected| selected[index]);
            let Some(cell) = cells.get(column) else {
                bail!("there is no column {column} among {} cells", cells.len())
            };
            let cell = if *dtype == DType::String { cell } else { cell.trim_ascii() };
            if cell.is_empty() || cell == self.options.na_value.as_bytes() {
                return default
                    .clone()
                    .ok_or_else(|| error!(InvalidArgument, "column {column} is empty, and has no default"));
            }
            parse(cell, *dtype).map_err(|error| error!(InvalidArgument, "in column {column}, {}", error.message()))
        };
        self.columns.iter().enumerate().map(value).collect()
    }
}

fn parse(cell: &[u8], dtype: DType) -> Result<Tensor> {
    fn number<T: FromStr + tf::Element>(cell: &[u8]) -> Result<Tensor> {
        let text = String::from_utf8_lossy(cell);
        let number = text.parse::<T>().map_err(|_| error!(InvalidArgument, "`{text:.40}` is not {}", T::DTYPE))?;
        Tensor::from_vec(vec![number], ())
    }

    match dtype {
        DType::String => ByteString::from(cell).into_tensor(),
        DType::Float32 => number::<f32>(cell),
        DType::Float64 => number::<f64>(cell),
        DType::Int32 => number::<i32>(cell),
        DType::Int64 => number::<i64>(cell),
        _ => bail!("CsvDataset: a column is float32, float64, int32, int64 or string, not {dtype}"),
    }
}
