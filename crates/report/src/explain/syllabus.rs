//! Where each lesson is given, so that a listing of several functions gives it once.

use std::collections::HashMap;

use memlens_analysis::functions::{Functions, Listed};
use memlens_analysis::operands::{Globals, Namer, Operand};
use memlens_isa::Syntax;
use memlens_model::Address;
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::{Explainer, Explanation, Lesson};
use crate::text::{Style, Text};

/// How many functions are read ahead for their lessons. Nobody learns from a listing that is longer.
const MAX_FUNCTIONS: usize = 100;

/// How wide the lines of a lesson are.
const LESSON_WIDTH: usize = 84;

/// The first instruction that calls for each lesson.
pub struct Syllabus {
    syntax: Syntax,
    first: HashMap<Lesson, Address>,
}

/// An explanation, with the lessons that are given there.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Teaching {
    /// What the instruction does, with `--explain`.
    #[serde(serialize_with = "sentences")]
    #[schemars(with = "String")]
    explanation: Explanation,
    /// Notes on the ideas that it is the first to need.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lessons: Vec<String>,
}

impl Syllabus {
    /// Reads ahead in a listing of the `chosen` functions.
    pub fn new<'a>(
        functions: &Functions<'a>,
        globals: &Globals<'a>,
        chosen: &[&Listed],
        syntax: Syntax,
    ) -> Self {
        let needs = functions.collect(&chosen[..chosen.len().min(MAX_FUNCTIONS)], |reader, listed| {
            let function = reader.analyse(listed)?;
            let namer = Namer::new(globals, reader, listed, &function);
            let explainer = Explainer::new(&namer, syntax);
            let each = function.flow.instructions().iter().enumerate().flat_map(|(index, instruction)| {
                let lessons =
                    explainer.explain(index).into_iter().flat_map(|explanation| explanation.lessons);
                lessons.map(|lesson| (lesson.topic(), instruction.address))
            });
            Some(each.collect::<Vec<_>>())
        });
        Self { syntax, first: needs.into_iter().flatten().rev().collect() }
    }

    /// What is said of each instruction of a function.
    pub(crate) fn teach<'r>(&self, namer: &'r Namer<'r, '_>) -> Vec<Option<Box<Teaching>>> {
        let explainer = Explainer::new(namer, self.syntax);
        let each = explainer.flow.instructions().iter().enumerate().map(|(index, instruction)| {
            let explanation = explainer.explain(index)?;
            let all = &explanation.lessons;
            let due = all.iter().enumerate().filter(|&(place, lesson)| {
                self.first.get(&lesson.topic()) == Some(&instruction.address)
                    && all[..place].iter().all(|earlier| earlier.topic() != lesson.topic())
            });
            let lessons = due.filter_map(|(_, lesson)| explainer.lesson(*lesson)).collect();
            Some(Box::new(Teaching { explanation, lessons }))
        });
        each.collect()
    }
}

impl Teaching {
    /// The memory that the instruction works on.
    pub fn operands(&self) -> &[Operand] {
        &self.explanation.operands
    }

    /// Writes its lines, each after a margin and `indent` spaces.
    pub fn write(&self, text: &mut Text, margin: &str, indent: usize) {
        let mut line = |style, lead, line: &str| {
            text.add_printable(Style::Note, margin)
                .pad(indent)
                .add_printable(Style::Note, lead)
                .line(style, line);
        };
        let Explanation { sentence, sum, .. } = &self.explanation;
        [sentence].into_iter().chain(sum).for_each(|sentence| line(Style::Value, "", sentence));
        for lesson in &self.lessons {
            let (mut lead, mut rest) = ("Note: ", lesson.as_str());
            while let Some(end) = rest.get(..LESSON_WIDTH).and_then(|start| start.rfind(' ')) {
                line(Style::Note, lead, &rest[..end]);
                (lead, rest) = ("      ", &rest[end + 1..]);
            }
            line(Style::Note, lead, rest);
        }
    }
}

fn sentences<S: Serializer>(explanation: &Explanation, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&explanation.text())
}
