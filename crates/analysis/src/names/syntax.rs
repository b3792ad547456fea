//! A name as paths and signs, with the differences between spellings of one type removed.

/// Deeper template arguments are compared as plain signs and words.
const MAX_NESTING: usize = 100;
const KEYWORDS: [&str; 4] = ["struct", "class", "union", "enum"];
const QUALIFIERS: [&str; 2] = ["const", "volatile"];
const BUILTIN_WORDS: [&str; 8] = ["signed", "unsigned", "short", "long", "int", "char", "double", "__int128"];

#[derive(Debug)]
pub enum Term {
    Path(Vec<Segment>),
    Sign(String),
}

#[derive(Debug)]
pub struct Segment {
    pub word: String,
    pub arguments: Option<Vec<Vec<Term>>>,
}

pub fn without_keyword(text: &str) -> &str {
    let rest = |keyword: &&str| text.strip_prefix(keyword)?.strip_prefix(' ');
    KEYWORDS.iter().find_map(rest).map_or(text, str::trim_start)
}

/// Whether a word is an integer type that compilers spell in more than one way.
pub fn is_builtin(word: &str) -> bool {
    word.split(' ').all(|word| BUILTIN_WORDS.contains(&word))
}

pub fn parse(text: &str) -> Vec<Term> {
    let mut parser = Parser { rest: text.trim_start() };
    let mut terms = parser.terms(0);
    while let Some(sign) = parser.next() {
        terms.push(Term::Sign(sign.into()));
        terms.extend(parser.terms(0));
    }
    terms
}

pub fn write(terms: &[Term], text: &mut String) {
    for term in terms {
        match term {
            Term::Sign(sign) => text.push_str(sign),
            Term::Path(path) => {
                text.extend(text.ends_with(is_word_part).then_some(' '));
                for (index, Segment { word, arguments }) in path.iter().enumerate() {
                    text.extend([if index == 0 { "" } else { "::" }, word]);
                    for (index, argument) in arguments.iter().flatten().enumerate() {
                        text.push(if index == 0 { '<' } else { ',' });
                        write(argument, text);
                    }
                    text.extend(arguments.is_some().then_some('>'));
                }
            }
        }
    }
}

struct Parser<'t> {
    rest: &'t str,
}

fn is_word_part(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '$' | '.')
}

fn is_word(token: &str) -> bool {
    token.starts_with(is_word_part) || token.len() > 1 && token.starts_with(['{', '('])
}

impl<'t> Parser<'t> {
    fn peek(&self) -> Option<&'t str> {
        let rest = self.rest;
        let word_end = |from: usize| {
            rest[from..].find(|letter| !is_word_part(letter)).map_or(rest.len(), |end| from + end)
        };
        let length = match rest.chars().next()? {
            '{' => rest.find('}').map_or(1, |end| end + 1),
            '(' if rest.starts_with("(anonymous") => rest.find(')').map_or(1, |end| end + 1),
            '\'' => word_end(1) + usize::from(rest[word_end(1)..].starts_with('\'')),
            _ if rest.starts_with("::") || rest.starts_with("->") => 2,
            first if is_word_part(first) => word_end(0),
            first => first.len_utf8(),
        };
        Some(&rest[..length])
    }

    fn next(&mut self) -> Option<&'t str> {
        let token = self.peek()?;
        self.rest = self.rest[token.len()..].trim_start();
        Some(token)
    }

    fn take(&mut self, token: &str) -> bool {
        self.peek() == Some(token) && self.next().is_some()
    }

    /// Reads up to the `,` or `>` that ends a template argument.
    fn terms(&mut self, nesting: usize) -> Vec<Term> {
        let mut terms = Vec::new();
        let mut brackets = 0usize;
        // Where the current run of words starts: `char const` and `const char` are one type.
        let mut run = 0;
        while let Some(token) = self.peek() {
            match token {
                "," | ">" if brackets == 0 => break,
                _ if is_word(token) && !KEYWORDS.contains(&token) && !QUALIFIERS.contains(&token) => {
                    terms.push(Term::Path(self.path(nesting)));
                    continue;
                }
                _ if QUALIFIERS.contains(&token) => terms.insert(run, Term::Sign(token.into())),
                // Debug info keeps no lifetimes.
                _ if is_word(token) || token == "::" || token.starts_with('\'') && !token.ends_with('\'') => {
                }
                _ => {
                    brackets = (brackets + usize::from(matches!(token, "(" | "[")))
                        .saturating_sub(usize::from(matches!(token, ")" | "]")));
                    terms.push(Term::Sign(token.into()));
                    run = terms.len();
                }
            }
            self.next();
        }
        terms
    }

    fn path(&mut self, nesting: usize) -> Vec<Segment> {
        let mut path = Vec::new();
        while let Some(word) = self.word() {
            let arguments = (nesting < MAX_NESTING && self.take("<")).then(|| self.arguments(nesting + 1));
            path.push(Segment { word, arguments: arguments.filter(|arguments| !arguments.is_empty()) });
            if !self.take("::") {
                break;
            }
        }
        path
    }

    fn arguments(&mut self, nesting: usize) -> Vec<Vec<Term>> {
        let mut arguments = Vec::new();
        loop {
            arguments.extend(Some(self.terms(nesting)).filter(|terms| !terms.is_empty()));
            if self.next() != Some(",") {
                return arguments;
            }
        }
    }

    fn word(&mut self) -> Option<String> {
        let first = self.peek().filter(|token| is_word(token))?;
        if !is_builtin(first) {
            self.next();
            let is_number = first.starts_with(|letter: char| letter.is_ascii_digit());
            return Some(
                if is_number { first.trim_end_matches(['u', 'U', 'l', 'L']) } else { first }.to_owned(),
            );
        }
        let mut words: Vec<&str> =
            std::iter::from_fn(|| self.peek().filter(|word| is_builtin(word)).and_then(|_| self.next()))
                .collect();
        let is_char = words.contains(&"char");
        words.retain(|word| *word != "int" && (is_char || *word != "signed"));
        words.sort_unstable();
        Some(if words.is_empty() { "int".into() } else { words.join(" ") })
    }
}
