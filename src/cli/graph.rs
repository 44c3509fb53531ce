//! `foldwise graph`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{Context, PipelineArguments};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: PipelineArguments,
    #[arg(long, default_value = "mermaid")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Mermaid,
    /// For Graphviz
    Dot,
}

pub fn run(arguments: &Arguments, context: &mut Context) -> Result<()> {
    let (pipeline, _) = arguments.source.open(context)?;
    let (opening, arrow, closing) = match arguments.format {
        Format::Mermaid => ("flowchart TD", "-->", ""),
        Format::Dot => ("digraph pipeline {\n    node [shape=box, style=rounded]", "->", "}\n"),
    };
    writeln!(context.out, "{opening}")?;
    for (id, node) in pipeline.nodes.iter().enumerate() {
        let (name, kind) = (&node.name, node.kind.name);
        match arguments.format {
            Format::Mermaid => writeln!(context.out, "    s{id}[\"{}<br/><i>{kind}</i>\"]", as_mermaid_text(name))?,
            Format::Dot => {
                let name = name.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
                writeln!(context.out, "    s{id} [label=\"{name}\\n{kind}\"]")?;
            }
        }
        node.parents.iter().try_for_each(|parent| writeln!(context.out, "    s{parent} {arrow} s{id}"))?;
    }
    Ok(write!(context.out, "{closing}")?)
}

fn as_mermaid_text(name: &str) -> String {
    name.chars().map(|it| if "\"<>&#`*\\".contains(it) { format!("#{};", u32::from(it)) } else { it.into() }).collect()
}
