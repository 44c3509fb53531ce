//! Scores a CSV file with an exported model, and counts the answers. `benches/breadth.py` times it.
//!
//!     cargo run --release --example score_rows -- MODEL TABLE [ROWS]
//!
//! With `ROWS`, that many rows are scored one by one, as a service would be asked for them.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor};

use anyhow::{Context, Result, bail};
use foldwise::KINDS;
use foldwise::model::{Input, Model, Request};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [model, table, rows @ ..] = arguments.as_slice() else { bail!("give a model file and a table") };
    let model = Model::open(model.as_ref(), &KINDS)?;
    let mut counts = vec![0; model.classes().names.len()];
    let mut score = |input| {
        model.score(input, &Request::default(), |scored| {
            scored.probabilities.predicted().into_iter().for_each(|class| counts[class as usize] += 1);
            Ok(())
        })
    };
    if let Some(rows) = rows.first() {
        let mut lines = BufReader::new(File::open(table)?).lines();
        let header = lines.next().context("the table is empty")??;
        for line in lines.take(rows.parse()?) {
            score(Input::stream("a request", Cursor::new(format!("{header}\n{}\n", line?))))?;
        }
    } else {
        score(Input::file(table.as_ref())?)?;
    }
    model.classes().names.iter().zip(counts).for_each(|(class, count)| println!("{class}: {count}"));
    Ok(())
}
