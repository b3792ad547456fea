//! Makes `web/` into one HTML file that lacks only its title and data.
//!
//! A page opened from a file cannot import modules, so they are joined here: each becomes a function that
//! returns its exports, placed after those that it imports. Only two forms are understood, and ESLint allows
//! no other: `import { a, b } from "./path.js";` and `export` before a declaration. The content security
//! policy names the script and the style by their hashes.

use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

fn main() {
    println!("cargo::rerun-if-changed=web");
    let mut linker = Linker::default();
    linker.link(Path::new("web/main.js"));
    let script = format!("\n{}", linker.script);
    assert!(!script.contains("</script") && !script.contains("<!--"), "the script would end its element");

    let mut sheets: Vec<_> = fs::read_dir("web/styles").unwrap().map(|entry| entry.unwrap().path()).collect();
    sheets.sort();
    let style: String = sheets.iter().map(|path| read(path)).collect();

    let html = read(Path::new("web/page.html"))
        .replace("{{script hash}}", &hash(&script))
        .replace("{{style hash}}", &hash(&style))
        .replace("{{style}}", &style)
        .replace("{{script}}", &script);
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("page.html"), html).unwrap();
}

/// A browser hashes text after it has turned each CRLF into LF.
fn read(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    text.replace("\r\n", "\n")
}

fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(text)))
}

#[derive(Default)]
struct Linker {
    /// Each module that was reached, and whether it has been written.
    modules: Vec<(PathBuf, bool)>,
    script: String,
}

impl Linker {
    /// Writes a module once, and returns the number of the constant that holds its exports.
    fn link(&mut self, path: &Path) -> usize {
        let text = read(path);
        let path = path.canonicalize().unwrap();
        if let Some(number) = self.modules.iter().position(|(known, _)| *known == path) {
            assert!(self.modules[number].1, "{} imports itself through others", path.display());
            return number;
        }
        let number = self.modules.len();
        self.modules.push((path.clone(), false));
        let (mut body, mut exports) = (String::new(), Vec::new());
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(first) = line.strip_prefix("import ") {
                let mut import = first.to_owned();
                while !import.ends_with(';') {
                    import += lines.next().expect("an import ends in a semicolon");
                }
                let (names, from) = import.split_once(" from ").expect("an import has names");
                let imported = self.link(&path.with_file_name(from.trim_matches(['"', ';'])));
                body += &format!("const {} = module{imported};\n", names.replace(" as ", ": "));
                continue;
            }
            let declaration = line.strip_prefix("export ");
            exports.extend(declaration.and_then(declared_name));
            body += declaration.unwrap_or(line);
            body.push('\n');
        }
        let exports = exports.join(", ");
        self.script += &format!("const module{number} = (() => {{\n{body}return {{ {exports} }};\n}})();\n");
        self.modules[number].1 = true;
        number
    }
}

fn declared_name(declaration: &str) -> Option<&str> {
    let mut words = declaration.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.find(|word| !["", "async", "function", "const", "class"].contains(word))
}
