//! Counts a file's types, statics or frames through the library: `census app types`. The benchmark times it.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let count = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [path, "types"] => memlens::Program::open(path)?.all_layouts()?.len(),
        [path, "statics"] => memlens::Program::open(path)?.statics()?.len(),
        [path, "frames"] => memlens::Program::open(path)?.frames()?.len(),
        _ => return Err("usage: census FILE types|statics|frames".into()),
    };
    println!("{count}");
    Ok(())
}
