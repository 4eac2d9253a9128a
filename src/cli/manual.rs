//! The manual page, made from the same definitions as `--help`. It is one page: a page for each
//! command, as clap_mangen writes them, would repeat every setting each time.

use clap::{Arg, Command};
use roff::{Inline, Roff, bold, italic, line_break, roman};

const DESCRIPTION: [&str; 2] = [
    "Tollpost lets people connect AI assistants to their documents, or to your own MCP servers, and \
     records every call in a signed log.",
    "Commands work on the store directly, with or without a running server. Give them the server's \
     settings, and run them as its user. For the service of the Debian package, tollpost-admin(8) \
     does both.",
];
const PRECEDENCE: &str = "Every command takes every setting. A flag overrides a variable, which \
    overrides a key in the --config file, which overrides the default.";
const EXIT_STATUSES: [(&str, &str); 3] = [
    ("0", "Success"),
    ("1", "A refusal, a failed check or another error"),
    ("2", "Wrong usage, or a bad setting"),
];
const NO_DATE: &str = r#""""#;
const SEE_ALSO: &str = "The full manual starts at README.md, in /usr/share/doc/tollpost or \
    /usr/local/share/doc/tollpost.";

pub fn render(program: Command) -> String {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let version = program.render_version();
    let mut page = Roff::new();
    page.control("TH", ["TOLLPOST", "1", NO_DATE, version.trim_end()]);
    // Flags and paths must not be hyphenated, and lines with long ones cannot be justified.
    page.control("nh", []).control("ad", ["l"]);
    page.control("SH", ["NAME"]).text([roman(format!("tollpost - {}", about(&program)))]);
    page.control("SH", ["SYNOPSIS"]).text([roman(usage(&mut program))]);
    page.control("SH", ["DESCRIPTION"]);
    for paragraph in DESCRIPTION {
        page.control("PP", []).text([roman(paragraph)]);
    }

    page.control("SH", ["COMMANDS"]);
    program.get_subcommands_mut().for_each(|command| describe_command(&mut page, command));

    let (settings, options): (Vec<_>, Vec<_>) =
        program.get_arguments().partition(|argument| argument.get_env().is_some());
    page.control("SH", ["OPTIONS"]);
    options.into_iter().for_each(|option| describe_argument(&mut page, option));
    page.control("SH", ["SETTINGS"]).text([roman(PRECEDENCE)]);
    for setting in settings {
        describe_argument(&mut page, setting);
        page.text(other_names(setting));
    }

    page.control("SH", ["EXIT STATUS"]);
    for (status, meaning) in EXIT_STATUSES {
        page.control("TP", []).text([bold(status)]).text([roman(meaning)]);
    }
    page.control("SH", ["SEE ALSO"]).text([roman(SEE_ALSO)]);
    // Plain groff does not read UTF-8.
    page.render().replace('…', "...")
}

fn describe_command(page: &mut Roff, command: &mut Command) {
    if command.has_subcommands() {
        return command.get_subcommands_mut().for_each(|inner| describe_command(page, inner));
    }
    page.control("TP", []).text([bold(usage(command))]).text([roman(about(command))]);
    page.control("RS", []);
    command
        .get_arguments()
        .filter(|argument| !argument.is_global_set() && argument.get_id() != "help")
        .filter(|argument| argument.get_help().is_some())
        .for_each(|argument| {
            describe_argument(page, argument);
            if argument.get_env().is_some() {
                page.text(variable(argument));
            }
        });
    page.control("RE", []);
}

fn describe_argument(page: &mut Roff, argument: &Arg) {
    let mut text = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices = Vec::from_iter(choices.iter().map(|choice| choice.get_name()));
        if !choices.is_empty() {
            text += &format!(" [values: {}]", choices.join(", "));
        }
        if let [default] = argument.get_default_values()
            && !argument.is_hide_default_value_set()
        {
            text += &format!(" [default: {}]", default.display());
        }
    }
    page.control("TP", []).text([bold(argument.to_string())]).text([roman(text.trim_start())]);
}

/// Only its name, since its value may be a secret.
fn variable(argument: &Arg) -> Vec<Inline> {
    let name = argument.get_env().unwrap_or_default().to_string_lossy();
    vec![line_break(), roman("Variable: "), italic(name)]
}

fn other_names(setting: &Arg) -> Vec<Inline> {
    let mut names = variable(setting);
    if setting.get_id() != "config" {
        names.extend([roman(". Key: "), italic(setting.get_id().as_str())]);
    }
    names
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

fn usage(command: &mut Command) -> String {
    command.render_usage().to_string().trim_start_matches("Usage: ").to_owned()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    fn names_in(command: &Command, path: &str) -> Vec<String> {
        let path = format!("{path}{} ", command.get_name());
        let flags = command.get_arguments().filter_map(Arg::get_long);
        let variables = command.get_arguments().filter_map(Arg::get_env);
        let mut names = vec![path.trim_end().to_owned()];
        names.extend(flags.map(|flag| format!("--{flag}")));
        names.extend(variables.map(|variable| variable.display().to_string()));
        names.extend(command.get_subcommands().flat_map(|inner| names_in(inner, &path)));
        names
    }

    #[test]
    fn the_page_names_every_command_flag_and_variable() {
        let page = render(Cli::command()).replace(r"\-", "-");
        let names = names_in(&Cli::command(), "");
        assert!(names.contains(&"tollpost user add".to_owned()));
        let missing = Vec::from_iter(names.iter().filter(|name| !page.contains(*name)));
        assert!(missing.is_empty(), "{missing:?}");
        assert!(page.is_ascii());
    }
}
