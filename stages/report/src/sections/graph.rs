//! The pipeline as a picture. A run of stages with no branch in it is stacked, and each branching starts a column.

use foldwise_api::StageInfo;

use crate::plot::lettering::{self, NORMAL, SMALL};
use crate::plot::{Align, Axis, FULL_WIDTH, Figure, Panel, Point, ink};

const BOX: f64 = 32.0;
/// From one stage of a stack to the next.
const STEP: f64 = 42.0;
const BETWEEN_COLUMNS: f64 = 40.0;
const NARROWEST: f64 = 110.0;

pub fn figure(stages: &[StageInfo]) -> Figure {
    let parents = |stage: &StageInfo| -> Vec<usize> {
        stage.from.iter().filter_map(|from| stages.iter().position(|it| it.name == *from)).collect()
    };
    let parents: Vec<Vec<usize>> = stages.iter().map(parents).collect();
    let gathers = |stage: usize| matches!(stages[stage].kind, "evaluate" | "explain" | "significance-test");

    // Stages come parents first, and those that gather folds go to the right of all the others.
    let mut columns = vec![0; stages.len()];
    let mut stacks: Vec<Vec<usize>> = Vec::new();
    let (fitted, gathering): (Vec<usize>, Vec<usize>) = (0..stages.len()).partition(|&stage| !gathers(stage));
    for &stage in fitted.iter().chain(&gathering) {
        let only_child = |parent: usize| parents.iter().filter(|it| it.contains(&parent)).count() == 1;
        let above = match parents[stage][..] {
            [parent] if only_child(parent) && gathers(parent) == gathers(stage) => Some(parent),
            _ => None,
        };
        match stacks.iter_mut().find(|stack| stack.last().copied() == above) {
            Some(stack) => {
                columns[stage] = columns[stack[0]];
                stack.push(stage);
            }
            None => {
                let before = parents[stage].iter().chain(fitted.iter().filter(|_| gathers(stage)));
                columns[stage] = before.map(|&other| columns[other] + 1).max().unwrap_or(0);
                stacks.push(vec![stage]);
            }
        }
    }

    // Each stack starts level with its parents if there is room, and else below the stack before it.
    let count = columns.iter().max().map_or(1, |last| last + 1);
    let mut tops = vec![0.0; stages.len()];
    for column in 0..count {
        let level = |stack: &Vec<usize>| {
            parents[stack[0]].iter().map(|&it| tops[it]).sum::<f64>() / parents[stack[0]].len().max(1) as f64
        };
        let mut wanted: Vec<_> =
            stacks.iter().filter(|it| columns[it[0]] == column).map(|it| (level(it), it)).collect();
        wanted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let lift = wanted.iter().map(|it| it.1.len() as f64 * STEP).sum::<f64>() / 2.0 - STEP / 2.0;
        let mut free = 0.0_f64;
        for (level, stack) in wanted {
            let top = free.max(level - lift);
            stack.iter().enumerate().for_each(|(place, &stage)| tops[stage] = top + place as f64 * STEP);
            free = top + stack.len() as f64 * STEP + if stack.len() > 1 { 12.0 } else { 0.0 };
        }
    }

    let room = (FULL_WIDTH - 28.0 + BETWEEN_COLUMNS) / count as f64 - BETWEEN_COLUMNS;
    let width = room.clamp(NARROWEST, 230.0);
    let whole = (
        count as f64 * (width + BETWEEN_COLUMNS) - BETWEEN_COLUMNS,
        tops.iter().fold(0.0, |it, top| top.max(it)) + BOX,
    );
    let corner = |stage: usize| (columns[stage] as f64 * (width + BETWEEN_COLUMNS), tops[stage]);
    let mut panel = Panel::new("", Axis::hidden(0.0, whole.0), Axis::hidden(whole.1, 0.0));
    for (stage, parents) in parents.iter().enumerate() {
        for &parent in parents {
            let (from, to) = (corner(parent), corner(stage));
            if columns[parent] == columns[stage] {
                panel.line([(from.0 + width / 2.0, from.1 + BOX), (to.0 + width / 2.0, to.1)], ink::MUTED, 1.0);
            } else {
                panel.line(
                    curve((from.0 + width, from.1 + BOX / 2.0), (to.0, to.1 + BOX / 2.0)),
                    ink::translucent(ink::MUTED, 0.7),
                    1.0,
                );
            }
        }
    }
    for (place, stage) in stages.iter().enumerate() {
        let ((x, y), colour) = (corner(place), if gathers(place) { ink::RED } else { ink::BLUE });
        panel.rectangle((x, y), (x + width, y + BOX), ink::blend(ink::PAPER, colour, 0.1));
        panel.rectangle((x, y), (x + 3.0, y + BOX), colour);
        for (text, down, size, colour) in
            [(&*stage.name, 10.0, NORMAL, ink::TEXT), (stage.kind, 23.0, SMALL - 1.0, ink::MUTED)]
        {
            panel.label(
                (x + 5.0, y + down),
                lettering::shortened(text, size, width - 14.0),
                Align::Start,
                size,
                colour,
            );
        }
    }
    Figure::single(panel, whole.0 + 28.0).with_height(whole.1)
}

/// Runs level, then bends in the gap before its end.
fn curve(from: Point, to: Point) -> impl Iterator<Item = Point> {
    let bend = (0..=12).map(move |step| {
        let along = f64::from(step) / 12.0;
        (to.0 - (1.0 - along) * BETWEEN_COLUMNS, from.1 + (to.1 - from.1) * along * along * (3.0 - 2.0 * along))
    });
    std::iter::once(from).chain(bend)
}
