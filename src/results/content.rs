//! Digests of rows. They cover names and values, and not how the rows were made.

use foldwise_api::{Dataset, Digest, FitData, Hasher, Rows, Values};

use super::DataFacts;

pub fn of_dataset(data: &Dataset) -> DataFacts {
    let of_groups =
        |(name, groups): (&String, &Vec<u32>)| (name.clone(), Hasher::new("groups").values(groups).finish());
    DataFacts {
        digest: of_placed_rows(&data.classes.names, &data.rows, &data.source_rows),
        groups: data.groups.iter().map(of_groups).collect(),
        class_counts: data.rows.class_counts(data.classes.names.len()),
        positive: data.classes.positive,
    }
}

pub fn of_placed_rows(classes: &[String], rows: &Rows, source_rows: &[u32]) -> Digest {
    let mut hasher = Hasher::new("placed rows");
    add_names(&mut hasher, classes);
    add_rows(&mut hasher, rows);
    hasher.values(source_rows).finish()
}

/// Leaves out the rows' places in the source and the positive class, which no fit is told.
pub fn of_fit_data(data: &FitData) -> Digest {
    let mut hasher = Hasher::new("fit data");
    add_names(&mut hasher, &data.classes);
    data.real_counts.iter().for_each(|&count| _ = hasher.number(count as u64));
    [&data.train].into_iter().chain(&data.validation).for_each(|rows| add_rows(&mut hasher, rows));
    hasher.finish()
}

/// Leaves out the features, so that models of different columns can be paired.
pub fn of_tested_patients(classes: &[String], labels: &[u32], source_rows: &[u32]) -> Digest {
    let mut hasher = Hasher::new("tested");
    add_names(&mut hasher, classes);
    hasher.values(labels).values(source_rows).finish()
}

fn add_names(hasher: &mut Hasher, names: &[String]) {
    names.iter().fold(hasher.number(names.len() as u64), |hasher, name| hasher.text(name));
}

fn add_rows(hasher: &mut Hasher, rows: &Rows) {
    hasher.values(&rows.labels).number(rows.frame.features.len() as u64);
    for feature in &rows.frame.features {
        hasher.text(&feature.name);
        match &feature.values {
            Values::Numeric(values) => _ = hasher.text("numeric").floats(values),
            Values::Categorical { levels, codes } => add_names(hasher.text("categorical").values(codes), levels),
            Values::Encoded(indicators) => {
                hasher.text("encoded").number(indicators.len() as u64);
                indicators.iter().for_each(|it| _ = hasher.text(&it.level).floats(&it.values));
            }
        }
    }
}
