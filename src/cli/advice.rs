//! Advice for commands that read a table without a pipeline.

use clap::{Args, Command};

use super::grid::printable;

/// `load` words its advice for a pipeline, so this adds the options that stand for the settings that it names.
pub fn with_options<Arguments: Args>(name: &'static str, error: &anyhow::Error) -> String {
    let (command, message) = (Arguments::augment_args(Command::new(name)), &format!("{error:#}"));
    let option = |quoted: &str| {
        let (name, value) = quoted.split_once(": ").map_or((quoted, None), |(name, value)| (name, Some(value)));
        let option = command.get_arguments().find(|it| it.get_id() == name && it.get_action().takes_values())?;
        let placeholder = option.get_value_names()?.first()?.as_str();
        let value = value.filter(|value| !value.starts_with(['{', '['])).unwrap_or(placeholder);
        Some(format!("--{} {value}", option.get_long()?))
    };
    let mut options: Vec<String> = message.split('`').skip(1).step_by(2).filter_map(option).collect();
    options.dedup();
    match options.is_empty() {
        true => printable(message).into_owned(),
        false => format!("{}\nhelp: `{name}` takes {}", printable(message), printable(&options.join(", "))),
    }
}
