//! Scoring a table of any length, a batch at a time.

use std::ops::Range;

use anyhow::{Context, Result};
use foldwise_api::{Attributions, Frame, Probabilities};
use foldwise_data::{Batch, Input, Unseen};
use rayon::prelude::*;

use super::Model;

/// Rows that one thread takes at a time, without explanations and with them.
const ROWS_AT_A_TIME: [usize; 2] = [1024, 16];

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The columns to pass through. By default, those that named the training rows, if the table has them.
    pub identifiers: Option<Vec<String>>,
    pub explain: bool,
}

/// The answers for consecutive rows.
pub struct Scored<'a> {
    /// Their places among the table's rows, from 0.
    pub rows: Range<usize>,
    /// Each column that is passed through, with its cells.
    pub identifiers: Vec<(&'a str, Vec<&'a str>)>,
    pub probabilities: Probabilities,
    /// See [`Model::explain`].
    pub attributions: Option<Attributions>,
}

impl Model {
    /// Reads a table as the training table was read, and gives `each` its answers in order: once even if it has no rows.
    /// Returns notes that count missing values and unseen levels.
    pub fn score(
        &self,
        input: Input,
        request: &Request,
        mut each: impl FnMut(Scored) -> Result<()>,
    ) -> Result<Vec<String>> {
        let (size, mut unseen) = (ROWS_AT_A_TIME[usize::from(request.explain)], Unseen::default());
        let mut notes = self.form.read(input, request.identifiers.as_deref(), |batch| {
            let Batch { first_row, frame, identifiers } = batch;
            let frame = unseen.conform(&self.conform, &frame)?;
            let starts = Vec::from_iter((0..frame.rows().max(1)).step_by(size));
            let places = |start: usize| start..frame.rows().min(start + size);
            for starts in starts.chunks(4 * rayon::current_num_threads()) {
                let answer = |&start: &usize| self.answer(&frame, places(start), request.explain);
                for (&start, answer) in starts.iter().zip(starts.par_iter().map(answer).collect::<Vec<_>>()) {
                    let rows = first_row + start..first_row + places(start).end;
                    let (probabilities, attributions) = answer.with_context(|| {
                        format!("cannot score rows {} to {}", rows.start, rows.end.saturating_sub(1))
                    })?;
                    let identifiers = identifiers.iter().map(|(name, cells)| {
                        (name.as_str(), places(start).map(|row| cells.get(row).unwrap_or_default()).collect())
                    });
                    each(Scored { rows, identifiers: identifiers.collect(), probabilities, attributions })?;
                }
            }
            Ok(())
        })?;
        notes.extend(unseen.note());
        Ok(notes)
    }

    fn answer(
        &self,
        frame: &Frame,
        rows: Range<usize>,
        explain: bool,
    ) -> Result<(Probabilities, Option<Attributions>)> {
        let rows = frame.take(&Vec::from_iter(rows.start as u32..rows.end as u32));
        Ok((self.predict(&rows)?, (explain && rows.rows() > 0).then(|| self.shapley_values(&rows)).transpose()?))
    }
}
