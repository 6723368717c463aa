//! The caller raises every goal, and a play in which it did not says nothing about the agent.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const GOALS: &str = "scenarios:
  - id: visit
    persona: {name: Mira}
    goals: [Move the visit, Ask the price, Ask for the address]
    rubric: [Is kind]
";

fn raising(message: &str, raised: &[u32], done: bool) -> Say {
    Say::text(json!({"message": message, "raised": raised, "done": done}))
}

/// Each script is given the number of its role's earlier requests.
fn server(
    caller: impl Fn(usize, &Asked) -> Say + Send + Sync + 'static,
    judge: impl Fn(usize, &mut Value) + Send + Sync + 'static,
) -> ModelServer {
    let [lines, votes] = [(); 2].map(|()| AtomicUsize::new(0));
    ModelServer::start(move |asked| match asked.model() {
        "caller" => caller(lines.fetch_add(1, Ordering::SeqCst), asked),
        "judge" => {
            let mut grades = asked.grades("yes");
            judge(votes.fetch_add(1, Ordering::SeqCst), &mut grades);
            Say::text(grades)
        }
        _ => obedient(asked),
    })
}

fn raised(report: &Value) -> Value {
    report["results"][0]["trace"].as_array().unwrap().iter().map(|turn| turn["goals_raised"].clone()).collect()
}

#[test]
fn it_cannot_leave_with_a_goal_unraised() {
    let caller = |n, asked: &Asked| match n {
        0 => raising("Move it", &[1], false),
        1 => raising("Bye", &[1], true),
        2 if asked.mentions("before goal 2 is raised") => raising("And the price", &[1, 2, 77], false),
        3 => raising("", &[1, 2, 3], true),
        4 => raising("And the address. Bye", &[3], true),
        _ => raising("", &[], true),
    };
    let server = server(caller, |_, _| ());
    let project = project(&server, GOALS);
    assert_eq!(
        raised(&report(&project, "", 0)),
        json!([["Move the visit"], ["Ask the price"], ["Ask for the address"]])
    );
    assert_eq!(server.requests_to("caller").len(), 6);
    assert!(server.requests_to("agent").iter().all(|asked| asked.user() != "Bye" && !asked.mentions("Ask the price")));
    project.etude("show latest").says("goal 2: Ask the price (turn 2)");
}

#[test]
fn it_is_told_to_hurry_before_the_turn_limit() {
    let caller = |n, asked: &Asked| match n {
        0 if asked.mentions("raise 3 of those now") => raising("Move it", &[1], false),
        1 if asked.mentions("raise 2 of those now") => raising("Price and address", &[2, 3], false),
        _ => Say::Status(400),
    };
    let server = server(caller, |_, _| ());
    assert_eq!(
        raised(&report(&project(&server, &format!("{GOALS}    max_turns: 2")), "", 0)),
        json!([["Move the visit"], ["Ask the price", "Ask for the address"]])
    );
}

#[test]
fn one_that_keeps_leaving_is_played_once_more_and_is_then_an_error() {
    let server = server(|_, _| raising("Move it. Bye", &[1], true), |_, _| ());
    let result = &report(&project(&server, &format!("{GOALS}    must_contain: [price]")), "", 2)["results"][0];
    assert_eq!(json!([result["status"], result["error"]["source"]]), json!(["error", "caller"]));
    assert!(result["error"]["message"].as_str().unwrap().contains(r#"left out its goal "Ask the price""#));
    assert_eq!((server.requests_to("agent").len(), server.requests_to("judge").len()), (2, 0));
}

#[test]
fn what_the_judge_holds_against_the_caller_is_played_again() {
    let faults: [fn(&mut Value); 2] =
        [|grades| grades["caller_goals"]["goal_3"] = false.into(), |grades| grades["caller_in_role"] = false.into()];
    for fault in faults {
        let spoil_first = move |n, grades: &mut Value| {
            if n == 0 {
                fault(grades);
                grades["is_kind"]["grade"] = "no".into();
            }
        };
        let server = server(|n, _| raising(&format!("Line {n}"), &[1, 2, 3], n == 2 || n == 4), spoil_first);
        let project = project(&server, GOALS);
        let report = report(&project, "", 0);
        assert_eq!(report["results"][0]["trace"].as_array().unwrap().len(), 2);
        let tokens = |role: &str| report["summary"]["usage"][role]["input_tokens"].as_u64().unwrap() as usize / 100;
        assert_eq!(
            (tokens("agent"), tokens("agent") + tokens("caller") + tokens("judge")),
            (2, server.requests().len())
        );
        let shown = project.etude("show latest");
        assert!(shown.stdout.contains("this is a second play") && !shown.stdout.contains("Line 2"), "{}", shown.stdout);
    }
}

#[test]
fn an_agent_that_hangs_up_has_only_itself_to_blame() {
    let server =
        server(|_, _| raising("hand_off now", &[1], false), |_, grades| grades["is_kind"]["grade"] = "no".into());
    assert_eq!(statuses(&report(&project(&server, GOALS), "", 1)), ["fail"]);
    assert!(!server.requests_to("judge")[0].mentions("caller_goals"));
}

#[test]
fn goals_need_a_persona() {
    let server = server(|_, _| Say::Status(400), |_, _| ());
    project(&server, &GOALS.replace("persona: {name: Mira}", "turns: [Hi]"))
        .etude("check s.yaml")
        .exits(2)
        .says("needs `persona`");
    project(&server, &format!("{GOALS}    turns: [Hi]\n    max_turns: 1"))
        .etude("check s.yaml")
        .exits(2)
        .says("no goal can be raised");
}
