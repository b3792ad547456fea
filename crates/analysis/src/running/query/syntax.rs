//! Reads a query: an address, or a path as C, C++ and Rust write one.

/// How deep a query may nest.
const MAX_DEPTH: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Term<'q> {
    Name(&'q str),
    Number(u64),
    Register(&'q str),
    Block(u64),
    Member(Box<Self>, &'q str),
    Index(Box<Self>, Box<Self>),
    Target(Box<Self>),
    AddressOf(Box<Self>),
    /// To a pointer to the named type.
    Cast(&'q str, Box<Self>),
    /// With whether the right side is subtracted.
    Sum(Box<Self>, Box<Self>, bool),
    /// So many objects in a row, as gdb's `@` has it.
    Repeat(Box<Self>, Box<Self>),
}

impl<'q> Term<'q> {
    /// The names that it starts from, from left to right.
    pub fn names(&self) -> Vec<&'q str> {
        match self {
            Self::Name(name) => vec![name],
            Self::Number(_) | Self::Register(_) | Self::Block(_) => Vec::new(),
            Self::Member(inner, _) | Self::Target(inner) | Self::AddressOf(inner) | Self::Cast(_, inner) => {
                inner.names()
            }
            Self::Index(left, right) | Self::Sum(left, right, _) | Self::Repeat(left, right) => {
                [left.names(), right.names()].concat()
            }
        }
    }
}

struct Parser<'q> {
    rest: &'q str,
    depth: usize,
}

/// The query, or else the part of it that makes no sense.
pub(super) fn parse(text: &str) -> Result<Term<'_>, &str> {
    let mut parser = Parser { rest: text, depth: 0 };
    parser.whole().filter(|_| parser.rest.trim().is_empty()).ok_or(parser.rest.trim())
}

impl<'q> Parser<'q> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn deeper(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth < MAX_DEPTH).then_some(())
    }

    fn whole(&mut self) -> Option<Term<'q>> {
        let mut left = self.unary()?;
        while let Some(is_minus) = self.eat("+").then_some(false).or_else(|| self.eat("-").then_some(true)) {
            left = Term::Sum(left.into(), self.unary()?.into(), is_minus);
        }
        Some(if self.eat("@") { Term::Repeat(left.into(), self.unary()?.into()) } else { left })
    }

    fn unary(&mut self) -> Option<Term<'q>> {
        self.deeper()?;
        if self.eat("*") {
            return Some(Term::Target(self.unary()?.into()));
        } else if self.eat("&") {
            return Some(Term::AddressOf(self.unary()?.into()));
        } else if self.eat("-") {
            return Some(Term::Sum(Term::Number(0).into(), self.unary()?.into(), true));
        } else if let Some((inside, after)) =
            self.rest.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')'))
            && let Some(name) = inside.trim_end().strip_suffix('*').filter(|name| !name.contains('('))
        {
            self.rest = after;
            return Some(Term::Cast(name.trim(), self.unary()?.into()));
        }
        let mut term = self.primary()?;
        loop {
            if self.eat(".") || self.eat("->") {
                term = Term::Member(term.into(), self.word()?);
            } else if self.eat("[") {
                term = Term::Index(term.into(), self.whole()?.into());
                self.eat("]").then_some(())?;
            } else {
                return Some(term);
            }
            self.deeper()?;
        }
    }

    fn primary(&mut self) -> Option<Term<'q>> {
        if self.eat("(") {
            return self.whole().filter(|_| self.eat(")"));
        } else if self.eat("$") {
            return self.word().map(Term::Register);
        } else if self.eat("heap#") || self.eat("mapping#") {
            return self.word()?.parse().ok().map(Term::Block);
        }
        let before = self.rest;
        let word = self.word()?;
        let number = match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
            _ if !word.starts_with(|first: char| first.is_ascii_digit()) => return Some(Term::Name(word)),
            Some(digits) => u64::from_str_radix(digits, 16),
            None => word.parse(),
        };
        self.rest = if number.is_ok() { self.rest } else { before };
        number.ok().map(Term::Number)
    }

    fn word(&mut self) -> Option<&'q str> {
        let rest = self.rest.trim_start();
        let length = rest
            .find(|each: char| !each.is_alphanumeric() && !matches!(each, '_' | ':'))
            .unwrap_or(rest.len());
        (length > 0).then(|| {
            self.rest = &rest[length..];
            &rest[..length]
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Term::*;
    use super::*;

    #[test]
    fn suffixes_bind_before_a_star() {
        let indexed = Index(Member(Name("a::b").into(), "c").into(), Number(16).into());
        assert_eq!(parse("*a::b->c[0x10]"), Ok(Target(indexed.into())));
        assert_eq!(
            parse("((struct node *) 8).0"),
            Ok(Member(Cast("struct node", Number(8).into()).into(), "0"))
        );
    }

    #[test]
    fn nonsense_is_pointed_out() {
        assert_eq!(parse("row[2"), Err(""));
        assert_eq!(parse("row % 2"), Err("% 2"));
        assert_eq!(parse("0xzz"), Err("0xzz"));
        assert!(parse(&"(".repeat(100_000)).is_err());
    }
}
