//! A small network around each operation, and each whole network, for the checks that every one of them must pass.

use foldwise_neural::backend::Activation::{Identity, Relu};
use foldwise_neural::backend::{Attention, Backend, Blueprint, Gate, Linear, Model, Network, Rows, Start, Weights};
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

/// A network that applies `operation` to three tokens that are made from the inputs.
fn on_rows(
    blueprint: &mut Blueprint,
    operation: impl Fn(&mut dyn Backend, [Rows; 3]) -> Rows + Send + Sync + 'static,
) -> Box<dyn Network> {
    let layers = ["a", "b", "c"].map(|name| Linear { bias: None, ..blueprint.linear(name, blueprint.inputs(), WIDTH) });
    let head = blueprint.linear("head", WIDTH, 3);
    probe(move |backend| {
        let x = backend.inputs();
        let tokens = layers.map(|layer| backend.linear(x, layer, Identity));
        let result = operation(backend, tokens);
        backend.linear(result, head, Identity)
    })
}

fn gated(blueprint: &mut Blueprint, gate: Gate) -> Box<dyn Network> {
    let dropout = blueprint.dropout(DROPOUT);
    on_rows(blueprint, move |backend, [a, b, _]| backend.gate(a, b, gate, dropout))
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
    ("normalise", |blueprint| {
        let norm = blueprint.norm("norm", WIDTH);
        on_tokens(blueprint, move |backend, [_, b, _]| backend.normalise(b, norm))
    }),
    ("add", |blueprint| on_tokens(blueprint, |backend, [_, b, c]| backend.add(b, c, 0.7))),
    ("ReLU", |blueprint| on_rows(blueprint, |backend, [a, ..]| backend.relu(a))),
    ("product", |blueprint| gated(blueprint, Gate::Identity)),
    ("ReGLU", |blueprint| gated(blueprint, Gate::Relu)),
    ("GEGLU", |blueprint| gated(blueprint, Gate::Gelu)),
    ("GLU", |blueprint| gated(blueprint, Gate::Sigmoid)),
    ("product with a remainder", |blueprint| gated(blueprint, Gate::TakenFrom(1.3))),
    ("sparsemax", |blueprint| on_rows(blueprint, |backend, [a, ..]| backend.sparsemax(a, 0.01))),
    ("batch normalise", |blueprint| {
        blueprint.group = Some(12);
        let norm = blueprint.batch_norm("norm", WIDTH);
        on_rows(blueprint, move |backend, [a, ..]| backend.batch_normalise(a, norm))
    }),
    ("attention among rows", |blueprint| {
        (blueprint.group, blueprint.context_rows, blueprint.can_be_padded) = (Some(12), 20, false);
        let attention = Attention { heads: 3, scale: 2.0, dropout: blueprint.dropout(0.0) };
        on_rows(blueprint, move |backend, [a, b, c]| backend.attention_among_rows(a, b, c, attention))
    }),
    ("splice", |blueprint| {
        on_rows(blueprint, |backend, [a, b, _]| backend.splice(&[(a, 9..20), (b, 1..5), (a, 0..6)]))
    }),
    ("reshape, and a layer for each token", |blueprint| {
        let layers = blueprint.linear_by_token("own", 3, 7, 7);
        on_rows(blueprint, move |backend, [a, ..]| {
            let tokens = backend.reshape(a, 3);
            let tokens = backend.linear_by_token(tokens, layers);
            backend.reshape(tokens, 1)
        })
    }),
    ("rescale into an ensemble", |blueprint| {
        let [first, second, bias] =
            ["first", "second", "bias"].map(|name| blueprint.learned(name, 4, WIDTH, Start::Constant(0.0)));
        let dropout = blueprint.dropout(DROPOUT);
        on_rows(blueprint, move |backend, [a, ..]| {
            let members = backend.rescale(a, first, None, Identity);
            backend.rescale(members, second, Some(bias), Relu(dropout))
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
        (
            json!({ "transformer": { "preset": "original", "layers": 3, "width": 6, "heads": 2, "feed_forward": 5 } }),
            true,
        ),
        (json!({ "tabm": { "members": 3, "hidden": [9, 5] } }), false),
        (json!({ "tabnet": { "steps": 2, "width": 2, "ghost_batch_size": 40 } }), false),
        (
            json!({ "tab-transformer": { "layers": 2, "width": 6, "heads": 2, "feed_forward": 5, "hidden": [7] } }),
            false,
        ),
        (json!({ "saint": { "layers": 2, "width": 4, "heads": 2, "feed_forward": 3, "context": 11 } }), false),
    ];
    let networks = architectures.into_iter().map(|(shape, gated)| {
        let architecture: Architecture = serde_json::from_value(shape.clone()).unwrap();
        (shape.to_string(), architecture.build(Blueprint::new(widths.to_vec(), 3, gated), DROPOUT).unwrap())
    });
    OPERATIONS.iter().map(operation).chain(networks).collect()
}
