//! The command, as users run it.

mod files;
mod json;
mod lite;
mod notes;
mod pictures;
mod running;
mod tables;
mod training;

use std::path::PathBuf;
use std::process::Command;

use ferroflow::keras::{self, Input, layers::*};
use ferroflow::{self as tf, np};
use serde_json::{Value, json};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A folder to run the command in, with `sum.keras`, which computes `a + 10 b + 100 c`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Result<Self> {
        let folder = Self(tempfile::tempdir()?);
        let model = keras::sequential![Input::new([3]).name("row"), Dense::new(1).use_bias(false)]?;
        model.set_weights([[[1f32], [10.], [100.]]])?;
        model.save(folder.path("sum.keras"))?;
        Ok(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result {
        Ok(std::fs::write(self.path(name), content)?)
    }

    fn json(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&std::fs::read(self.path(name))?)?)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ferroflow"));
        command.args(line.split(' ')).current_dir(&self.0);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> Result<String> {
        let output = self.command(line).output()?;
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    #[track_caller]
    fn refuses(&self, line: &str, words: &[&str]) -> Result {
        let output = self.command(line).output()?;
        let message = String::from_utf8(output.stderr)?;
        assert!(output.status.code() == Some(1) && words.iter().all(|word| message.contains(word)), "{message}");
        Ok(())
    }

    /// Saves `classes.keras`, which tells two classes apart by two features.
    fn classifier(&self) -> Result {
        keras::utils::set_random_seed(1);
        let mut model = keras::sequential![Input::new([2]), Dense::new(2).activation("softmax")]?;
        model.compile(keras::optimizers::SGD::new().learning_rate(0.5), "categorical_crossentropy", ["accuracy"])?;
        model.save(self.path("classes.keras"))?;
        self.write("pets.csv", "kind,ears,tail\ndog,1,0\ncat,0,1\ndog,2,0\ncat,0,2\n")
    }

    /// Trains `model` with these arguments and saves it as `noted.keras`, with its notes but the weights that it had.
    #[track_caller]
    fn note(&self, model: &str, arguments: &str) -> Result {
        self.run(&format!("fit {model} {arguments} --loss mse --save noted.keras"))?;
        let noted = self.model("noted.keras")?;
        noted.set_weights(self.model(model)?.get_weights()?)?;
        Ok(noted.save(self.path("noted.keras"))?)
    }

    /// What the first output holds after a `run` with these arguments.
    #[track_caller]
    fn outputs(&self, arguments: &str) -> Result<Value> {
        self.run(&format!("run {arguments} -o outputs.json"))?;
        Ok(self.json("outputs.json")?["output_0"].take())
    }

    /// What a command that succeeds says on standard error.
    #[track_caller]
    fn remarks(&self, line: &str) -> Result<String> {
        let output = self.command(line).output()?;
        let remarks = String::from_utf8(output.stderr)?;
        assert!(output.status.success(), "{line}: {remarks}");
        Ok(remarks)
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        Ok(std::fs::read(self.path(name))?)
    }

    fn model(&self, name: &str) -> Result<keras::Model> {
        Ok(keras::models::load_model(self.path(name), ())?)
    }

    /// Saves `echo`, a SavedModel that returns the texts that it gets, and under the signature `length` their lengths.
    fn echo(&self) -> Result {
        let texts = || [tf::TensorSpec::new([-1], tf::DType::String)];
        let same = tf::function(|texts: tf::Tensor| tf::identity(texts)).get_concrete_function(texts())?;
        let length = tf::function(|texts: tf::Tensor| tf::strings::length(texts, ())).get_concrete_function(texts())?;
        let no_variables = Vec::<tf::Variable>::new();
        Ok(tf::saved_model::save(&no_variables, self.path("echo"), [("serving_default", same), ("length", length)])?)
    }
}
