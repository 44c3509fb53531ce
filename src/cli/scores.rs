//! The table of scores that closes a run.

use foldwise_analysis::metrics::Metric;
use foldwise_analysis::paired::Spread;

use super::grid::Grid;
use crate::lock::{Block, Measured};
use crate::{NodeId, Run};

/// What terminals and pull requests have room for.
pub const HEADLINE: [Metric; 5] = [Metric::Accuracy, Metric::MacroF1, Metric::Auroc, Metric::LogLoss, Metric::Ece];
const MOST_ROWS: usize = 40;

/// The models that were gathered or, if none were, all that ran. The best AUROC comes first.
pub fn table(run: &Run) -> String {
    let nodes = &run.results.plan.pipeline.nodes;
    let mut models: Vec<NodeId> = run.stages.iter().flat_map(|&stage| nodes[stage].models.clone()).collect();
    if models.is_empty() {
        models = run.stages.iter().copied().filter(|&stage| nodes[stage].is_model()).collect();
    }
    models.sort_by_key(|&model| &nodes[model].name);
    models.dedup();
    models.retain(|&model| run.results.is_complete(model));
    let scored = |model: NodeId| {
        let measured = Block::of(&run.results, model).measured;
        (Spread::of(&measured.defined(Metric::Auroc)).mean.max(0.0), &nodes[model].name, measured)
    };
    let mut models: Vec<_> = models.into_iter().map(scored).collect();
    models.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut grid = Grid::new([("model", false)].into_iter().chain(HEADLINE.map(|metric| (metric.name(), true))));
    for (_, name, measured) in models.iter().take(MOST_ROWS) {
        grid.push([name.to_string()].into_iter().chain(HEADLINE.map(|metric| cell(measured, metric))));
    }
    match models.len() {
        0 => String::new(),
        1..=MOST_ROWS => format!("{}(mean ± SD over folds)\n", grid.text()),
        all => format!("{}(mean ± SD over folds; the best {MOST_ROWS} of {all} models)\n", grid.text()),
    }
}

fn cell(measured: &Measured, metric: Metric) -> String {
    let Spread { count, mean, sd } = Spread::of(&measured.defined(metric));
    let value = match count {
        0 => return "undefined".into(),
        1 => format!("{mean:.4}"),
        _ => format!("{mean:.4} ± {sd:.4}"),
    };
    if count == measured.folds.len() { value } else { format!("{value} ({count} of {} folds)", measured.folds.len()) }
}
