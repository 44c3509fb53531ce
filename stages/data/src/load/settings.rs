//! The settings of `load`, and what can be said against them.

use std::collections::BTreeMap;

use foldwise_api::{OneOrMany, Problem, closest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::target;
use crate::limits::MAX_CLASSES;
use crate::read::date::DateOrder;
use crate::read::delimited;
use crate::read::number::Decimal;
use crate::words;

/// Reads a table: CSV or TSV, Excel or OpenDocument, ARFF or Parquet, gzipped or not.
///
/// A column of numbers is numeric and any other is categorical. Identifiers, row counters, dates, free text and empty
/// columns are ignored, with a note, unless `types` names them. The values of dropped and ignored columns are not
/// stored. Rows without a class are left out and counted.
///
/// Tables: `columns` (name, type, role, missing, levels, reason); `rows` (the features and the target); `classes`
/// (class, rows, positive); `flow` (step, rows); `checks` (check, column, value, text), which lists signs of leakage;
/// `origin` (row), each row's place in the source; and `groups`, a number per value of each column that a split reads.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Load {
    /// The file, relative to the pipeline, or a list of files with the same columns, which are stacked.
    pub path: OneOrMany<String>,
    /// A table that comes with foldwise, in place of `path`.
    pub builtin: Option<Builtin>,
    /// Where to download the file from if `path` is absent: an address, or a list that is tried in order.
    pub url: OneOrMany<String>,
    /// The file's SHA-256 checksum, or one per file. It is checked on every run, and an absent file is looked for by it
    /// under the folder that FOLDWISE_MIRROR names.
    pub sha256: OneOrMany<String>,
    /// The column to predict.
    pub target: Option<String>,
    /// Each class with the labels that belong to it: a label, a regular expression that matches whole labels, or a list
    /// of those. Rows that match no class are left out and counted. Without it, each label is a class.
    pub classes: BTreeMap<String, OneOrMany<String>>,
    /// The positive one of two classes. Without it, the rarer.
    pub positive: Option<String>,
    /// Columns to leave out.
    pub drop: OneOrMany<String>,
    /// The type of each column for which the guess is wrong. A column named here is a feature, whatever it looks like.
    pub types: BTreeMap<String, Type>,
    /// The texts that stand for a missing value, besides an empty cell.
    pub missing: OneOrMany<String>,
    /// More such texts, for single columns: `{ glucose: 0, job: unknown }`.
    pub missing_in: BTreeMap<String, OneOrMany<String>>,
    /// Features whose being missing is itself informative, such as a test that was not ordered. Each gets a categorical
    /// feature, `NAME missing`, that is `yes` or `no`.
    pub missing_indicators: OneOrMany<String>,
    /// The valid values of numeric columns: `{ age: { min: 0, max: 120 } }`. Others become missing, and are counted.
    pub ranges: BTreeMap<String, Range>,
    /// The names of all columns, for a text file or sheet without a header.
    pub columns: Vec<String>,
    /// Whether there is a header. Without this, there is one unless `columns` is given. With `false` and no `columns`,
    /// the names are `column_1`, `column_2` and so on.
    pub header: Option<bool>,
    /// Lines to skip at the top. A title above the header is usually skipped without this.
    pub skip: usize,
    /// One character, `tab` or `space`. Without it, whichever of tab, `;`, `|`, `,` and space fits the file.
    pub delimiter: Option<String>,
    /// The decimal mark. Without it, the one that the file's numbers show.
    pub decimal: Option<Decimal>,
    /// How to read dates such as 01/02/2024. Without it, the order that the column's other dates show.
    pub date_order: Option<DateOrder>,
    /// The encoding of a text file that has no byte-order mark, such as `windows-1252` or `utf-16le`.
    pub encoding: String,
    /// The sheet of a workbook. Without it, the only one that has the target.
    pub sheet: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Builtin {
    /// The Wisconsin diagnostic breast cancer table (Wolberg, Street and Mangasarian): 569 rows, 30 numeric features,
    /// and the target `diagnosis`.
    BreastCancer,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Type {
    /// Numbers.
    Numeric,
    /// Levels, compared as they are written.
    Categorical,
    /// Dates, which become numbers: days since 1970.
    Date,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Range {
    /// The least valid value.
    pub min: Option<f64>,
    /// The greatest valid value.
    pub max: Option<f64>,
}

impl Range {
    pub(super) fn excludes(&self, number: f64) -> bool {
        number < self.min.unwrap_or(f64::MIN) || number > self.max.unwrap_or(f64::MAX)
    }
}

impl Default for Load {
    fn default() -> Self {
        Self {
            path: OneOrMany::default(),
            builtin: None,
            url: OneOrMany::default(),
            sha256: OneOrMany::default(),
            target: None,
            classes: BTreeMap::new(),
            positive: None,
            drop: OneOrMany::default(),
            types: BTreeMap::new(),
            missing: OneOrMany(
                ["?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"].map(String::from).into(),
            ),
            missing_in: BTreeMap::new(),
            missing_indicators: OneOrMany::default(),
            ranges: BTreeMap::new(),
            columns: Vec::new(),
            header: None,
            skip: 0,
            delimiter: None,
            decimal: None,
            date_order: None,
            encoding: "utf-8".into(),
            sheet: None,
        }
    }
}

impl Load {
    pub(super) fn target_name(&self) -> &str {
        self.target.as_deref().unwrap_or(super::builtin::TARGET)
    }

    /// The texts that stand for a missing value in a column.
    pub(super) fn markers(&self, column: &str) -> Vec<&str> {
        let own = self.missing_in.get(column).into_iter().flat_map(|markers| markers.iter());
        self.missing.iter().chain(own).map(|marker| marker.trim()).chain([""]).collect()
    }

    /// The objections that need no file.
    pub(super) fn conflicts(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut object = |is_wrong: bool, setting, message: &str, help: &str| {
            problems.extend(is_wrong.then(|| Problem::error(setting, message, help)));
        };
        let (has_path, is_builtin) = (!self.path.is_empty(), self.builtin.is_some());
        object(
            !has_path && !is_builtin,
            "path",
            "there is no table to read",
            "give `path`, or `builtin: breast-cancer`",
        );
        object(has_path && is_builtin, "builtin", "`path` and `builtin` each name a table", "keep one of them");
        let lacks_target = self.target.is_none() && !is_builtin;
        object(lacks_target, "target", "there is no column to predict", "name it with `target`");
        let drops_target = self.drop.iter().any(|name| name == self.target_name());
        object(drops_target, "drop", "the target is dropped", "take it out of `drop`");

        let has_url = !self.url.is_empty();
        let is_one_file = has_path && self.path.iter().all(|path| *path == self.path[0]);
        object(has_url && !is_one_file, "url", "`url` is for one file", "give one `path` to download to");
        let help = "add the file's `sha256`, so that everyone gets the same rows";
        object(has_url && self.sha256.is_empty(), "url", "a download needs a checksum", help);
        let is_web = |url: &String| url.starts_with("https://") || url.starts_with("http://");
        object(!self.url.iter().all(is_web), "url", "this is no web address", "begin it with `https://`");
        let miscounted = !self.sha256.is_empty() && self.sha256.len() != self.path.len();
        object(miscounted, "sha256", "the checksums and the files differ in number", "give one for each `path`");
        let is_checksum = |sum: &String| sum.len() == 64 && sum.bytes().all(|digit| digit.is_ascii_hexdigit());
        let help = "give the 64 hexadecimal digits that `sha256sum` prints";
        object(!self.sha256.iter().all(is_checksum), "sha256", "this is no SHA-256 checksum", help);

        let is_unknown = encoding_rs::Encoding::for_label_no_replacement(self.encoding.as_bytes()).is_none();
        object(is_unknown, "encoding", "unknown encoding", "use a label such as `utf-8`, `windows-1252` or `utf-16le`");
        let is_unusable = self.delimiter.as_deref().is_some_and(|it| delimited::named(it).is_none());
        object(is_unusable, "delimiter", "this cannot be a delimiter", "give one ASCII character, `tab` or `space`");
        for (name, range) in &self.ranges {
            let is_empty = range.min.zip(range.max).is_some_and(|(min, max)| min > max);
            object(is_empty, "ranges", &format!("no value of `{name}` is valid"), "swap `min` and `max`");
        }
        object(self.classes.len() == 1, "classes", "one class leaves nothing to predict", "give at least two");
        let message = format!("there are more than {MAX_CLASSES} classes");
        object(self.classes.len() > MAX_CLASSES, "classes", &message, "gather several labels in one class");
        for (class, patterns) in &self.classes {
            let help = "put a backslash before each of `()[]{}*+?.|` that stands for itself";
            let is_broken = patterns.iter().any(|pattern| target::whole_match(pattern).is_none());
            object(is_broken, "classes", &format!("a pattern of `{class}` is no regular expression"), help);
        }
        problems
    }

    /// Objects to each column that the settings name and the table lacks.
    pub(super) fn unknown_columns(&self, columns: &[String]) -> Vec<Problem> {
        let keyed = [
            ("drop", Vec::from_iter(self.drop.iter())),
            ("types", self.types.keys().collect()),
            ("missing_in", self.missing_in.keys().collect()),
            ("missing_indicators", self.missing_indicators.iter().collect()),
            ("ranges", self.ranges.keys().collect()),
        ];
        let named = keyed.iter().flat_map(|(setting, names)| names.iter().map(|name| (*setting, name.as_str())));
        let unknown = [("target", self.target_name())].into_iter().chain(named);
        let problem = |(setting, name): (&'static str, &str)| {
            let help = match closest(name, columns.iter().map(String::as_str)) {
                Some(near) => format!("did you mean `{near}`?"),
                None if columns.len() == 1 => "the file reads as one column: check `delimiter`".to_owned(),
                None => format!("its columns are {}; a file without a header needs `columns`", words::names(columns)),
            };
            Problem::error(setting, format!("the table has no column `{name}`"), help)
        };
        unknown.filter(|(_, name)| !columns.iter().any(|column| column == name)).map(problem).collect()
    }
}
