//! The networks. A new one is a file here, a variant of [`Architecture`], and a kind that trains it.

mod attention;
mod mlp;
mod pre_norm;
mod saint;
mod tab_transformer;
mod tabm;
mod tabnet;
mod transformer;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::mlp::Mlp;
pub use self::saint::Saint;
pub use self::tab_transformer::TabTransformer;
pub use self::tabm::TabM;
pub use self::tabnet::TabNet;
pub use self::transformer::{Preset, Slopes, Transformer};
use crate::backend::{Blueprint, Model};

/// With its gradient, its two moments and its best copy, a network of this size takes about 6 GB.
const MAX_WEIGHTS: usize = 1 << 28;

/// The settings that give a network its shape. A fitted model stores them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    Transformer(Transformer),
    Mlp(Mlp),
    #[serde(rename = "tabm")]
    TabM(TabM),
    #[serde(rename = "tabnet")]
    TabNet(TabNet),
    TabTransformer(TabTransformer),
    Saint(Saint),
}

impl Architecture {
    /// Whether a pipeline could have these settings. A model file may have any.
    pub fn is_in_range(&self) -> bool {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<Self>();
        serde_json::to_value(self).is_ok_and(|value| is_in_range(&value, schema.as_value()))
    }

    pub fn build(&self, mut blueprint: Blueprint, dropout: f32) -> Result<Model> {
        let network = match self {
            Self::Transformer(shape) => shape.build(&mut blueprint, dropout)?,
            Self::Mlp(shape) => shape.build(&mut blueprint, dropout),
            Self::TabM(shape) => shape.build(&mut blueprint, dropout),
            Self::TabNet(shape) => shape.build(&mut blueprint, dropout)?,
            Self::TabTransformer(shape) => shape.build(&mut blueprint, dropout)?,
            Self::Saint(shape) => shape.build(&mut blueprint, dropout)?,
        };
        // A stored model's sizes have not been through the schema.
        ensure!(blueprint.matrices.iter().all(|matrix| matrix.size() > 0), "the network has a layer of no size");
        let weights: usize = blueprint.matrices.iter().map(|matrix| matrix.size()).sum();
        ensure!(
            weights <= MAX_WEIGHTS,
            "with {} inputs the network would have {weights} weights, and the limit is {MAX_WEIGHTS}: make it \
             narrower, or drop columns that have many levels",
            blueprint.inputs()
        );
        Ok(Model { blueprint, network })
    }
}

fn is_in_range(value: &Value, schema: &Value) -> bool {
    let bound = |name: &str, otherwise: f64| schema[name].as_f64().unwrap_or(otherwise);
    let mut variants = schema["oneOf"].as_array().into_iter().flatten();
    variants.all(|variant| is_in_range(value, variant))
        && match value {
            Value::Object(fields) => fields.iter().all(|(name, it)| is_in_range(it, &schema["properties"][name])),
            Value::Array(items) => items.iter().all(|it| is_in_range(it, &schema["items"])),
            _ => value.as_f64().is_none_or(|it| (bound("minimum", it)..=bound("maximum", it)).contains(&it)),
        }
}
