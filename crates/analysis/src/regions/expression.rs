//! A linker script's expressions, which are C's on 64-bit numbers.
//!
//! They are evaluated as they are read. A value that is not known is carried along, so that it matters only
//! if the branch that has it is taken.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;

use super::Script;
use super::cursor::{Cursor, is_symbol_part};

const MOST_NESTING: usize = 100;
/// How many bytes of expressions are evaluated in all. A name's is evaluated again at each use.
const FUEL: usize = 4 << 20;

/// The binary operators, with the longer spellings first, and how tightly each binds.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("==", 6),
    ("!=", 6),
    ("<<", 8),
    (">>", 8),
    ("<=", 7),
    (">=", 7),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

/// A number, or why it is not known.
type Value = Result<u64, String>;

/// The values that symbols get from outside a script.
#[derive(Debug, Default)]
pub struct Symbols<'a> {
    /// Those that the user states, as with `--defsym`.
    pub given: HashMap<&'a str, u64>,
    /// Those of the linked file. A stripped file has none.
    pub linked: HashMap<&'a str, u64>,
}

/// A number as a script writes it: `4096`, `0x1000`, `010000`, `4K`, `1000h`.
pub fn number(word: &str) -> Option<u64> {
    let word = word.to_ascii_lowercase();
    let scaled =
        [("k", 1 << 10), ("m", 1 << 20)].iter().find_map(|&(unit, by)| Some((word.strip_suffix(unit)?, by)));
    let (digits, scale) = scaled.unwrap_or((&word, 1));
    let by_prefix = digits.strip_prefix("0x").or(digits.strip_prefix('$')).map(|digits| (digits, 16));
    let suffixes = [("h", 16), ("x", 16), ("o", 8), ("b", 2), ("d", 10)];
    let by_suffix = || suffixes.iter().find_map(|&(letter, base)| Some((digits.strip_suffix(letter)?, base)));
    let (digits, base) =
        by_prefix.or_else(by_suffix).unwrap_or((digits, if digits.starts_with('0') { 8 } else { 10 }));
    u64::from_str_radix(digits, base).ok()?.checked_mul(scale)
}

/// Steps over an expression, and returns its text.
pub(super) fn text(cursor: &mut Cursor) -> Result<String, String> {
    let start = cursor.0;
    _ = Parser { cursor, names: None, depth: 0 }.expression()?;
    Ok(start[..start.len() - cursor.0.len()].trim().to_owned())
}

/// Gives names their values.
pub(super) struct Evaluator<'s> {
    script: &'s Script,
    symbols: &'s Symbols<'s>,
    /// The symbols whose assignments are being evaluated.
    open: RefCell<Vec<String>>,
    depth: Cell<usize>,
    fuel: Cell<usize>,
}

impl<'s> Evaluator<'s> {
    pub fn new(script: &'s Script, symbols: &'s Symbols<'s>) -> Self {
        Self { script, symbols, open: RefCell::default(), depth: Cell::new(0), fuel: Cell::new(FUEL) }
    }

    pub fn value(&self, text: &str) -> Value {
        let depth = self.depth.get();
        if depth == MOST_NESTING {
            return Err(format!("it depends on itself, or on a chain of more than {MOST_NESTING} names"));
        }
        self.fuel.set(self.fuel.get().saturating_sub(text.len()));
        if self.fuel.get() == 0 {
            return Err(format!("it takes more than {}M of expressions to work out", FUEL >> 20));
        }
        self.depth.set(depth + 1);
        let value = Parser { cursor: &mut Cursor(text), names: Some(self), depth: 0 }.expression();
        self.depth.set(depth);
        value?
    }

    fn symbol(&self, name: &str) -> Value {
        if let Some(&value) = self.symbols.given.get(name) {
            return Ok(value);
        }
        let linked = self.symbols.linked.get(name).copied().ok_or_else(|| {
            format!(
                "neither the script nor the linked file gives the value of {name}; add --defsym {name}=VALUE"
            )
        });
        let assignments = self.script.assignments.get(name).filter(|_| name != "." && !self.is_open(name));
        let Some([only]) = assignments.map(Vec::as_slice) else { return linked };
        // What overrides a default shows only in the linked file.
        let is_decided = !only.is_default || linked.is_err() && !self.symbols.linked.is_empty();
        let Some(text) = only.value.as_ref().filter(|_| is_decided) else { return linked };
        self.open.borrow_mut().push(name.to_owned());
        let value = self.value(text);
        self.open.borrow_mut().pop();
        // In `x = DEFINED(x) ? x * 2 : 1`, the file's `x` is already the result.
        let mut words = text.split(|letter| !is_symbol_part(letter));
        if self.fuel.get() > 0 && words.any(|word| word == name) {
            linked.or(value)
        } else {
            value.or_else(|cause| linked.or(Err(cause)))
        }
    }

    fn is_open(&self, name: &str) -> bool {
        self.open.borrow().iter().any(|open| open == name)
    }

    fn is_defined(&self, name: &str) -> Value {
        let Symbols { given, linked } = self.symbols;
        let is_assigned =
            self.script.assignments.get(name).is_some_and(|all| all.iter().any(|each| !each.is_default));
        match given.contains_key(name) || linked.contains_key(name) || is_assigned && !self.is_open(name) {
            false if linked.is_empty() => {
                Err(format!("the file is stripped, so it does not tell whether {name} was defined"))
            }
            is_defined => Ok(is_defined.into()),
        }
    }

    /// A function whose argument is a name.
    fn of_name(&self, function: &str, name: &str) -> Value {
        let region = || self.script.region(name).map(|index| &self.script.regions[index]);
        let region = || region().ok_or_else(|| format!("there is no region {name}"));
        match function {
            "DEFINED" => self.is_defined(name),
            "ORIGIN" => self.value(&region()?.origin),
            "LENGTH" => self.value(&region()?.length),
            _ => Err(format!("only the linker knows {function}({name})")),
        }
    }
}

/// Each method fails on bad syntax, and otherwise gives a [`Value`].
struct Parser<'p, 't> {
    cursor: &'p mut Cursor<'t>,
    names: Option<&'p Evaluator<'p>>,
    depth: usize,
}

impl Parser<'_, '_> {
    fn expression(&mut self) -> Result<Value, String> {
        let test = self.binary(0)?;
        if !self.cursor.eat("?") {
            return Ok(test);
        }
        let (yes, (), no) =
            (self.nested(Self::expression)?, self.cursor.expect(":")?, self.nested(Self::expression)?);
        Ok(test.and_then(|test| if test != 0 { yes } else { no }))
    }

    fn nested(&mut self, read: fn(&mut Self) -> Result<Value, String>) -> Result<Value, String> {
        if self.depth == MOST_NESTING {
            return Err(format!("an expression is nested too deeply: more than {MOST_NESTING} levels"));
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// An expression whose operators bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Value, String> {
        let mut left = self.nested(Self::operand)?;
        loop {
            let mut ahead = *self.cursor;
            let operator = OPERATORS.iter().find(|(sign, _)| ahead.eat(sign));
            let Some(&(sign, binding)) = operator.filter(|(_, binding)| *binding > floor) else {
                return Ok(left);
            };
            *self.cursor = ahead;
            let right = self.binary(binding)?;
            left = left.and_then(|left| apply(sign, left, right?));
        }
    }

    fn operand(&mut self) -> Result<Value, String> {
        if let Some(sign) = ["-", "+", "~", "!"].into_iter().find(|sign| self.cursor.eat(sign)) {
            return Ok(self.nested(Self::operand)?.map(|value| match sign {
                "-" => value.wrapping_neg(),
                "~" => !value,
                "!" => (value == 0).into(),
                _ => value,
            }));
        }
        if self.cursor.eat("(") {
            let value = self.expression()?;
            return self.cursor.expect(")").map(|()| value);
        }
        let word = self.cursor.symbol().ok_or_else(|| self.cursor.unexpected("a value"))?;
        if word.starts_with(|letter: char| letter.is_ascii_digit() || letter == '$') {
            return Ok(number(word).ok_or_else(|| format!("{word} is not a number")));
        }
        if !self.cursor.eat("(") {
            return Ok(self.names.map_or(Ok(0), |names| names.symbol(word)));
        }
        let value = self.call(word)?;
        self.cursor.expect(")").map(|()| value)
    }

    fn call(&mut self, function: &str) -> Result<Value, String> {
        if matches!(
            function,
            "DEFINED" | "ORIGIN" | "LENGTH" | "ADDR" | "LOADADDR" | "SIZEOF" | "ALIGNOF" | "CONSTANT"
        ) {
            let name = self.cursor.name().ok_or_else(|| self.cursor.unexpected("a name"))?;
            return Ok(self.names.map_or(Ok(0), |names| names.of_name(function, name)));
        }
        let mut arguments = vec![self.expression()?];
        while self.cursor.eat(",") {
            arguments.push(self.expression()?);
        }
        Ok(arguments.into_iter().collect::<Result<Vec<_>, _>>().and_then(|arguments| {
            match (function, &arguments[..]) {
                ("ABSOLUTE", &[value]) | ("ALIGN", &[value, 0]) => Ok(value),
                ("MAX", &[a, b]) => Ok(a.max(b)),
                ("MIN", &[a, b]) => Ok(a.min(b)),
                ("ALIGN", &[value, unit]) => Ok(value.div_ceil(unit).wrapping_mul(unit)),
                ("LOG2CEIL", &[value]) => Ok((64 - value.saturating_sub(1).leading_zeros()).into()),
                _ => Err(format!("only the linker knows the value of {function}")),
            }
        }))
    }
}

fn apply(sign: &str, left: u64, right: u64) -> Value {
    let (dividend, divisor) = (left.cast_signed(), right.cast_signed());
    Ok(match sign {
        "/" | "%" if right == 0 => return Err("it divides by zero".into()),
        "/" => dividend.wrapping_div(divisor).cast_unsigned(),
        "%" => dividend.wrapping_rem(divisor).cast_unsigned(),
        "*" => left.wrapping_mul(right),
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "<<" => left.wrapping_shl(right as u32),
        ">>" => left.wrapping_shr(right as u32),
        "&" => left & right,
        "|" => left | right,
        "^" => left ^ right,
        "&&" => (left != 0 && right != 0).into(),
        "||" => (left != 0 || right != 0).into(),
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<" => (left < right).into(),
        "<=" => (left <= right).into(),
        ">" => (left > right).into(),
        _ => (left >= right).into(),
    })
}
