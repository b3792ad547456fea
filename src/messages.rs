//! Messages on standard error. A message is one line, so that a name with a line break cannot start another,
//! unless it quotes a compiler or a parser.

use std::io::{self, Write};

use memlens_report::text::printable;

use crate::{compile, terminal};

/// Writes a message of one line.
pub fn complain(message: &str) {
    write(&printable(message));
}

/// Writes a message that has lines of its own.
pub fn complain_in_lines(message: &str) {
    write(&printable_lines(message));
}

/// Writes an error and its causes.
pub fn complain_of(error: &anyhow::Error) {
    let describe = |cause: &(dyn std::error::Error + 'static)| {
        let has_lines = cause.is::<toml::de::Error>()
            || matches!(cause.downcast_ref(), Some(compile::Error::Rejected { .. }));
        let text = cause.to_string();
        if has_lines { printable_lines(&text) } else { printable(&text).into_owned() }
    };
    write(&error.chain().map(describe).collect::<Vec<_>>().join(": "));
}

fn printable_lines(text: &str) -> String {
    // Compilers and clap repeat an argument as it is.
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let broken = words.filter(|word| word.trim().contains('\n'));
    let text = broken.fold(text.to_owned(), |text, word| text.replace(&word, &printable(&word)));
    let lines: Vec<_> =
        text.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned()).collect();
    lines.join("\n")
}

fn write(message: &str) {
    terminal::stop_progress();
    let _ = writeln!(io::stderr(), "memlens: {message}");
}
