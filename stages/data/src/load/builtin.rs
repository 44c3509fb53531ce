//! The table that comes with foldwise.

use anyhow::Result;

use crate::read::Reader;

pub const TARGET: &str = "diagnosis";

pub fn breast_cancer(reader: &mut Reader) -> Result<()> {
    let table = smartcore::dataset::breast_cancer::load_dataset();
    let mut text = format!("{},{TARGET}\n", table.feature_names.join(","));
    for (row, &label) in table.data.chunks(table.num_features).zip(&table.target) {
        // Through text, so that 17.99 in single precision becomes 17.99 and not 17.989999771118164.
        text.extend(row.iter().map(|value| format!("{value},")));
        text += if label == 0 { "malignant\n" } else { "benign\n" };
    }
    reader.add_file("breast-cancer", text.into_bytes().into())
}
