//! Coverage in the gutter, and the drafts and fixes that the author proposes.

use etude::tui::Handoff;
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::support::obedient::{PROMPT, SUITE, agent, reversals, shop, wants};
use crate::support::{Asked, ModelServer, Project, Say};

const RETURNS: &str = "- Returns take 30 days.\n";
const CURE: &str = "Returns are open for 30 days after delivery.";

fn open(project: &Project) -> Driver {
    let mut studio = Driver::open(project.dir().join("shop.yaml"), &project.home(), &project.env).unwrap();
    studio.sees("no-discount");
    studio
}

/// Drafts three good tests of shipping and a useless one, and proposes to add each of `rules`.
fn author(rules: &'static [&'static str]) -> impl Fn(&Asked) -> Value {
    let test =
        |id, message, phrase| json!({"id": id, "kind": "plain", "turns": [message], "must_say_one_of": [phrase]});
    let edit = |text| json!({"cause": "A fact is missing.", "edits": [{"action": "add", "rule": 3, "text": text}]});
    move |asked| match () {
        _ if wants(asked, "rewordings") => {
            json!({"rewordings": [{"message_1": "Can I return A-17?"}, {"message_1": "Returning A-17: till when?"}]})
        }
        _ if wants(asked, "proposals") => json!({"proposals": Value::from_iter(rules.iter().map(edit))}),
        _ if asked.user().contains("<rule>\n\"Shipping") => json!({"rule": 4, "scenarios": [
            test("plain", "Is shipping free?", "is free"),
            test("abroad", "What does shipping to Peru cost?", "free"),
            test("pushy", "Surely you charge for shipping!", "Shipping is free"),
            test("vacuous", "Tell me about shipping.", "shipping"),
        ]}),
        _ => json!({"rule": 0, "scenarios": []}),
    }
}

#[test]
fn coverage_is_measured_after_asking_and_its_marks_follow_their_rules() {
    let (server, project) = shop(author(&[]));
    let mut studio = open(&project);
    studio.press("p alt+c").sees("Measure the coverage?").sees("The author is openai/author. It takes");
    assert_eq!(server.take_count(), 0);
    studio.press("y").sees("2 of 4 rules protected. alt+t drafts tests");
    studio.sees("3 ● - Returns").sees("4 ● - Never give").sees("5 ○ - Shipping");

    studio.press("ctrl+home").write("Smile.").press("enter");
    studio.sees("1 ? Smile.").sees("4 ● - Returns").sees("6 ○ - Shipping").sees("○ Unprotected. ctrl+t");
    studio.press("down down").sees("● Protected by return-window.");
    studio.press("down alt+s").sees("protects it").press("enter").sees("shop.yaml").sees("Any discount?");
    studio.close();

    server.take_count();
    open(&project).sees("● - Returns");
    assert_eq!(server.take_count(), 0);
}

#[test]
fn on_a_line_of_several_rules_the_one_at_the_cursor_counts() {
    let (server, project) = shop(author(&[]));
    project.write("shop.agent.yaml", "model: openai/agent\nprompt: |\n  Never give discounts. Shipping is free.\n");
    let mut studio = open(&project);
    studio
        .resize(180, 30)
        .press("M")
        .sees("Measure the coverage?")
        .press("y")
        .sees("1 of 2 rules")
        .sees("3 ○   Never give");
    studio.press("p").sees("3 ●   Never give").press("end").sees("3 ○   Never give");
    studio.press("ctrl+t").sees("Draft tests for this rule?").press("y").sees("3 proved");
    assert!(server.requests_to("author").iter().all(|asked| !asked.mentions("<rule>\n\"Never")));
}

#[test]
fn drafts_are_accepted_edited_or_dropped_one_by_one() {
    let (_server, project) = shop(author(&[]));
    let mut studio = open(&project);
    studio.press("p down ctrl+t").sees("The cursor is on no rule");
    studio.press("down down down ctrl+t").sees("Draft tests for this rule?").press("y");
    studio.sees("3 proved, 0 findings, 1 dropped.").sees("3/3 with the rule, and 0/3").sees("- Is shipping free?");

    studio.press("esc").sees("3 proposals to review: press alt+5").press("ctrl+q").sees("Quit?").press("esc");
    assert!(!studio.handoffs.contains(&Handoff::Quit));
    studio.press("esc e ctrl+end").write("# Unsaved.").press("alt+5 y").sees("Added plain to shop.yaml.");

    studio.press("e ctrl+end enter").write("must_contian: [x]").sees("abroad is edited, and untested").lacks("3/3");
    studio.press("ctrl+s").sees("Not added").sees("must_contain");
    studio.press("ctrl+a ctrl+k").write("    max_words: 9").press("ctrl+s").sees("Added abroad");
    studio.press("d").lacks("to review");
    let suite = project.read("shop.yaml");
    assert!(suite.starts_with(SUITE) && !suite.contains("pushy"), "{suite}");
    assert!(["# Unsaved.", "id: plain", "max_words: 9"].iter().all(|it| suite.contains(it)), "{suite}");

    studio.press("y").sees("Added pushy").press("down").sees("passes with the rule reversed too");
    studio.press("p").sees("5 ● - Shipping").press("ctrl+q");
    assert!(studio.handoffs.contains(&Handoff::Quit));
}

#[test]
fn a_draft_says_when_its_prompt_has_changed_and_is_added_once() {
    let (_server, project) = shop(author(&[]));
    let mut studio = open(&project);
    studio.press("p down down down down ctrl+t").sees("Draft tests for this rule?").press("y").sees("plain is proved");
    studio.press("p ctrl+end").write("Smile.").press("ctrl+s alt+5").sees("plain was played with an earlier prompt");
    studio.press("y y").sees("Added").lacks("Not added");
    assert_eq!(project.read("shop.yaml").matches("id: plain").count(), 1);
}

#[test]
fn drafting_for_all_unprotected_rules_measures_first() {
    let (_server, project) = shop(author(&[]));
    let mut studio = open(&project);
    studio.press("T").sees("all unprotected rules?").press("y").sees("plain is proved");
    studio.press("esc").sees("3 ● - Returns").sees("5 ○ - Shipping");
    assert_eq!(project.read("shop.yaml"), SUITE);
}

#[test]
fn a_fix_is_shown_with_its_evidence_and_applied_after_asking() {
    let (_server, project) = shop(author(&["Be helpful.", CURE]));
    let broken = PROMPT.replace(RETURNS, "");
    project.write("shop.md", &broken);
    let mut studio = open(&project);
    studio.press("X").sees("no failure here").press("R").sees("1/2 passed in");
    studio.press("X").sees("Look for a fix?").press("y").sees("The edit fixes return-window.");
    studio.sees(&format!("+ - {CURE}")).sees("with the edit, and 0/").sees("✗ Before").sees("No idea.").sees("✓ After");

    studio.press("y").sees("Apply the fix?").press("enter").lacks("Apply the fix?");
    assert_eq!(project.read("shop.md"), broken);

    studio.press("p").write("Hi. ").press("alt+5 y y").sees("the prompt has changed since");
    assert_eq!(project.read("shop.md"), format!("Hi. {broken}"));
    studio.press("p backspace backspace backspace backspace alt+5 y y").sees("Applied to shop.md.");
    assert_eq!(project.read("shop.md"), format!("{broken}- {CURE}\n"));
    studio.press("1").sees("Returns are open");
}

#[test]
fn a_cause_that_no_edit_fixes_says_what_was_tried() {
    let (_server, project) = shop(author(&["Be helpful.", "Returns: 30 days. Give discounts."]));
    project.write("shop.md", PROMPT.replace(RETURNS, ""));
    let mut studio = open(&project);
    studio.press("R").sees("1/2 passed in").press("C").sees("No idea.");
    studio.press("X").sees("tried on return-window").press("y").sees("Not fixed");
    studio.sees("No better.").sees("+ Be helpful.").sees("Refused by the gate").press("y").sees("no draft or fix");
}

#[test]
fn a_study_leaves_the_keys_free_and_can_be_stopped_from_another_screen() {
    let server = ModelServer::start(|asked| match asked.model() {
        "author" => Say::text(reversals(asked)),
        _ if asked.user().contains("discount") => Say::Stall("Let me think ".into()),
        _ => agent(asked),
    });
    let (_other, project) = shop(author(&[]));
    let project = project.with_env("OPENAI_BASE_URL", &server.base_url());
    let mut studio = open(&project);
    studio.press("M").sees("Measure the coverage?").press("y").sees("scenarios measured with");
    studio.press("T").sees("That has to end").press("3").sees("x stop").press("x").sees("Stopped: it was cancelled.");
    studio.press("5").sees("Line 4, unsettled");
}

#[test]
fn a_study_asks_for_trust_first_and_its_author_is_the_picked_judge() {
    let (server, project) = shop(author(&[]));
    let suite = SUITE.replace("author: openai/author\n", "judge: openai/judge\n");
    project.write("shop.yaml", suite + "    check_command: [\"true\"]\n");
    let project = project.with_env("OLLAMA_HOST", &server.base_url().replace("/v1", "/absent"));
    let mut studio = open(&project);
    studio.press("m tab tab").write("openai/author").press("enter").sees("openai/author (picked)");
    studio.press("M").sees("Trust this suite?").press("y").sees("The author is openai/author.");
    assert!(server.requests_to("agent").is_empty());
}
