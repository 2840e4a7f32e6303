//! The softmax of each row, and its cross-entropy.

use crate::kernels::MATH;
use crate::kernels::team::Team;
use crate::shader::{Shader, lanes_for};
use crate::{Array, Result, Stream};

/// The targets of the rows.
#[derive(Clone, Copy)]
pub enum Labels<'a> {
    /// One class for each row.
    Sparse(&'a Array),
    /// A weight for each logit.
    Dense(&'a Array),
}

impl Stream {
    /// The softmax of rows of `classes` logits, or its logarithm.
    pub fn softmax(&mut self, logits: &Array, classes: usize, is_log: bool) -> Result<Array> {
        self.normalize_rows(logits, classes, is_log, None)
    }

    /// Each row's loss, and its softmax less its target.
    pub fn cross_entropy(&mut self, logits: &Array, classes: usize, labels: Labels) -> Result<[Array; 2]> {
        let losses = self.allocate(logits.len() / classes)?;
        let gradient = self.normalize_rows(logits, classes, false, Some((labels, &losses)))?;
        Ok([losses, gradient])
    }

    fn normalize_rows(
        &mut self,
        logits: &Array,
        classes: usize,
        is_log: bool,
        loss: Option<(Labels, &Array)>,
    ) -> Result<Array> {
        let (output, rows, lanes) = (self.allocate(logits.len())?, logits.len() / classes, lanes_for(classes));
        let team = Team::along_row(classes / lanes);
        let (sparse, dense) = match loss {
            Some((Labels::Sparse(classes), _)) => (Some(classes), None),
            Some((Labels::Dense(weights), _)) => (None, Some(weights)),
            None => (None, None),
        };
        let shader = Shader::new("softmax")
            .text(MATH)
            .text(include_str!("softmax.wgsl"))
            .lanes(lanes)
            .team(team, &self.gpu().abilities)
            .flag("IS_LOG", is_log)
            .flag("HAS_CLASSES", sparse.is_some())
            .flag("HAS_WEIGHTS", dense.is_some())
            .reads("logits", "Value", logits)
            .reads("classes", "u32", sparse)
            .reads("weights", "Value", dense)
            .writes("output", "Value", &output)
            .writes("losses", "f32", loss.map(|(_, losses)| losses))
            .number("rows", rows)
            .number("width", classes / lanes);
        self.launch(shader, team.workgroups(rows))?;
        Ok(output)
    }
}
