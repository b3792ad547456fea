//! Writing for a terminal. Names and strings come from the user's program, so no control character gets through.

mod quoting;
mod table;
mod words;

use std::fmt::Write;

use anstyle::AnsiColor;

pub(crate) use self::quoting::json;
pub use self::quoting::{markdown, printable, shell_words, toml_key, toml_string};
pub use self::table::{Column, Table};
pub use self::words::{bits, count, cut, grouped, hex_bytes, list, offer};

/// What a piece of text is, which decides its colour in every command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Names of members and variables, and anything else.
    Plain,
    /// What a block of output is about.
    Title,
    /// A type.
    Type,
    /// A value, such as a number or what a pointer holds.
    Value,
    /// Bytes that hold nothing.
    Padding,
    /// Bytes that the compiler added, such as a tag or a return address.
    Hidden,
    /// Explanations, column headings, and places in the source or in memory.
    Note,
    /// Something that may mislead if it is overlooked.
    Warning,
}

impl Style {
    fn ansi(self) -> anstyle::Style {
        match self {
            Self::Plain => anstyle::Style::new(),
            Self::Title => anstyle::Style::new().bold(),
            Self::Type => AnsiColor::Cyan.on_default(),
            Self::Value => AnsiColor::Green.on_default(),
            Self::Padding => AnsiColor::Yellow.on_default(),
            Self::Hidden => AnsiColor::Magenta.on_default(),
            Self::Note => anstyle::Style::new().dimmed(),
            Self::Warning => AnsiColor::Red.on_default(),
        }
    }
}

/// Lines of text being put together.
#[derive(Debug)]
pub struct Text {
    buffer: String,
    colour: bool,
}

impl Text {
    /// Starts with nothing.
    pub fn new(colour: bool) -> Self {
        Self { buffer: String::new(), colour }
    }

    /// Adds text to the line.
    pub fn add(&mut self, style: Style, text: &str) -> &mut Self {
        self.add_printable(style, &printable(text))
    }

    /// Adds text without a style.
    pub fn plain(&mut self, text: &str) -> &mut Self {
        self.add(Style::Plain, text)
    }

    /// Makes room for so many more bytes.
    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.buffer.reserve(bytes);
    }

    /// Names the member of an archive that holds what was just written, if there is one.
    pub fn in_member(&mut self, member: Option<&str>) -> &mut Self {
        match member {
            Some(member) => self.add(Style::Note, " in ").add(Style::Note, member),
            None => self,
        }
    }

    /// Adds spaces.
    pub fn pad(&mut self, mut count: usize) -> &mut Self {
        const SPACES: &str = "                                                                ";
        while count > 0 {
            let step = count.min(SPACES.len());
            self.buffer.push_str(&SPACES[..step]);
            count -= step;
        }
        self
    }

    /// Ends the line.
    pub fn end_line(&mut self) -> &mut Self {
        self.buffer.push('\n');
        self
    }

    /// Adds text and ends the line.
    pub fn line(&mut self, style: Style, text: &str) -> &mut Self {
        self.add(style, text).end_line()
    }

    /// All that was added.
    pub fn finish(self) -> String {
        self.buffer
    }

    /// Adds text that is known to hold no control character.
    pub(crate) fn add_printable(&mut self, style: Style, text: &str) -> &mut Self {
        if self.colour && style != Style::Plain && !text.is_empty() {
            let style = style.ansi();
            let _ = write!(self.buffer, "{style}{text}{style:#}");
        } else {
            self.buffer.push_str(text);
        }
        self
    }
}
