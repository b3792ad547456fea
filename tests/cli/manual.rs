//! The help, the completions, the manual page, and the commands that the docs promise.

use crate::support::{Scratch, repository};

/// The commands that `--help` lists.
fn commands(scratch: &Scratch) -> Vec<String> {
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

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn the_counterparts_of_other_tools_commands_work() {
    let scratch = Scratch::with(
        "app.c",
        "struct node { char mark; long value; char end; } pool[4] = {{1}};\n\
         struct pair { struct node first; } both;\n\
         int main(void) { pool[1].value = 5; return 0; }\n",
    );
    scratch.sh("gcc -g app.c -o app && cp app app2");
    let page = std::fs::read_to_string(repository("docs/from-other-tools.md")).unwrap();
    let samples = page.split('`').filter_map(|sample| sample.strip_prefix("memlens "));
    let samples: Vec<_> =
        samples.filter(|sample| !sample.contains("CORE") && !sample.contains("PID")).collect();
    assert!(samples.len() > 25);
    for sample in samples {
        let words = shlex::split(sample).unwrap();
        scratch.text(&words.iter().map(String::as_str).collect::<Vec<_>>());
    }
}
