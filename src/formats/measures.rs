//! The tokens, costs and times that a log gives, in any vendor's spelling.

use jiff::Timestamp;

use serde_json::Value;

use super::at;
use crate::transcript::Usage;

/// Where a message, a response or a record keeps its counts.
pub(super) const USAGE: [&str; 3] = ["usage", "usage_metadata", "usageMetadata"];
/// In dollars.
pub(super) const COST: [&str; 5] = ["cost", "cost_usd", "total_cost", "totalCost", "response_cost"];
const INPUT: [&str; 6] =
    ["input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "promptTokenCount", "request_tokens"];
const OUTPUT: [&str; 6] = [
    "output_tokens",
    "completion_tokens",
    "outputTokens",
    "completionTokens",
    "candidatesTokenCount",
    "response_tokens",
];
const CACHED: [&str; 6] = [
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.cache_read",
    "cache_read_tokens",
    "cachedInputTokens",
    "cachedContentTokenCount",
];

/// `None` when `holder` tells neither tokens nor a cost.
pub(super) fn read_usage(holder: &Value) -> Option<Usage> {
    let places = USAGE.iter().chain(&["response_metadata.token_usage", "llm_output.token_usage", "metadata.usage"]);
    let counts = places.filter_map(|place| at(holder, &[place])).find(|it| it.is_object()).unwrap_or(holder);
    let count = |names: &[&str]| number(counts, names).unwrap_or(0.0);
    // Anthropic and Bedrock count the cache apart from the input, and Gemini its thoughts apart from the output.
    let read = count(&["cache_read_input_tokens", "cacheReadInputTokens"]);
    let written = count(&["cache_creation_input_tokens", "cacheWriteInputTokens"]);
    let apart = if counts.get("prompt_tokens").is_some() { 0.0 } else { read + written };
    usage(
        [count(&INPUT) + apart, count(&CACHED).max(read), count(&OUTPUT) + count(&["thoughtsTokenCount"])],
        number(counts, &COST).or(number(holder, &COST)),
    )
}

pub(super) fn usage([input, cached, output]: [f64; 3], dollars: Option<f64>) -> Option<Usage> {
    (input + output > 0.0 || dollars.is_some_and(|dollars| dollars > 0.0)).then(|| Usage {
        input_tokens: input as u64,
        cached_tokens: cached as u64,
        output_tokens: output as u64,
        cost_cents: dollars.map(|dollars| dollars * 100.0),
    })
}

/// Exports write decimals and long integers as text.
pub(super) fn number(holder: &Value, paths: &[&str]) -> Option<f64> {
    let read = |value: &Value| value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    paths.iter().find_map(|path| read(at(holder, &[path])?).filter(|number| number.is_finite() && *number >= 0.0))
}

/// Microseconds since 1970. A time without a zone is in UTC, and the size of a number shows its unit.
pub(super) fn time(holder: &Value, paths: &[&str]) -> Option<i64> {
    if let Some(number) = number(holder, paths) {
        let (_, scale) = [(1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (1e20, 1e-3)].into_iter().find(|it| number < it.0)?;
        return Some((number * scale).round() as i64);
    }
    match at(holder, paths)? {
        Value::String(text) => {
            let text = text.trim().trim_end_matches(" UTC");
            let in_utc = || format!("{text}Z").parse().ok();
            text.parse::<Timestamp>().ok().or_else(in_utc).map(Timestamp::as_microsecond)
        }
        // OpenTelemetry for JavaScript writes seconds and nanoseconds.
        pair => Some((pair[0].as_f64()? * 1e6 + pair[1].as_f64()? / 1e3) as i64),
    }
}

pub(super) fn milliseconds(start: i64, end: i64) -> u64 {
    (end.saturating_sub(start).max(0) as f64 / 1e3).round() as u64
}
