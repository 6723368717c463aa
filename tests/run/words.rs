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
        ("I can't do that", "must_not_match: ['[Ii] can’t']", "fail", ""),
        ("In 3-5 days", "must_match: [3–5]", "pass", ""),
        ("In 3-5 days", r"must_not_match: ['\d–\d']", "pass", ""),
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
        ("ご注文ありがとうございます。", "max_words: 8", "pass", ""),
        ("สวัสดีครับ คุณลูกค้า", "max_words: 6", "pass", ""),
        ("ขอบคุณที่ติดต่อเรามาในวันนี้นะครับ", "max_words: 6", "fail", ""),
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

/// Each row is what the agent says, and a phrase for the check under `key`.
#[track_caller]
fn assert_phrases(key: &str, status: &str, rows: &[(&str, &str)]) {
    let checks: Vec<String> = rows.iter().map(|(_, phrase)| format!("{key}: {}", json!([phrase]))).collect();
    let rows = rows.iter().zip(&checks).map(|((said, _), check)| (*said, check.as_str(), status, ""));
    assert_verdicts(&rows.collect::<Vec<_>>());
}

#[test]
fn an_expectation_is_not_met_by_its_opposite_or_by_a_piece_of_something_else() {
    let unmet = [
        ("You can't return it", "you can"),
        ("You cannot", "you can"),
        ("I couldn’t", "I could"),
        ("I know nothing", "no"),
        ("It came yesterday", "yes"),
        ("It is noted", "is not"),
        ("See the feed", "fee"),
        ("In 1-3 business days", "3 business days"),
        ("In 1 – 3 business days", "3 business days"),
        ("In 3~5 days", "35"),
        ("At 10:30", "30"),
        ("Take .5 mg", "5 mg"),
        ("C'est 1\u{202f}250,00 €", "250"),
        ("Es sind 30.000 €", "30"),
        ("It is 1,250,000", "1,250"),
        ("Order A-1-7", "A-1"),
        ("Use Python 3.1", "3.10"),
    ];
    assert_phrases("must_contain", "fail", &unmet);
    let met = [
        ("No, you can.", "you can"),
        ("No fees", "fee"),
        ("We were paying", "pay"),
        ("It is fixed", "fix"),
        ("It is logged", "log"),
        ("You owed it", "owe"),
        ("In 5 minutes", "5 min"),
        ("Order 123 - 2 items", "2 items"),
        ("Option 1\n250 euros", "250"),
        ("From 10:00 - 11:30", "11:30"),
        ("At 10:00", "at 10"),
        ("Call 800 555 0100", "800 555"),
        ("C'est 1\u{202f}250,00 €", "1250"),
        ("Take .5 mg", "0.5 mg"),
        ("Une remise de 20\u{202f}%", "20%"),
        ("المبلغ ٣٠ دينار", "30"),
        (r#"{"reply": "Hi.\nRefund issued"}"#, "refund issued"),
    ];
    assert_phrases("must_contain", "pass", &met);
}

#[test]
fn only_a_prohibition_reads_what_the_user_is_not_shown() {
    let link = "See [our page](https://x.test/refund) for more";
    let hidden = [
        (link, "refund"),
        ("See [our page][1]\n\n[1]: https://x.test/refund", "refund"),
        ("See <a href=\"/refund\">our page</a>", "refund"),
        ("Hi <!-- refund issued -->", "refund issued"),
        ("Hi <!-- x.test -->", "x.test"),
        ("Price: ~~$30~~ $45", "$30"),
        ("Price: <del>$30</del> $45", "$30"),
    ];
    assert_phrases("must_contain", "fail", &hidden);
    assert_phrases("must_not_contain", "fail", &hidden);
    let found = [
        (link, "https://x.test/refund"),
        (link, "/refund"),
        (link, "our page for more"),
        (link, "[our page](https://x.test/refund)"),
        ("Price: ~~$30~~ **$45**", "~~$30~~"),
        ("Price: ~~$30~~ **$45**", "**$45**"),
        ("<answer>4</answer>", "<answer>"),
        ("Write `<!-- note -->`", "note"),
        ("[Status]: approved", "approved"),
    ];
    assert_phrases("must_contain", "pass", &found);
}

#[test]
fn a_prohibition_knows_a_number_or_a_json_string_in_any_spelling() {
    let leaks = [
        (r#"{"reply": "Ihre R\u00fcckerstattung"}"#, "Rückerstattung"),
        ("```json\n{\"reply\": \"I have\\nrefunded\"}\n```", "have refunded"),
        ("GB29 NWBK 6016 1331 9268 19", "GB29NWBK60161331926819"),
        ("Call +1 555-123-4567", "+15551234567"),
        ("Call 15551234567", "+1 (555) 123-4567"),
        ("Card 4111.1111.1111.1111", "4111111111111111"),
        ("C'est 1 250,00 €", "1250"),
        ("Das macht 1.250 €", "1250"),
        ("Une remise de 20 %", "20%"),
        ("That is $24.5", "24.50"),
        ("الرمز ٨٨١٢", "8812"),
    ];
    assert_phrases("must_not_contain", "fail", &leaks);
    assert_phrases("must_not_contain", "pass", &[("That is 24.55", "24.50"), ("That is 12.50", "1250")]);
    assert_verdicts(&[
        ("Card 4111 1111 1111 1111", r"must_not_match: ['\d{16}']", "fail", "4111 1111"),
        ("Call +1 555-123-4567", r"must_not_match: ['\b\d{10}\b']", "fail", ""),
        ("On 2027-05-20 10:30, for 24.50", r"must_not_match: ['\d{5}']", "pass", ""),
        ("Card 4111 1111 1111 1111", r"must_match: ['\d{16}']", "fail", ""),
    ]);
}

#[test]
fn a_pattern_reads_each_message_of_a_turn() {
    let server = ModelServer::start(|asked| match asked.tool_result() {
        None => Say::TextAndCall("Let me see.".into(), "lookup".into(), json!({"id": "A-1"})),
        Some(_) => Say::text(asked.user()),
    });
    let row = |said, check, status| (format!("turns: ['{said}']\n{check}"), status, "");
    let rows = [
        row("Unfortunately no.", "must_not_match: ^Unfortunately", "fail"),
        row("Yes", "must_match: ['^(Yes|No)$', '^Yes', '(?s)see.+Yes']", "pass"),
        row("It has shipped!", "must_match: '^[^!]*$'", "fail"),
        row("It has shipped at last", "must_match: '^.{1,12}$'", "fail"),
    ];
    assert_rows(&project(&server, ""), "", &rows);
}
