//! Settings that several ensembles share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Impurity {
    /// The chance that two rows drawn from a node differ in class.
    Gini,
    /// The information needed to name a row's class.
    Entropy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum MaxFeatures {
    Rule(FeatureRule),
    /// A share of the inputs, rounded down.
    Fraction(Fraction),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FeatureRule {
    /// The square root of the number of inputs, rounded down.
    Sqrt,
    /// Every input.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
pub struct Fraction(pub f64);

impl MaxFeatures {
    pub const ALL: Self = Self::Rule(FeatureRule::All);
    pub const SQRT: Self = Self::Rule(FeatureRule::Sqrt);

    /// How many of `inputs` a split chooses from: at least one.
    pub fn of(self, inputs: usize) -> usize {
        let count = match self {
            Self::Rule(FeatureRule::Sqrt) => inputs.isqrt(),
            Self::Rule(FeatureRule::All) => inputs,
            Self::Fraction(fraction) => (fraction.0 * inputs as f64) as usize,
        };
        count.max(1).min(inputs)
    }
}
