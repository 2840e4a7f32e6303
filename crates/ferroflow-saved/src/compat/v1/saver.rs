//! [`Saver`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferroflow_core::{Result, Session, TensorSpec, Variable, ensure, init_scope, options};
use ferroflow_ops::internal::write_tensors;
use parking_lot::Mutex;

use super::get_default_graph;
use crate::compat::v1::meta_graph::write_meta_graph;
use crate::train;
use crate::train::record;

options! {
    /// The keyword arguments of [`Saver::save`].
    SaveOptions {
        /// A number to put after the path, with a dash.
        global_step: i64 as some = None,
        /// Whether the graph is written too, as it is by default, to a `.meta` file.
        write_meta_graph: bool = true,
    }
    from i64 => global_step
}

/// Saves and restores variables by their names, as TensorFlow 1 does. It never deletes a checkpoint.
#[derive(Clone, Debug)]
pub struct Saver {
    variables: Vec<(String, Variable)>,
    /// The prefixes that it and its clones have written, oldest first.
    written: Arc<Mutex<Vec<PathBuf>>>,
}

impl Saver {
    /// A saver of all the variables that the default graph has now.
    ///
    /// # Errors
    /// If there is no default graph.
    pub fn new() -> Result<Self> {
        Ok(Self::from_var_list(get_default_graph()?.variables()))
    }

    /// A saver of some variables, under these names.
    pub fn from_var_list(var_list: impl IntoIterator<Item = (impl Into<String>, Variable)>) -> Self {
        let variables = var_list.into_iter().map(|(name, variable)| (name.into(), variable)).collect();
        Self { variables, written: Arc::default() }
    }

    /// Writes a checkpoint, records it as its folder's latest, and returns its prefix.
    ///
    /// # Errors
    /// If a variable has no value, or a file cannot be written.
    pub fn save(
        &self,
        sess: &Session,
        save_path: impl AsRef<Path>,
        options: impl Into<SaveOptions>,
    ) -> Result<PathBuf> {
        let options = options.into();
        let mut prefix = save_path.as_ref().as_os_str().to_owned();
        options.global_step.iter().for_each(|step| prefix.push(format!("-{step}")));
        let values = init_scope(|| {
            self.variables
                .iter()
                .map(|(key, variable)| Ok((key.clone(), variable.read_value()?)))
                .collect::<Result<Vec<_>>>()
        })?;
        write_tensors(prefix.as_ref(), &values)?;
        let path = PathBuf::from(&prefix);
        if options.write_meta_graph {
            prefix.push(".meta");
            write_meta_graph(sess.graph(), prefix.as_ref())?;
        }
        let mut written = self.written.lock();
        written.retain(|earlier| *earlier != path);
        written.push(path.clone());
        let in_folder: Vec<_> = written.iter().filter(|prefix| prefix.parent() == path.parent()).cloned().collect();
        record(&in_folder).map(|()| path)
    }

    /// Assigns each variable its saved value.
    ///
    /// # Errors
    /// If the checkpoint lacks one, or it does not fit. No variable has changed then.
    pub fn restore(&self, _sess: &Session, save_path: impl AsRef<Path>) -> Result<()> {
        let reader = train::load_checkpoint(save_path)?;
        let read = |(key, variable): &(String, Variable)| {
            let value = reader.get_tensor(key)?;
            let spec = TensorSpec::new(variable.shape(), variable.dtype());
            ensure!(spec.is_compatible_with(&value), "{key} is {}, but its variable is {spec}", value.spec());
            Ok(value)
        };
        let values = self.variables.iter().map(read).collect::<Result<Vec<_>>>()?;
        self.variables.iter().zip(values).for_each(|((_, variable), value)| variable.initialize(value));
        Ok(())
    }
}
