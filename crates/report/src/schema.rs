//! The JSON Schema of each command's document, derived from its report types.
//!
//! A list that [`Output::json_with_list`](crate::Output::json_with_list) streams is skipped by serde, and
//! is marked `#[schemars(!skip)]` to stay in the schema.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::output::Document;
use crate::{
    Overview, asm, check, demo, diff, frame, history, layout, map, page, reorder, show, stack, uses,
};

/// Makes the schema of one of the documents that a command may print.
type Shape = fn(&mut SchemaGenerator) -> Schema;

const SHAPES: &[(&str, &[Shape])] = &[
    ("overview", &[shape::<Overview>]),
    (
        "layout",
        &[
            shape::<layout::Listing>,
            shape::<layout::Matches>,
            shape::<layout::Comparison>,
            shape::<reorder::Reordering>,
        ],
    ),
    ("map", &[shape::<map::Map>]),
    ("frame", &[frame::shape, shape::<frame::SummaryKeys>]),
    ("asm", &[asm::shape, shape::<asm::Largest>]),
    ("uses", &[shape::<uses::Uses>]),
    ("stack", &[shape::<stack::Stacks>]),
    ("show", &[shape::<show::Show>, shape::<history::Steps>]),
    ("history", &[shape::<history::Writes>]),
    ("view", &[shape::<page::Written>]),
    ("diff", &[shape::<diff::Diff>]),
    ("check", &[shape::<check::Check>]),
    ("demo", &[shape::<demo::Lessons>, shape::<demo::Made>]),
];

/// The commands that print JSON. `overview` stands for `memlens INPUT`.
pub fn commands() -> impl Iterator<Item = &'static str> {
    SHAPES.iter().map(|(command, _)| *command)
}

/// The schema of what one of the [`commands`] prints with `--json`.
pub fn of(command: &str) -> Option<Schema> {
    let (_, shapes) = SHAPES.iter().find(|(name, _)| *name == command)?;
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = match shapes {
        [shape] => shape(&mut generator),
        _ => json_schema!({ "anyOf": shapes.iter().map(|shape| shape(&mut generator)).collect::<Vec<_>>() }),
    };
    schema.insert("$schema".into(), generator.settings().meta_schema.as_deref().into());
    schema.insert("title".into(), format!("memlens {command}").into());
    schema.insert("$defs".into(), generator.take_definitions(true).into());
    Some(schema)
}

fn shape<Keys: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    Document::<Keys>::json_schema(generator)
}

/// The shape of what [`Output::json_of_functions`](crate::Output::json_of_functions) writes.
pub(crate) fn shape_with_list<Keys: JsonSchema, Item: JsonSchema>(
    generator: &mut SchemaGenerator,
    key: &str,
) -> Schema {
    let mut schema = shape::<Keys>(generator);
    let keywords = schema.ensure_object();
    keywords["properties"][key] = generator.subschema_for::<Vec<Item>>().into();
    if let Some(required) = keywords["required"].as_array_mut() {
        required.push(key.into());
    }
    schema
}
