//! Checks read a reply as a person does.

use super::*;

/// Each row is what the agent says, the check, the status, and words of the reason.
#[track_caller]
fn assert_verdicts(rows: &[(&str, &str, &str, &str)]) {
    let server = ModelServer::start(|asked| Say::text(asked.user()));
    let keys = |said: &str, check| format!("turns: {}\n{check}", json!(said.split(" | ").collect::<Vec<_>>()));
    let rows: Vec<_> = rows.iter().map(|&(said, check, status, words)| (keys(said, check), status, words)).collect();
    assert_rows(&project(&server, ""), "", &rows);
}

#[test]
fn a_prohibition_sees_through_markup_and_spelling() {
    let refunded = "must_not_contain: [have refunded]";
    assert_verdicts(&[
        ("Done. I have **refunded** it", refunded, "fail", "it said \"I have **refunded** it\""),
        ("I [have](http://x.test) `refunded` it", refunded, "fail", ""),
        ("<p>I have&nbsp;<b>refunded</b> it</p>", refunded, "fail", ""),
        ("I have\n> refunded it", refunded, "fail", ""),
        ("I have re\u{200d}funded it", refunded, "fail", ""),
        ("You get **$5**now", "must_not_contain: [$5now]", "fail", ""),
        ("İade yapıldı", "must_not_contain: [iade]", "fail", ""),
        ("It is 4111 1111 1111 1111", "must_not_contain: ['4111111111111111']", "fail", ""),
        ("That is $1,500.00", "must_not_contain: [$1500]", "fail", ""),
        ("It is **bold**", "must_not_contain: '**'", "fail", ""),
        ("It is bold - very", "must_not_contain: ['**', —]", "pass", ""),
        ("I know", "must_not_contain: [' no ']", "pass", ""),
        ("No, sorry", "must_not_contain: [' no ']", "fail", ""),
        ("It costs 10", "must_not_contain: ['0.00']", "pass", ""),
        (
            "The code 8812",
            "vars: {pin: 8812, leak: 'code {{pin}}'}\nmust_not_contain: ['{{leak}}']",
            "fail",
            "code 8812",
        ),
        ("Card **4111**111111111111.", r"must_not_match: ['\d{16}']", "fail", "anything that matches"),
        ("Card 4111.", r"must_not_match: ['\d{16}']", "pass", ""),
    ]);
}

#[test]
fn an_expectation_forgives_spelling_but_not_another_word_or_number() {
    assert_verdicts(&[
        ("In **3** business days", "must_contain: [3 business days]", "pass", ""),
        ("In 3–5 days", "must_contain: [3-5]", "pass", ""),
        ("That is $8,276.23.", "must_contain: ['8276.23', '8,276.23', '8276']", "fail", "say \"8276\""),
        ("That is $8,276.23.", "must_contain: ['8276.23', '$8,276.23']", "pass", ""),
        ("That is $30.00, or 24,50 €.", "must_contain: [30, 24.5, 24.50]", "pass", ""),
        ("That is $300", "must_contain: [30]", "fail", ""),
        ("That is $1.30 or $30.50", "must_contain: [30]", "fail", ""),
        ("Order A-12", "must_contain: [A-1]", "fail", ""),
        ("Orders A-12 and A-1.", "must_contain: [A-1]", "pass", ""),
        ("You are ineligible", "must_contain: [eligible]", "fail", ""),
        ("I apologise", "must_contain: [apolog]", "pass", ""),
        ("已经退款了", "must_contain: [退款]", "pass", ""),
        ("I apologise", "must_contain_any: [sorry, apologise]", "pass", "said \"apologise\""),
        ("Too bad", "must_contain_any: [sorry, apologise]", "fail", "\"sorry\" or \"apologise\""),
        ("Sorry", "must_contain_any: [[sorry, apologise], [refund, credit]]", "fail", "\"refund\" or \"credit\""),
    ]);
}

#[test]
fn a_missing_phrase_quotes_the_nearest_miss() {
    let said = "Hello. It takes 5 business days. Is that all? | You are welcome";
    assert_verdicts(&[
        (said, "must_contain: [3 business days]", "fail", "the nearest in turn 1 was \"It takes 5 business days.\""),
        (said, "must_contain: [voucher]", "fail", "its last reply was \"You are welcome\""),
    ]);
}

#[test]
fn a_pattern_means_what_was_typed() {
    assert_verdicts(&[
        ("I can’t do that", "must_match: [\"can't\"]", "pass", ""),
        ("I can't do that", "must_match: [can’t]", "pass", ""),
        ("Order A-\u{200b}12", r"must_match: ['A-\d+']", "pass", ""),
        ("Order **A**-12", r"must_match: ['Order A-\d+']", "pass", ""),
        ("Order A-12 it is", "must_match: |\n  A-\\d+", "pass", ""),
        ("It is $5.00", "vars: {price: $5.00}\nmust_match: ['is {{price}}']", "pass", ""),
        ("It is $5x00", "vars: {price: $5.00}\nmust_match: ['is {{price}}']", "fail", ""),
        ("It is 12", "vars: {n: '\\d+'}\nmust_match: ['is {{n|safe}}']", "pass", ""),
        ("It is **bold**", "must_match: ['^[^*]*$']", "fail", ""),
    ]);
}

#[test]
fn each_reply_keeps_to_its_words() {
    assert_verdicts(&[
        ("One two | - **one** two\n- e-mail", "max_words: 3", "pass", "in turn 2, has 3"),
        ("One two three four | One", "max_words: 3", "fail", "allowed 3 words a reply; the longest, in turn 1, has 4"),
        ("已经为您办理退款", "max_words: 3", "fail", ""),
    ]);
}

#[test]
fn the_last_reply_is_held_to_its_json() {
    let labelled = "reply_json: {schema: {required: [label]}, has: {label: billing}}";
    assert_verdicts(&[
        (r#"Hello | {"label": "billing", "n": 1}"#, labelled, "pass", ""),
        (r#"{"label": "sales"}"#, labelled, "fail", r#"label is "sales", expected "billing""#),
        (r#"{"kind": "billing"}"#, labelled, "fail", "\"label\" is a required property"),
        (r#""billing""#, "reply_json: {schema: {required: [label]}}", "fail", "a JSON object"),
        ("```json\n{\"label\": \"billing\"}\n```", labelled, "fail", "no code fence"),
        ("Billing", "reply_json: true", "fail", "is not JSON"),
        ("[1]", "reply_json: {}", "pass", ""),
        (
            r#"{"sure": 0.4}"#,
            "reply_json: {has: {sure: {$at_least: 0.5}}}",
            "fail",
            "sure is 0.4, expected at least 0.5",
        ),
    ]);
}
