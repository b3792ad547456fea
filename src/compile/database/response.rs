//! Response files: `@FILE` in a command stands for the words in that file, which may name further ones.

use std::path::Path;

use crate::compile::read_file;
use crate::files::MAX_SETTINGS_SIZE;

/// How many one command may lead to. This also ends a file that names itself.
const MAX_FILES: usize = 100;

/// A command's words with those of its response files, whose paths start at `folder`.
pub fn expand(mut words: Vec<String>, folder: &Path) -> Result<Vec<String>, String> {
    let (mut expanded, mut files, mut size) = (Vec::new(), 0, 0);
    words.reverse();
    while let Some(word) = words.pop() {
        let Some(name) = word.strip_prefix('@') else {
            expanded.push(word);
            continue;
        };
        let text = match read_file(&folder.join(name), MAX_SETTINGS_SIZE) {
            // CMake lists a map of C++ modules that only a build writes.
            Err(_) if name.ends_with(".modmap") => continue,
            text => text.map_err(|error| format!("{:#}", anyhow::Error::from(error)))?,
        };
        (files, size) = (files + 1, size + text.len() as u64);
        if files > MAX_FILES || size > MAX_SETTINGS_SIZE {
            let limit = MAX_SETTINGS_SIZE >> 20;
            return Err(format!(
                "at {name}, a command has more than {MAX_FILES} response files or {limit}M of them"
            ));
        }
        // To a compiler a carriage return is a space, and to a shell it is a letter.
        let inner = shlex::split(&text.replace("\r\n", "\n").replace('\r', " "));
        words.extend(inner.ok_or_else(|| format!("{name} has an open quote"))?.into_iter().rev());
    }
    Ok(expanded)
}
