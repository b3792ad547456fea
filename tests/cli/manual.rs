//! The help, the completions and the manual page.

use crate::support::Scratch;

/// The commands that `--help` lists.
pub fn commands(scratch: &Scratch) -> Vec<String> {
    let help = scratch.text(&["--help"]);
    let list = help.split_once("Commands:\n").unwrap().1.split_once("\n\n").unwrap().0;
    let names = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(String::from).collect()
}

#[test]
fn every_command_has_an_example_a_page_and_a_completion() {
    let scratch = Scratch::new();
    scratch.text(&["man", "-o", "man"]);
    scratch.write("complete.bash", scratch.text(&["completions", "bash"]));
    let complete = |words: &str, last: usize| {
        scratch.sh(&format!(
            "bash -c '. ./complete.bash; COMP_WORDS=({words}); COMP_CWORD={last}; \
             _memlens memlens ${{COMP_WORDS[{last}]}} ${{COMP_WORDS[{last}-1]}}; echo ${{COMPREPLY[@]}}'"
        ))
    };
    let commands = commands(&scratch);
    assert!(commands.len() > 12, "{commands:?}");
    for command in commands {
        let help = scratch.text(&[&command, "--help"]);
        assert!(help.split_once("Examples:").is_some_and(|(_, lines)| lines.contains(&command)), "{command}");
        assert!(scratch.path(&format!("man/memlens-{command}.1")).exists());
        assert!(complete(&format!("memlens {}", &command[..3]), 1).contains(&command));
    }
    assert_eq!(complete("memlens layout --reord", 2), "--reorder\n");
}
