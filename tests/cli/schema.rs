//! Each command's JSON, held against the schema that `memlens schema` gives for it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Scratch, items, repository};

const LESSONS: [&str; 6] = ["list.c", "offsets.rs", "overflow.c", "recursion.c", "sizes.cc", "storage.c"];

/// Between them, these print every shape of document.
const COMMANDS: &[&str] = &[
    "list",
    "layout sizes.cc --expand",
    "layout offsets.rs",
    "layout list node --at-offset 8",
    "layout list --contains int",
    "layout new.h --target i386 --target aarch64",
    "layout sizes --reorder",
    "map storage.c",
    "map sizes --all",
    "frame overflow.c",
    "frame list",
    "asm list --all --explain",
    "asm list",
    "uses list node.next",
    "stack recursion.c",
    "show list.mlrec --all",
    "show list.mlrec --at sum at->next",
    "show list.mlrec --steps",
    "history overflow.mlrec guest.visits",
    "view list -o list.html",
    "diff old.h new.h",
    "check list",
    "demo",
    "demo list --source -o copy.c",
];

/// The documents that a schema allows, each with the definitions, and with no room for further keys.
fn strict_shapes(mut schema: Value) -> Vec<Value> {
    let close = |object: &mut Value| object["unevaluatedProperties"] = json!(false);
    schema["$defs"].as_object_mut().unwrap().values_mut().for_each(close);
    let mut shapes = match items(&schema["anyOf"]) {
        [] => vec![schema.clone()],
        shapes => shapes.to_vec(),
    };
    for shape in &mut shapes {
        close(shape);
        shape["$defs"] = schema["$defs"].clone();
    }
    shapes
}

fn validate(schema: &Value, document: &Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:memlens", schema.clone()).unwrap();
    let index = compiler.compile("urn:memlens", &mut schemas).unwrap();
    schemas.validate(document, index).map_err(|error| format!("{error:#}"))
}

#[test]
fn every_document_keeps_to_its_schema() {
    let scratch = Scratch::with("old.h", "struct s { int a; };");
    scratch.write("new.h", "struct s { long b; int a; };");
    for name in LESSONS {
        scratch.write(name, std::fs::read(repository("lessons").join(name)).unwrap());
    }
    scratch.sh("gcc -g list.c -o list && g++ -g sizes.cc -o sizes");
    scratch.text(&["check", "list", "--init"]);
    scratch.text(&["run", "./list"]);
    scratch.text(&["run", "overflow.c"]);

    let mut documents = BTreeMap::<_, Vec<_>>::new();
    for line in COMMANDS {
        let words: Vec<_> = line.split(' ').chain(["--json"]).collect();
        let run = scratch.run(&words);
        let document: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{line}: {run:?}"));
        let command = if words[0] == "list" { "overview" } else { words[0] };
        documents.entry(command).or_default().push((line, document));
    }
    assert_eq!(documents.len(), memlens_report::schema::commands().count());

    for (command, documents) in documents {
        let schema: Value = serde_json::from_str(&scratch.text(&["schema", command])).unwrap();
        let shapes = strict_shapes(schema.clone());
        let mut is_seen = vec![false; shapes.len()];
        for (line, mut document) in documents {
            assert_eq!(validate(&schema, &document), Ok(()), "{line}");
            let results: Vec<_> = shapes.iter().map(|shape| validate(shape, &document)).collect();
            assert!(results.iter().any(Result::is_ok), "{line}: {results:#?}");
            is_seen.iter_mut().zip(results).for_each(|(is_seen, result)| *is_seen |= result.is_ok());
            document["stray"] = json!(1);
            assert!(shapes.iter().all(|shape| validate(shape, &document).is_err()), "{line}");
        }
        assert!(!is_seen.contains(&false), "a shape of {command} was never printed: {is_seen:?}");
    }
}
