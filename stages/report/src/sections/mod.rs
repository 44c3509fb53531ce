//! What the report says, in the order in which it says it.

mod answer;
mod choices;
mod curves;
mod data;
mod distributions;
mod explanations;
mod external;
mod graph;
mod grids;
mod local;
mod methods;
mod provenance;
mod scores;
mod significance;
mod training;

use anyhow::Result;

use crate::page::Page;
use crate::sources::Sources;

pub fn write(sources: &Sources) -> Result<Page> {
    let title = sources.settings.title.as_deref().unwrap_or(sources.study.name());
    let mut page = Page::new(title, &answer::summary(sources));
    answer::write(sources, &mut page)?;

    page.section("Scores");
    for board in &sources.boards {
        if sources.boards.len() > 1 {
            page.heading(&format!("Stage {}", crate::words::name(&board.stage.name)));
        }
        if !board.is_repeat {
            scores::write(sources, board, &mut page)?;
            curves::write(sources, board, &mut page)?;
        }
        external::write(sources, board, &mut page)?;
        scores::write_subgroups(sources, board, &mut page)?;
    }
    page.section("Tests");
    significance::write(sources, &mut page)?;
    page.section("Explanations");
    explanations::write(sources, &mut page)?;
    page.section("Data");
    data::write(sources, &mut page)?;
    page.section("Training");
    choices::write(sources, &mut page)?;
    training::write(sources, &mut page)?;
    page.section("Methods");
    methods::write(sources, &mut page)?;
    page.section("Pipeline");
    provenance::write(sources, &mut page)?;
    Ok(page)
}
