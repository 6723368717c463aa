//! Where reports go, and how large they get.

use super::*;

fn line(id: &str, passed: bool, reply: &str) -> String {
    let messages = json!([{"role": "user", "content": format!("I am {id}.")}, {"role": "assistant", "content": reply}]);
    format!("{}\n", json!({"scenario_id": id, "passed": passed, "messages": messages}))
}

fn imported() -> Project {
    let project = Project::new();
    project.write("log.jsonl", line("a", false, "a <b> & c\td")).etude("import log.jsonl").exits(0);
    project
}

#[cfg(unix)]
#[test]
fn a_report_can_go_to_a_device_a_pipe_or_a_file_that_is_open() {
    let scripts = [
        "etude show -o /dev/stdout",
        "exec 3> log 4< log; echo old >&3; etude show -o /dev/stdout >&3; cat <&4",
        "mkfifo pipe; cat pipe & etude show -o pipe; wait; test -p pipe",
        ": > summary; exec 4< summary; GITHUB_STEP_SUMMARY=summary; etude show -o $GITHUB_STEP_SUMMARY; cat <&4",
    ];
    let project = imported();
    for script in scripts {
        assert!(project.shell(&[], script).exits(0).stdout.contains("I am a."), "{script}");
    }
}

#[cfg(unix)]
#[test]
fn a_report_that_is_replaced_keeps_its_link_and_its_mode() {
    let script = "echo old > real.txt; chmod 640 real.txt; ln -s real.txt link.txt; umask 022
        etude show -o link.txt -o new.txt; test -L link.txt; cat real.txt; ls -l real.txt new.txt";
    imported().shell(&[], script).exits(0).says("I am a.").says("-rw-r-----").says("-rw-r--r--");
}

#[cfg(unix)]
#[test]
fn a_log_or_a_report_can_be_imported_from_a_pipe() {
    let script = "cat log.jsonl | etude import /dev/stdin --format json | ETUDE_HOME=other etude import /dev/stdin
        ETUDE_HOME=other etude show";
    imported().shell(&[], script).exits(0).says("I am a.");
}

#[test]
fn a_report_is_rewritten_exactly_but_never_over_itself() {
    let project = imported();
    project.etude("show -o r.json").exits(0);
    let first = project.read("r.json");
    project.etude("show r.json -o r.json").exits(2).says("which this command reads");
    assert_eq!(project.read("r.json"), first);
    project.etude("show r.json -o again.json").exits(0);
    assert_eq!(project.read("again.json"), first);
}

#[test]
fn junit_escapes_the_conversations_that_it_holds() {
    imported().etude("show --format junit").exits(0).says("a &lt;b&gt; &amp; c    d");
}

#[test]
fn a_large_page_keeps_failures_and_differences_and_says_what_it_left_out() {
    let project = Project::new();
    // Each of these characters takes five bytes on the page.
    let reply = "<".repeat(100_000);
    let log =
        |failing: &[u32]| (0..45).map(|n| line(&format!("s{n}"), !failing.contains(&n), &reply)).collect::<String>();
    project.write("log.jsonl", log(&[43])).etude("import log.jsonl -o old.html -o old.json").exits(0);
    project.write("log.jsonl", log(&[44])).etude("import log.jsonl").exits(0);
    project.etude("compare old.json latest -o both.html");

    for (name, kept, left_out) in [("old.html", vec![43], 7), ("both.html", vec![43, 44], 52)] {
        let page = project.read(name);
        assert!((18_000_000..20_000_000).contains(&page.len()), "{}", page.len());
        assert!(kept.iter().all(|n| page.contains(&format!("I am s{n}."))) && !page.contains("I am s42."));
        assert!(page.contains(&format!("leaves out {left_out} conversations (0 failed")), "{name}");
        assert!(page.contains("<b>s42</b>") && page.contains("Left out for lack of room"));
    }
}
