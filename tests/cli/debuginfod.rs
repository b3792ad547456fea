//! Debug files and sources that lie elsewhere: on elfutils' own server, or in another folder.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use crate::support::Scratch;

const SOURCE: &str = "struct pair { char a; long b; } kept;\nint main(void) { kept.b = 41; return 0; }\n";

/// A server on loopback for the files in `served`.
struct Server {
    process: Child,
    url: String,
}

impl Server {
    fn start(scratch: &Scratch) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        let mut command = Command::new("debuginfod");
        command.args(["-F", "-d", ":memory:", "-p", &port]).arg(scratch.path("served"));
        let process =
            command.env_remove("DEBUGINFOD_URLS").stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let server = Self { process: process.unwrap(), url: format!("http://127.0.0.1:{port}") };
        // It answers before it has read its folder.
        let has_scanned = |attempt| {
            std::thread::sleep(Duration::from_millis(100));
            TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()
                && server
                    .ask(scratch, &format!("attempt{attempt}"), "debuginfod-find", &["debuginfo", "./app"])
                    .status
                    .success()
        };
        assert!((0..600).any(has_scanned), "debuginfod did not start");
        server
    }

    fn ask(&self, scratch: &Scratch, cache: &str, program: &str, arguments: &[&str]) -> Output {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(scratch.path("."));
        command.env("DEBUGINFOD_URLS", &self.url).env("DEBUGINFOD_CACHE_PATH", scratch.path(cache));
        command.env("no_proxy", "127.0.0.1").output().unwrap()
    }

    fn stop(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

#[test]
fn a_stripped_program_gets_its_debug_info_and_source_from_the_server() {
    let scratch = Scratch::new();
    scratch.write("my src/app+.c", SOURCE);
    scratch.sh("mkdir served && gcc -g -Wl,--build-id \"$PWD/my src/app+.c\" -o served/app && strip served/app -o app");
    let mut server = Server::start(&scratch);
    let memlens = env!("CARGO_BIN_EXE_memlens");
    assert_eq!(scratch.run(&["layout", "app", "pair"]).status, 2, "a server was asked without the variable");

    // A local source that is newer than the program is not trusted, so the server's is fetched.
    scratch.sh("touch -d 2001-01-01 app");
    let listing = printed(&server.ask(&scratch, "ours", memlens, &["asm", "app", "main"]));
    assert!(listing.contains("kept.b = 41; return 0;"), "{listing}");
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    {
        assert!(server.ask(&scratch, "ours", memlens, &["run", "./app"]).status.success());
        assert_eq!(scratch.json(&["show", "app.mlrec", "kept.b"])["values"][0]["value"], "41");
    }
    let source = scratch.path("my src/app+.c");
    for request in [&["debuginfo", "./app"][..], &["source", "./app", source.to_str().unwrap()]] {
        assert!(server.ask(&scratch, "theirs", "debuginfod-find", request).status.success());
    }

    scratch.sh("gcc -O1 -s -Wl,--build-id 'my src/app+.c' -o unknown");
    let missed = printed(&server.ask(&scratch, "ours", memlens, &["layout", "unknown", "pair"]));
    assert!(missed.contains(&format!("asked {}", server.url)), "{missed}");
    let blocked = printed(&server.ask(&scratch, "app/cache", memlens, &["layout", "app", "pair"]));
    assert!(
        blocked.contains("cannot write debuginfod's cache") && !blocked.contains(&server.url),
        "{blocked}"
    );
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    {
        scratch.sh("cp served/app gone && DEBUGINFOD_URLS= gdb -nx -batch -ex 'break main' -ex run -ex 'gcore core' ./gone && rm gone");
        let shown = server.ask(&scratch, "ours", memlens, &["show", "core", "kept"]);
        assert!(shown.status.success() && printed(&shown).contains("kept"), "{shown:?}");
    }

    server.stop();
    assert_eq!(server.ask(&scratch, "empty", memlens, &["frame", "app", "main"]).status.code(), Some(2));
    assert!(server.ask(&scratch, "ours", "debuginfod-find", &["debuginfo", "./app"]).status.success());
    scratch.sh("rm -r 'my src'");
    assert_eq!(printed(&server.ask(&scratch, "theirs", memlens, &["asm", "app", "main"])), listing);
    let unreachable = server.ask(&scratch, "empty", memlens, &["layout", "app", "pair"]);
    assert!(
        unreachable.status.code() == Some(2) && printed(&unreachable).contains(&server.url),
        "{unreachable:?}"
    );
}

#[test]
fn a_source_map_finds_sources_that_have_moved() {
    let scratch = Scratch::with("app.c", SOURCE);
    scratch.sh("gcc -g -fdebug-prefix-map=\"$PWD\"=/build/app-1.0 app.c -o app && mkdir checkout && mv app.c checkout");
    assert!(!scratch.text(&["asm", "app", "main"]).contains("return 0;"));
    assert!(
        scratch
            .text(&["asm", "app", "main", "--source-map", "/build/app-1.0=checkout"])
            .contains("return 0;")
    );
}

#[test]
fn a_source_map_takes_relative_folders_and_refuses_a_missing_one() {
    let scratch = Scratch::with("src/app.c", SOURCE);
    scratch.sh("gcc -g -ffile-prefix-map=\"$PWD\"=. \"$PWD/src/app.c\" -o app && mkdir kept && mv src kept");
    for map in [".=kept", "./src=kept/src", "src=kept/src"] {
        assert!(scratch.text(&["asm", "app", "main", "--source-map", map]).contains("return 0;"), "{map}");
    }
    let missing = scratch.run(&["asm", "app", "main", "--source-map", ".=kpet"]);
    assert!(missing.status == 2 && missing.stderr.contains("no folder kpet"), "{missing:?}");
}

/// A folder with a stripped `app`, and what a server answers when it has its debug info.
fn stripped() -> (Scratch, Vec<u8>) {
    let scratch = Scratch::with("my src/app+.c", SOURCE);
    scratch.sh("gcc -g -Wl,--build-id=0xabcd \"$PWD/my src/app+.c\" -o whole && strip whole -o app");
    let whole = scratch.read("whole");
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", whole.len());
    (scratch, [head.as_bytes(), &whole].concat())
}

fn status(code: u32) -> Vec<u8> {
    format!("HTTP/1.1 {code} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").into()
}

/// Runs `layout` against a server that gives some answers, and never hangs up. Also gives the requests.
fn scripted(scratch: &Scratch, setting: (&str, &str), answers: Vec<Vec<u8>>) -> (Output, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for answer in answers {
            let (mut stream, _) = listener.accept().unwrap();
            let lines =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            let request = lines.collect::<Vec<_>>().join("\n").to_lowercase();
            sender.send((request, stream.try_clone().unwrap())).unwrap();
            let _ = stream.write_all(&answer);
        }
    });
    scratch.sh("rm -rf cache");
    let mut command = scratch.command(&["layout", "app", "pair"]);
    command.env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_CACHE_PATH", scratch.path("cache"));
    let output = command.env("no_proxy", "127.0.0.1").env(setting.0, setting.1).output().unwrap();
    (output, requests.try_iter().map(|(request, _)| request).collect())
}

#[test]
fn a_server_is_asked_again_after_an_error_of_its_own() {
    let (scratch, file) = stripped();
    let answers = vec![status(503), status(503), file];
    let (output, requests) = scripted(&scratch, ("DEBUGINFOD_RETRY_LIMIT", ""), answers.clone());
    assert!(output.status.success() && requests.len() == 3, "{output:?}");
    assert!(requests[0].starts_with("get /buildid/abcd/debuginfo "), "{requests:?}");
    let (output, requests) = scripted(&scratch, ("DEBUGINFOD_RETRY_LIMIT", "0"), answers);
    assert!(printed(&output).contains("503") && requests.len() == 1, "{output:?}");
    assert_eq!(scratch.sh("find cache -type f"), "", "only a 404 is remembered");
    scripted(&scratch, ("DEBUGINFOD_RETRY_LIMIT", ""), vec![status(404)]);
    assert_eq!(scratch.sh("find cache -type f -empty"), "cache/abcd/debuginfo\n");
}

#[test]
fn a_file_that_stalls_or_is_too_large_is_given_up_and_not_kept() {
    let (scratch, file) = stripped();
    for (setting, answer, reason) in [
        (("DEBUGINFOD_TIMEOUT", "2"), file[..1000].to_vec(), "less than 100 KB"),
        (("DEBUGINFOD_MAXSIZE", "1000"), file.clone(), "larger than DEBUGINFOD_MAXSIZE"),
        (("DEBUGINFOD_MAXSIZE", "1000"), status(406), "larger than DEBUGINFOD_MAXSIZE"),
    ] {
        let (output, requests) = scripted(&scratch, setting, vec![answer]);
        assert!(output.status.code() == Some(2) && printed(&output).contains(reason), "{output:?}");
        assert_eq!(requests[0].contains("x-debuginfod-maxsize: 1000"), setting.1 == "1000");
        assert_eq!(scratch.sh("find cache -type f"), "");
    }
}

/// With no copy under a temporary name, there is no moment at which an interrupt could leave one.
#[cfg(target_os = "linux")]
#[test]
fn the_nameless_download_itself_takes_the_place_of_an_old_miss() {
    let (scratch, file) = stripped();
    scratch.sh("mkdir -p cache/abcd && touch -d 2001-01-01 cache/abcd/debuginfo");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = scratch.command(&["layout", "app", "pair"]);
    command.env("DEBUGINFOD_URLS", format!("http://{}", listener.local_addr().unwrap()));
    command.env("DEBUGINFOD_CACHE_PATH", scratch.path("cache")).env("no_proxy", "127.0.0.1");
    let mut memlens = command.stdout(Stdio::null()).spawn().unwrap();
    let (mut stream, _) = listener.accept().unwrap();
    let download = scratch.sh(&format!("stat -L -c %i $(find /proc/{}/fd -lname '*/cache/*')", memlens.id()));
    stream.write_all(&file).unwrap();
    assert!(memlens.wait().unwrap().success());
    assert_eq!(scratch.sh("stat -c %i $(find cache -type f)"), download);
}

#[test]
fn a_folder_serves_sources_whose_paths_need_escaping() {
    let (scratch, _) = stripped();
    scratch.sh("to=served/buildid/abcd; mkdir -p \"$to/source$PWD\" && mv 'my src' \"$to/source$PWD\" && mv whole $to/debuginfo");
    let mut command = scratch.command(&["asm", "app", "main"]);
    command.env("DEBUGINFOD_URLS", format!("file://{}", scratch.path("served").display()));
    let listing = printed(&command.env("DEBUGINFOD_CACHE_PATH", scratch.path("cache")).output().unwrap());
    assert!(listing.contains("kept.b = 41; return 0;"), "{listing}");
}
