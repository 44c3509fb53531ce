//! The `class_weight` setting that several models share.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use foldwise_api::FitData;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ClassWeight {
    Rule(WeightRule),
    /// A weight for each class by name, such as `{ sick: 5 }`. Classes that are left out weigh 1.
    ByName(BTreeMap<String, Weight>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WeightRule {
    /// Every row weighs 1.
    None,
    /// Every class weighs the same in total, by its count after any resampling.
    Balanced,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("exclusiveMinimum" = 0))]
pub struct Weight(f64);

impl Default for ClassWeight {
    fn default() -> Self {
        Self::Rule(WeightRule::None)
    }
}

impl ClassWeight {
    /// The weight of one row of each class. A class with no training row gets 0.
    pub fn per_class(&self, data: &FitData) -> Result<Vec<f64>> {
        if let Self::ByName(weights) = self
            && let Some(name) = weights.keys().find(|name| !data.classes.contains(name))
        {
            bail!("`class_weight` names the class `{name}`, but the classes are `{}`", data.classes.join("`, `"));
        }
        let counts = data.class_counts();
        let rows_per_class = data.train.len() as f64 / counts.iter().filter(|&&count| count > 0).count() as f64;
        let weight = |(name, &count): (&String, &usize)| match self {
            _ if count == 0 => 0.0,
            Self::Rule(WeightRule::None) => 1.0,
            Self::Rule(WeightRule::Balanced) => rows_per_class / count as f64,
            Self::ByName(weights) => weights.get(name).map_or(1.0, |weight| weight.0),
        };
        Ok(data.classes.iter().zip(&counts).map(weight).collect())
    }
}

/// Whether weights from [`ClassWeight::per_class`] favour one class over another.
pub fn are_unequal(weights: &[f64]) -> bool {
    let mut in_use = weights.iter().filter(|&&weight| weight > 0.0);
    in_use.next().is_some_and(|first| in_use.any(|weight| weight != first))
}
