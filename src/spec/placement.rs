//! Which stage may follow which. This is where leakage is rejected, before any data is read.

use foldwise_api::{Placement, Problem, Stage, Upstream};

use super::diagnostics::{Diagnostic, Diagnostics, Span};
use super::{Node, NodeId, lineage};

/// Whether `child` can take `parent` as `from`.
fn accepts(child: &Stage, parent: &Node) -> bool {
    match child {
        Stage::Source(_) => false,
        Stage::Split(_) => matches!(parent.stage, Stage::Source(_)),
        Stage::Transform(_) | Stage::Resample(_) | Stage::Model(_) => {
            matches!(parent.stage, Stage::Split(_)) || parent.passes_rows()
        }
        Stage::Search(_) => matches!(parent.stage, Stage::Model(_)),
        Stage::Combine(_) | Stage::Explain(_) => parent.is_model(),
        Stage::Summary(_) => gathers(child, &parent.stage, parent.kind.name),
    }
}

/// Whether a summary can take a stage of the kind `parent_kind` as `from`.
pub fn gathers(summary: &Stage, parent: &Stage, parent_kind: &str) -> bool {
    match summary {
        Stage::Summary(summary) if !summary.gathers_kinds().is_empty() => {
            summary.gathers_kinds().contains(&parent_kind)
        }
        _ => parent.is_model(),
    }
}

/// Whether the stage takes all its parent's variants at once, and does not follow each.
pub fn joins_variants(stage: &Stage) -> bool {
    matches!(stage, Stage::Summary(_)) || matches!(stage, Stage::Combine(combiner) if combiner.takes_several())
}

fn accepted(child: &Stage) -> String {
    match child {
        Stage::Source(_) => "no other stage".into(),
        Stage::Split(_) => "a `load` stage".into(),
        Stage::Transform(_) | Stage::Resample(_) | Stage::Model(_) => {
            "a `split`, or a step below one that passes rows on".into()
        }
        Stage::Summary(summary) if !summary.gathers_kinds().is_empty() => {
            format!("a stage of kind `{}`", summary.gathers_kinds().join("` or `"))
        }
        Stage::Search(_) => "a model that is fitted on rows, and not a search, a calibration or an ensemble".into(),
        _ => "a model".into(),
    }
}

/// Reports what is wrong with the node's place, and says whether stages below it can still be checked.
pub fn check(node: &Node, from: &Span, nodes: &[Node], diagnostics: &mut Diagnostics) -> bool {
    let (name, kind) = (&node.bare_name, node.kind.name);
    let gathers = matches!(node.stage, Stage::Explain(_) | Stage::Summary(_));
    let help = format!("`{kind}` takes as `from` {}", accepted(&node.stage));
    if node.parents.is_empty() && !matches!(node.stage, Stage::Source(_)) {
        diagnostics.error(from, format!("`{name}` needs a `from`"), help);
        return false;
    }
    if node.parents.len() > 1 && !gathers && !node.takes_several() {
        diagnostics.error(
            from,
            format!("`{name}` takes one stage as `from`"),
            "to try several, write `each: { from: [a, b] }`",
        );
        return false;
    }
    let misfits: Vec<&Node> =
        node.parents.iter().map(|&id| &nodes[id]).filter(|it| !accepts(&node.stage, it)).collect();
    for parent in &misfits {
        if node.is_fitted() && matches!(parent.stage, Stage::Source(_)) {
            let message =
                format!("`{name}` ({kind}) is fitted above `split`, so it would leak test rows into training");
            let help = format!("split `{}` first, and take `from` that split", parent.bare_name);
            diagnostics.error(from, message, help);
        } else {
            diagnostics.error(
                from,
                format!("`{name}` cannot follow `{}` ({})", parent.bare_name, parent.kind.name),
                &help,
            );
        }
    }
    let mut members = node.parents.iter().map(|&id| &nodes[id]).filter(|_| node.takes_several() && misfits.is_empty());
    if let Some(stray) = members.find(|member| member.split != node.split) {
        let first = &nodes[node.parents[0]].name;
        let message =
            format!("`{name}` cannot combine `{first}` and `{}`, which are under different splits", stray.name);
        diagnostics.error(from, message, "put all its models under one `split`");
        return false;
    }
    if misfits.is_empty() && node.sound {
        check_validation_rows(node, nodes, diagnostics);
        let upstream = if gathers { &node.models } else { &node.parents };
        let placement = below(upstream, nodes);
        (node.kind.problems)(&node.settings, &placement).into_iter().for_each(|it| diagnostics.push(node.locate(it)));
    }
    misfits.is_empty()
}

fn check_validation_rows(node: &Node, nodes: &[Node], diagnostics: &mut Diagnostics) {
    let Some(split) = node.split.and_then(|id| nodes.get(id)).filter(|split| split.sound) else { return };
    let setting = match &node.stage {
        _ if split.has_validation() => return,
        Stage::Combine(combiner) if combiner.needs_validation() => None,
        Stage::Model(learner) if learner.needs_validation().is_some() => learner.needs_validation(),
        _ => return,
    };
    let (name, split) = (&node.bare_name, &split.bare_name);
    let purpose = setting.map(|setting| format!(" for `{setting}`")).unwrap_or_default();
    let message = format!("`{name}` needs validation rows{purpose}, and the split `{split}` has none");
    let or = if setting.is_none() { ", or set `held_out: inner`" } else { "" };
    let help = format!("add `validation: 0.1` to `{split}`{or}");
    diagnostics.push(node.locate(Problem::error(setting.unwrap_or("kind"), message, help)));
}

pub fn below(upstream: &[NodeId], nodes: &[Node]) -> Placement {
    Placement { upstream: upstream.iter().map(|&id| describe(id, nodes)).collect() }
}

fn describe(id: NodeId, nodes: &[Node]) -> Upstream {
    let (repeats, folds) = nodes[id].folds_among(nodes);
    let kinds = lineage(id, nodes).iter().map(|&id| nodes[id].kind.name).collect();
    Upstream { name: nodes[id].name.clone(), kinds, folds, repeats }
}

impl Node {
    /// Points a problem at its setting or, if that is not written, at the stage's name.
    pub fn locate(&self, problem: Problem) -> Diagnostic {
        let span = self.written.get(problem.setting).map_or(&self.span, |value| &value.span).clone();
        Diagnostic { span, message: problem.message, help: problem.help, is_warning: problem.is_warning }
    }
}
