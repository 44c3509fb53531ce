//! The content of a split's folds, at the cost of hashing the table once however many folds there are.

use foldwise_api::{Digest, Fold, Hasher, Rows, Values};

/// Cells that stay in cache while each column is written among them.
const BLOCK_CELLS: usize = 1 << 14;

/// A digest of each row's label and values. A level counts by its name, so no row's digest depends on another row.
pub struct RowDigests {
    /// Of the classes, and the columns' names and types.
    columns: Digest,
    /// Of every level in the table, which only those who see test rows are told.
    levels: Digest,
    /// Half of each, which is as much as a collision needs.
    rows: Vec<[u8; 16]>,
}

impl RowDigests {
    pub fn of(classes: &[String], table: &Rows) -> Self {
        let (mut columns, mut all_levels) = (Hasher::new("columns"), Hasher::new("levels"));
        classes.iter().fold(columns.number(classes.len() as u64), |hasher, name| hasher.text(name));
        let mut sources = vec![Source::Codes(&table.labels, (0..classes.len() as u64).collect())];
        for feature in &table.frame.features {
            columns.text(&feature.name);
            match &feature.values {
                Values::Numeric(values) => {
                    columns.text("numeric");
                    sources.push(Source::Numbers(values));
                }
                Values::Categorical { levels, codes } => {
                    columns.text("categorical");
                    let names: Vec<u64> = levels.iter().map(|it| Digest::of_bytes(it.as_bytes()).to_seed()).collect();
                    all_levels.values(&names);
                    sources.push(Source::Codes(codes, names));
                }
                Values::Encoded(indicators) => {
                    columns.text("encoded").number(indicators.len() as u64);
                    indicators.iter().for_each(|it| _ = columns.text(&it.level));
                    sources.extend(indicators.iter().map(|it| Source::Numbers(&it.values)));
                }
            }
        }
        let (width, height) = (sources.len(), (BLOCK_CELLS / sources.len()).max(8));
        let (mut block, mut rows) = (vec![[0; 8]; width * height], Vec::with_capacity(table.len()));
        for start in (0..table.len()).step_by(height) {
            for (place, source) in sources.iter().enumerate() {
                source.write(start, block[place..].iter_mut().step_by(width));
            }
            let half = |row: &[[u8; 8]]| Digest::of_bytes(row.as_flattened()).as_bytes().as_chunks().0[0];
            rows.extend(block.chunks_exact(width).take(table.len() - start).map(half));
        }
        Self { columns: columns.finish(), levels: all_levels.finish(), rows }
    }

    /// Leaves out the rows' places in the source and the positive class, which no fit is told.
    pub fn of_fit(&self, fold: &Fold) -> Digest {
        let mut hasher = Hasher::new("fold");
        hasher.digest(&self.columns).digest(&self.of_rows(&fold.train)).digest(&self.of_rows(&fold.validation)).finish()
    }

    pub fn of_test(&self, fold: &Fold, source_rows: &[u32]) -> Digest {
        let mut hasher = Hasher::new("test rows");
        hasher.digest(&self.columns).digest(&self.levels).digest(&self.of_rows(&fold.test)).values(source_rows).finish()
    }

    fn of_rows(&self, rows: &[u32]) -> Digest {
        let mut hasher = Hasher::new("rows");
        for block in rows.chunks(BLOCK_CELLS / 4) {
            let digests: Vec<_> = block.iter().map(|&row| self.rows[row as usize]).collect();
            hasher.digest(&Digest::of_bytes(digests.as_flattened()));
        }
        hasher.finish()
    }
}

enum Source<'a> {
    Numbers(&'a [f64]),
    /// With what stands for each code.
    Codes(&'a [u32], Vec<u64>),
}

impl Source<'_> {
    /// Every gap is written alike, since a NaN's sign and payload differ between processors.
    fn write<'b>(&self, start: usize, cells: impl Iterator<Item = &'b mut [u8; 8]>) {
        const GAP: u64 = u64::MAX;
        match self {
            Self::Numbers(values) => cells
                .zip(&values[start..])
                .for_each(|(cell, value)| *cell = if value.is_nan() { GAP } else { value.to_bits() }.to_le_bytes()),
            Self::Codes(codes, names) => cells
                .zip(&codes[start..])
                .for_each(|(cell, &code)| *cell = names.get(code as usize).unwrap_or(&GAP).to_le_bytes()),
        }
    }
}
