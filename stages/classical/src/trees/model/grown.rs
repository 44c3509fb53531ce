//! Trees as they are grown and stored: nodes in preorder, which needs no links and cannot hold a cycle.

use anyhow::{Result, ensure};
use foldwise_api::{Artifact, NULL_INDEX, Table};

/// Groups of a categorical input.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupSet(pub [u32; 8]);

impl GroupSet {
    #[inline(always)]
    pub fn contains(&self, group: u8) -> bool {
        self.0[usize::from(group / 32)] >> (group % 32) & 1 == 1
    }
}

impl FromIterator<usize> for GroupSet {
    fn from_iter<I: IntoIterator<Item = usize>>(groups: I) -> Self {
        let mut set = Self::default();
        groups.into_iter().for_each(|group| set.0[group / 32] |= 1 << (group % 32));
        set
    }
}

/// Which values of an input go left.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    AtMost { threshold: f64, missing_left: bool },
    Among(GroupSet),
}

/// Each field is a column of the artifact.
#[derive(Clone, Default)]
pub struct Grown {
    /// Per tree: the class that its leaves add one value to, or null if they have a value for every class.
    pub classes: Vec<u32>,
    /// Per node: the input that it splits on, or null for a leaf.
    pub inputs: Vec<u32>,
    /// Per split. NaN for one that takes the next set.
    pub thresholds: Vec<f64>,
    pub missing_left: Vec<bool>,
    pub sets: Vec<[u32; 8]>,
    /// Per leaf: the weight of its training rows, and where its values start. Leaves may share values.
    pub weights: Vec<f32>,
    pub starts: Vec<u32>,
    pub values: Vec<f64>,
}

impl Grown {
    /// No trees yet, and the values that [`Self::push_pure_leaf`] needs: `own` for a class, `other` for the rest.
    pub fn with_pure_values(classes: usize, own: f64, other: f64) -> Self {
        let value = |place| if place == classes - 1 { own } else { other };
        Self { values: (0..2 * classes - 1).map(value).collect(), ..Self::default() }
    }

    pub fn start_tree(&mut self, class: Option<usize>) {
        self.classes.push(class.map_or(NULL_INDEX, |class| class as u32));
    }

    pub fn push_split(&mut self, input: usize, rule: Rule) {
        let (threshold, missing_left) = match rule {
            Rule::AtMost { threshold, missing_left } => (threshold, missing_left),
            Rule::Among(set) => {
                self.sets.push(set.0);
                (f64::NAN, false)
            }
        };
        self.inputs.push(input as u32);
        self.thresholds.push(threshold);
        self.missing_left.push(missing_left);
    }

    pub fn push_leaf(&mut self, weight: f64, values: impl IntoIterator<Item = f64>) {
        self.push_leaf_at(weight, self.values.len());
        self.values.extend(values);
    }

    /// A leaf that is all for one class: a window on the values of [`Self::with_pure_values`].
    pub fn push_pure_leaf(&mut self, weight: f64, class: usize, classes: usize) {
        self.push_leaf_at(weight, classes - 1 - class);
    }

    fn push_leaf_at(&mut self, weight: f64, start: usize) {
        self.inputs.push(NULL_INDEX);
        self.weights.push(weight as f32);
        self.starts.push(start as u32);
    }

    pub fn append(&mut self, other: Self) {
        let shift = self.values.len() as u32;
        self.starts.extend(other.starts.iter().map(|start| start.wrapping_add(shift)));
        self.classes.extend(other.classes);
        self.inputs.extend(other.inputs);
        self.thresholds.extend(other.thresholds);
        self.missing_left.extend(other.missing_left);
        self.sets.extend(other.sets);
        self.weights.extend(other.weights);
        self.values.extend(other.values);
    }

    pub fn stored(&self) -> Stored<'_> {
        let Self { classes, inputs, thresholds, missing_left, sets, weights, starts, values } = self;
        Stored { classes, inputs, thresholds, missing_left, sets, weights, starts, values }
    }

    /// Refuses trees that could not be restored.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.inputs.len().max(self.values.len()) < 1 << 31,
            "the trees are too large to store: lower `trees` or `max_depth`"
        );
        ensure!(
            self.values.iter().all(|value| value.is_finite()) && self.weights.iter().all(|weight| weight.is_finite()),
            "the fit diverged: lower `learning_rate` or the largest `class_weight`"
        );
        Ok(())
    }

    pub fn write(self, artifact: Artifact) -> Result<Artifact> {
        self.check()?;
        Ok(artifact
            .with("trees", Table::new().with("class", self.classes))
            .with("nodes", Table::new().with("input", self.inputs))
            .with("splits", Table::new().with("threshold", self.thresholds).with("missing_left", self.missing_left))
            .with("sets", Table::new().with("bits", self.sets.into_flattened()))
            .with("leaves", Table::new().with("weight", self.weights).with("start", self.starts))
            .with("values", Table::new().with("value", self.values)))
    }
}

/// The fields of [`Grown`], borrowed and not yet checked.
pub struct Stored<'a> {
    pub classes: &'a [u32],
    pub inputs: &'a [u32],
    pub thresholds: &'a [f64],
    pub missing_left: &'a [bool],
    pub sets: &'a [[u32; 8]],
    pub weights: &'a [f32],
    pub starts: &'a [u32],
    pub values: &'a [f64],
}

impl<'a> Stored<'a> {
    pub fn read(artifact: &'a Artifact) -> Result<Self> {
        let (splits, leaves) = (artifact.table("splits")?, artifact.table("leaves")?);
        Ok(Self {
            classes: artifact.table("trees")?.indices("class")?,
            inputs: artifact.table("nodes")?.indices("input")?,
            thresholds: splits.floats("threshold")?,
            missing_left: splits.bools("missing_left")?,
            sets: artifact.table("sets")?.indices("bits")?.as_chunks().0,
            weights: leaves.floats32("weight")?,
            starts: leaves.indices("start")?,
            values: artifact.table("values")?.floats("value")?,
        })
    }
}
