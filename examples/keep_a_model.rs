//! Runs a study, keeps its model in a file, and scores new rows with that file alone.
//!
//!     cargo run --release --example keep_a_model

use std::fs;

use anyhow::Result;
use foldwise::api::{Feature, Frame};
use foldwise::model::{Input, Model, Request, Scope};
use foldwise::{KINDS, Options, Pipeline, Project};

const PIPELINE: &str = "
stages:
  data:    { kind: load, path: patients.csv, target: outcome }
  folds:   { kind: split, from: data, folds: 5 }
  filled:  { kind: impute, from: folds }
  encoded: { kind: encode, from: filled }
  linear:  { kind: logistic-regression, from: encoded }
";

/// Another order of columns, a gap, and a site that the study did not have.
const NEW_ROWS: &str = "site,patient_id,age\nnorth,N-1,71\nsouth,N-2,?\neast,N-3,38\n";

pub fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (study, file) = (folder.path().join("study.yaml"), folder.path().join("linear.foldwise"));
    fs::write(folder.path().join("patients.csv"), made_up_patients())?;
    fs::write(&study, PIPELINE)?;

    let pipeline = Pipeline::read(&study, &[], &KINDS)?;
    let run = foldwise::run(&pipeline, &Project::of(&study, None)?, &Options::default(), &mut ())?;
    Model::of(&run.results, "linear", Scope::AllRows)?.save(&file, false)?;

    let model = Model::open(&file, &KINDS)?;
    let classes = &model.classes().names;
    println!("cross-validated AUROC: {:.3}", model.provenance.scores["auroc"].unwrap_or(f64::NAN));

    // A table of any length comes back a batch at a time. `Input::file` reads one from disk.
    let notes = model.score(Input::stream("new rows", NEW_ROWS.as_bytes()), &Request::default(), |scored| {
        let (_, patients) = &scored.identifiers[0];
        for (patient, class) in patients.iter().zip(scored.probabilities.predicted()) {
            println!("{patient}: {}", classes[class as usize]);
        }
        Ok(())
    })?;
    notes.iter().for_each(|note| println!("note: {note}"));

    // Values that already have their types need no table.
    let (age, site) =
        (Feature::numeric("age", vec![71.0]), Feature::categorical("site", vec!["north".into()], vec![0]));
    let patient = Frame { features: vec![age, site] };
    println!("probability of {}: {:.3}", classes[0], model.predict(&patient)?.values[0]);
    for (feature, value) in model.features()?.iter().zip(model.explain(&patient)?.values) {
        println!("{feature} adds {value:+.3}");
    }
    Ok(())
}

fn made_up_patients() -> String {
    let line = |patient: usize| {
        let (age, site) = (30 + patient * 37 % 53, ["north", "south"][patient % 2]);
        format!("P-{patient},{age},{site},{}\n", if age + patient * 11 % 17 > 70 { "ill" } else { "well" })
    };
    "patient_id,age,site,outcome\n".to_owned() + &(0..100).map(line).collect::<String>()
}
