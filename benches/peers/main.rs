//! Times memlens. `scripts/benchmark` prepares the inputs and runs this.

mod measure;
mod peers;
mod rows;
mod sizes;
mod slopes;
mod survey;

fn main() {
    let inputs =
        std::env::var_os("MEMLENS_INPUTS").expect("run scripts/benchmark, which prepares the inputs");
    std::env::set_current_dir(inputs).unwrap();
    let missed = [peers::print(), survey::print(), slopes::print()].concat();
    assert!(missed.is_empty(), "missed: {}", missed.join(", "));
}

/// Whether the arguments choose a row, by the start of its name.
fn is_wanted(name: &str) -> bool {
    let mut words = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    words.peek().is_none() || words.any(|word| name.starts_with(&word))
}

/// A table in Markdown, whose heading waits for its first row.
struct Table(Option<Vec<String>>);

impl Table {
    fn new(heading: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Some(heading.into_iter().map(Into::into).collect()))
    }

    fn print(&mut self, cells: &[String]) {
        if let Some(heading) = self.0.take() {
            println!("\n| {} |\n|{}", heading.join(" | "), "---|".repeat(heading.len()));
        }
        println!("| {} |", cells.join(" | "));
    }
}

/// Works in a folder of the inputs.
fn within(folder: &str, work: impl FnOnce()) {
    std::env::set_current_dir(folder).unwrap();
    work();
    std::env::set_current_dir("..").unwrap();
}
