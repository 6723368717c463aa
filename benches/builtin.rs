//! Times the built-in model from a cold process: `cargo bench --bench builtin [-- builtin/NAME]`.
//! The first run also downloads and quantises it, which then counts as loading.

use std::time::{Duration, Instant};

use etude::provider::{Call, Model, OutputSchema, Reply, Request, builtin};
use etude::suite::Tool;
use etude::transcript::{Answer, AnswerSource, Speaker, Turn};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

const SYSTEM: &str = "You are the support agent of Fernhill, a shop for garden tools. Be brief and friendly. Look an \
    order up before you say anything about it. Refund only orders that arrived damaged or are more than a week \
    late, and say that the money takes five working days. Pass the customer to a person if they ask for one.";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let name = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let id = name.map_or(Ok(builtin::catalog().remove(0)), |name| name.parse()).map_err(anyhow::Error::msg)?;
    let model = builtin::connect(&id)?;
    let started = Instant::now();
    model.prepare(&|_| {}).await?;
    let load = started.elapsed().as_secs_f64();
    println!("{id}\nload               {load:.1} s ({})", resources());

    let mut turns = vec![Turn::from_user("Hello, where is my order A-1042?", Speaker::Script)];
    let (reply, _, seconds) = ask(&*model, &turns, Some(1), None).await?;
    let tokens = reply.step.usage.input_tokens;
    println!("first token        {:.1} s from cold, {seconds:.1} s once loaded", load + seconds);
    println!("prompt             {:.0} tokens/s over {tokens} tokens ({})", tokens as f64 / seconds, resources());

    let (mut reply, _, seconds) = ask(&*model, &turns, Some(100), None).await?;
    let names: Vec<String> = reply.step.calls.iter().map(|call| format!("{} {}", call.name, call.args)).collect();
    println!("tool call          {seconds:.1} s: {}", names.join(", "));
    for call in &mut reply.step.calls {
        call.answer = Some(Answer::ok(json!({"status": "shipped", "arrives": "Friday"}), AnswerSource::Mocked));
    }
    turns[0].steps.push(reply.step);
    let (reply, first, _) = ask(&*model, &turns, Some(100), None).await?;
    println!("after the result   {first:.1} s to the first token: {}", reply.step.text);
    turns[0].steps.push(reply.step);

    turns.push(Turn::from_user("Thanks. Now explain at length how to grow tomatoes.", Speaker::Script));
    let (reply, first, seconds) = ask(&*model, &turns, Some(100), None).await?;
    let tokens = reply.step.usage.output_tokens;
    println!("reply              {:.1} tokens/s over {tokens} tokens", (tokens - 1) as f64 / (seconds - first));

    let properties = json!({"advice": {"type": "string"}, "easy": {"type": "boolean"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["advice", "easy"]});
    let (reply, first, seconds) = ask(&*model, &turns, None, Some(schema)).await?;
    let speed = reply.step.usage.output_tokens as f64 / (seconds - first);
    println!("structured reply   {speed:.1} tokens/s: {}\nin all             {}", reply.step.text, resources());
    Ok(())
}

/// The reply, with the seconds to its first words and to its end.
async fn ask(
    model: &dyn Model,
    turns: &[Turn],
    max_tokens: Option<u32>,
    schema: Option<Value>,
) -> anyhow::Result<(Reply, f64, f64)> {
    let params = serde_json::from_value(json!({"temperature": 0, "max_tokens": max_tokens}))?;
    let output = schema.map(|schema| OutputSchema { name: "advice", schema });
    let request = Request { system: SYSTEM, turns, tools: &tools(), params: &params, output: output.as_ref() };
    let (started, mut first) = (Instant::now(), None);
    let call = Call {
        slots: &Semaphore::new(1),
        time_limit: Duration::from_secs(600),
        on_delta: &mut |_| first = first.or(Some(started.elapsed())),
    };
    let reply = model.complete(&request, call).await?;
    Ok((reply, first.unwrap_or_default().as_secs_f64(), started.elapsed().as_secs_f64()))
}

fn tools() -> [Tool; 4] {
    let tools = [
        ("lookup_order", "Find an order by its id.", "order_id", "The id on the receipt, such as B-77."),
        ("issue_refund", "Refund an order in full.", "order_id", "The id of the order to refund."),
        ("search_help", "Search the shop's help pages and policies.", "query", "A few words on the subject."),
        ("hand_off", "Pass the customer to a person.", "summary", "What the customer needs, in one sentence."),
    ];
    tools.map(|(name, description, argument, meaning)| Tool {
        name: name.into(),
        description: description.into(),
        parameters: json!({
            "type": "object",
            "properties": {argument: {"type": "string", "description": meaning}},
            "required": [argument],
        }),
        ..Tool::default()
    })
}

#[cfg(unix)]
fn resources() -> String {
    // SAFETY: the structure is plain numbers, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let seconds = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    let bytes = usage.ru_maxrss as f64 * if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    format!("{:.1} s of CPU so far, peak memory {:.2} GB", seconds[0] + seconds[1], bytes / 1e9)
}

#[cfg(not(unix))]
fn resources() -> String {
    "CPU time and memory are not measured on this system".into()
}
