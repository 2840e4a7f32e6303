//! Which of a kernel's variants is fastest on this adapter. Each choice is timed once, and kept in a file.

use std::any::Any;
use std::fmt::Debug;
use std::hash::Hash;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::shader::Key;
use crate::{Adapter, Gpu, Result, Stream};

pub(crate) struct Tuning {
    /// A software adapter's times say nothing that is worth the wait.
    is_software: bool,
    is_repeatable: AtomicBool,
    /// Each line is a problem, a tab, and the name of the variant that won.
    file: Option<PathBuf>,
    on_file: FxHashMap<String, String>,
    /// The variant for each problem that this process has met.
    chosen: Mutex<FxHashMap<Vec<u8>, Box<dyn Any + Send>>>,
}

impl Tuning {
    pub(crate) fn new(adapter: &Adapter, folder: Option<PathBuf>) -> Self {
        let info = &adapter.info;
        let owner = format!("{} {} {} {}", env!("CARGO_PKG_VERSION"), info.name, info.backend, info.driver_info);
        let file = folder
            .map(|folder| folder.join(owner.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-") + ".tsv"));
        // The file only saves time, so one that is missing or damaged is as good as an empty one.
        let text = file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
        let lines = text.lines().filter_map(|line| line.split_once('\t'));
        let on_file = lines.map(|(problem, winner)| (problem.to_owned(), winner.to_owned())).collect();
        Self {
            is_software: adapter.is_software(),
            is_repeatable: false.into(),
            file,
            on_file,
            chosen: Mutex::default(),
        }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        !self.is_software && !self.is_repeatable.load(Ordering::Relaxed)
    }

    fn append(&self, line: &str) -> std::io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::OpenOptions::new().create(true).append(true).open(file)?.write_all(line.as_bytes())
    }
}

impl Gpu {
    /// Whether the sizes alone choose among variants, and so the order of every sum. At first timing does.
    pub fn set_repeatable(&self, is_repeatable: bool) {
        self.tuning.is_repeatable.store(is_repeatable, Ordering::Relaxed);
    }
}

impl Stream {
    /// The fastest variant for a problem. `launch` runs one on arrays of its own.
    pub(crate) fn fastest<V: Copy + Debug + Send + 'static>(
        &self,
        problem: impl Hash + Debug,
        candidates: impl FnOnce() -> Vec<V>,
        launch: impl Fn(&mut Stream, V) -> Result<()>,
    ) -> Result<V> {
        let (tuning, mut key) = (&self.gpu().tuning, Key::default());
        problem.hash(&mut key);
        if let Some(&chosen) = tuning.chosen.lock().get(&key.0).and_then(|chosen| chosen.downcast_ref()) {
            return Ok(chosen);
        }
        let (problem, variants) = (format!("{problem:?}"), candidates());
        let on_file = tuning.on_file.get(&problem);
        let winner = match on_file.and_then(|name| variants.iter().find(|variant| format!("{variant:?}") == *name)) {
            Some(&winner) => winner,
            None => {
                let winner = self.race(&variants, launch)?;
                // The file only saves time, so a folder that cannot be written is no reason to stop.
                tuning.append(&format!("{problem}\t{winner:?}\n")).ok();
                winner
            }
        };
        tuning.chosen.lock().insert(key.0, Box::new(winner));
        Ok(winner)
    }

    fn race<V: Copy>(&self, variants: &[V], launch: impl Fn(&mut Stream, V) -> Result<()>) -> Result<V> {
        const REPEATS: usize = 3;
        let mut trials = Stream::new(self.gpu())?;
        variants.iter().try_for_each(|&variant| launch(&mut trials, variant))?;
        trials.compile_and_forget();

        // The first round also wakes the GPU's clock.
        let mut times = vec![Duration::MAX; variants.len()];
        for index in (0..variants.len()).chain(0..variants.len()) {
            (0..REPEATS).try_for_each(|_| launch(&mut trials, variants[index]))?;
            times[index] = times[index].min(trials.submit_timed()?);
        }
        Ok(variants[(0..times.len()).min_by_key(|&index| times[index]).unwrap_or(0)])
    }
}
