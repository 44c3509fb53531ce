//! A small network around each operation, and each whole network, for the checks that every one of them must pass.

use foldwise_neural::backend::Activation::{Identity, Relu};
use foldwise_neural::backend::{Attention, Backend, Blueprint, Linear, Model, Network, Rows, Start, Weights};
use foldwise_neural::networks::Architecture;
use serde_json::json;

/// Wider than a vector and no multiple of one, with three heads.
const WIDTH: usize = 21;
const DROPOUT: f32 = 0.25;

struct Probe<F>(F);

impl<F: Fn(&mut dyn Backend) -> Rows + Send + Sync> Network for Probe<F> {
    fn logits(&self, backend: &mut dyn Backend) -> Rows {
        self.0(backend)
    }
}

fn probe(network: impl Fn(&mut dyn Backend) -> Rows + Send + Sync + 'static) -> Box<dyn Network> {
    Box::new(Probe(network))
}

fn embedding(blueprint: &mut Blueprint, name: &str) -> (Weights, Weights) {
    let (tokens, inputs, start) = (blueprint.widths.len() + 1, blueprint.inputs(), Start::Constant(0.0));
    let offsets = blueprint.learned(&format!("{name}.offsets"), tokens, WIDTH, start);
    (offsets, blueprint.learned(&format!("{name}.slopes"), inputs, WIDTH, start))
}

/// A network that applies `operation` to three sets of tokens, and sums the result up so that every token counts.
fn on_tokens(
    blueprint: &mut Blueprint,
    operation: impl Fn(&mut dyn Backend, [Rows; 3]) -> Rows + Send + Sync + 'static,
) -> Box<dyn Network> {
    let embeddings = ["a", "b", "c"].map(|name| embedding(blueprint, name));
    let (head, dropout) = (blueprint.linear("head", WIDTH, 3), blueprint.dropout(0.0));
    probe(move |backend| {
        let tokens = embeddings.map(|(offsets, slopes)| backend.tokens(offsets, slopes));
        let (result, query) = (operation(backend, tokens), backend.first_token(tokens[0]));
        let summary = backend.attention(query, result, result, Attention { heads: 1, scale: 0.3, dropout });
        backend.linear(summary, head, Identity)
    })
}

fn on_inputs(layer: Linear) -> Box<dyn Network> {
    probe(move |backend| {
        let x = backend.inputs();
        backend.linear(x, layer, Identity)
    })
}

type Build = fn(&mut Blueprint) -> Box<dyn Network>;

const OPERATIONS: &[(&str, Build)] = &[
    ("linear", |blueprint| on_inputs(blueprint.linear("only", blueprint.inputs(), 3))),
    ("tokens", |blueprint| on_tokens(blueprint, |_, [_, b, _]| b)),
    ("linear with ReLU and dropout", |blueprint| {
        let (layer, dropout) = (blueprint.linear("hidden", WIDTH, WIDTH), blueprint.dropout(DROPOUT));
        on_tokens(blueprint, move |backend, [_, b, _]| backend.linear(b, layer, Relu(dropout)))
    }),
    ("attention", |blueprint| {
        let attention = Attention { heads: 3, scale: 2.0, dropout: blueprint.dropout(DROPOUT) };
        on_tokens(blueprint, move |backend, [a, b, c]| backend.attention(a, b, c, attention))
    }),
    ("add and normalise", |blueprint| {
        let (dropout, norm) = (blueprint.dropout(DROPOUT), blueprint.norm("norm", WIDTH));
        on_tokens(blueprint, move |backend, [_, b, c]| backend.add_and_normalise(b, c, dropout, norm))
    }),
    ("split and join heads", |blueprint| {
        let (before, after) =
            (blueprint.linear("before", blueprint.inputs(), WIDTH), blueprint.linear("after", WIDTH, 3));
        probe(move |backend| {
            let x = backend.inputs();
            let x = backend.linear(x, before, Identity);
            let by_head = backend.split_heads(x, 3);
            let by_head = backend.linear(by_head, after, Identity);
            backend.join_heads(by_head)
        })
    }),
    ("projected weights", |blueprint| {
        let (first, second) = (blueprint.linear("first", blueprint.inputs(), 5), blueprint.linear("second", 5, 3));
        on_inputs(Linear { weights: blueprint.projected(first.weights, second), bias: None })
    }),
    ("picked weights", |blueprint| {
        let from = blueprint.learned("from", 2, 3, Start::Constant(0.0));
        let rows = (0..blueprint.inputs()).map(|input| input % 2).collect();
        on_inputs(Linear { weights: blueprint.picked(from, rows), bias: None })
    }),
    ("gated weights", |blueprint| {
        let layer = blueprint.linear("only", blueprint.inputs(), 3);
        on_inputs(Linear { weights: blueprint.gated(layer.weights), ..layer })
    }),
];

/// Every operation and every network, on columns with this many inputs each.
pub fn all_models(widths: &[usize]) -> Vec<(String, Model)> {
    let operation = |&(name, build): &(&str, Build)| {
        let mut blueprint = Blueprint::new(widths.to_vec(), 3, name == "gated weights");
        (name.to_owned(), Model { network: build(&mut blueprint), blueprint })
    };
    let architectures = [
        (json!({ "transformer": { "layers": 3, "width": 6, "heads": 2, "feed_forward": 7 } }), true),
        (
            json!({ "transformer": { "layers": 2, "width": 6, "heads": 3, "feed_forward": 5, "slopes": "shared" } }),
            true,
        ),
        (json!({ "transformer": { "layers": 1, "width": 8, "heads": 2, "feed_forward": 5 } }), false),
        (json!({ "mlp": { "hidden": [9, 5] } }), true),
        (json!({ "mlp": { "hidden": [] } }), false),
    ];
    let networks = architectures.into_iter().map(|(shape, gated)| {
        let architecture: Architecture = serde_json::from_value(shape.clone()).unwrap();
        (shape.to_string(), architecture.build(Blueprint::new(widths.to_vec(), 3, gated), DROPOUT).unwrap())
    });
    OPERATIONS.iter().map(operation).chain(networks).collect()
}
