//! Memory and disk with conversations of real size: `cargo bench --bench size`. It needs GNU time.
//!
//! A conversation has 30 turns, a 6 kB prompt and 16 tools. In each turn the agent calls a tool and gets 3 kB of
//! records that no other call gets. This program is also the back end that makes them.
//!
//! Arguments choose the parts: numbers of conversations, `import`, `serve` or `reading`. `ETUDE_BINARY` measures another build.

#[cfg(unix)]
#[allow(dead_code)]
#[path = "../tests/studio/pty.rs"]
mod pty;
#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use fastrand::Rng;
use serde_json::{Value, json};
use support::Project;

const TURNS: usize = 30;
const TOOLS: usize = 16;
const PROMPT_BYTES: usize = 6000;
const RESULT_BYTES: usize = 3000;
/// So many conversations come to 200 MB.
const IMPORTED: usize = 1520;
const REQUESTS: u64 = 500;

const WORDS: &str = "the a your our order parcel refund invoice account address payment card delivery customer item \
    return policy please check confirm cancel change arrive late damaged today tomorrow Friday within days before \
    after because must never always can will has was is not and or for with from to of in on when if then ask tell";

fn main() {
    let mut parts: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if parts == ["backend"] {
        return backend();
    } else if parts.is_empty() {
        parts = ["200", "2000", "import", "serve", "reading"].map(String::from).into();
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let base_url = runtime.block_on(model());
    for part in parts {
        let project = Project::new().with_env("OPENAI_BASE_URL", &base_url).with_env("OPENAI_API_KEY", "none");
        println!("\n{part:<64}{:>10}{:>10}{:>10}", "wall", "CPU", "memory");
        match part.as_str() {
            "import" => import(&project),
            #[cfg(unix)]
            "reading" => reading(&project),
            "serve" => runtime.block_on(serve(&project)),
            conversations => play(&project, conversations.parse().expect("a number, `import`, `serve` or `reading`")),
        }
    }
}

fn play(project: &Project, conversations: usize) {
    write_suite(project, conversations, "");
    measure(project, "run suite.json --trust");
    println!("The store holds {:.1} MB", megabytes(project.store_bytes()));
    measure(project, "promote latest -o baseline.json");
    // The model gets one conversation in a hundred wrong under this prompt.
    write_suite(project, conversations, "CARELESS ");
    measure(project, "run suite.json --trust --baseline -o r.json -o r.xml -o r.md -o r.html -o r.txt");
    print_sizes(project, &["r.json", "r.html"]);
    read_back(project, "s7");
}

fn write_log(project: &Project, conversations: usize) {
    let mut log = BufWriter::new(File::create(project.dir().join("log.jsonl")).unwrap());
    let mut random = Rng::with_seed(1);
    let prompt = prose(&mut random, PROMPT_BYTES);
    for number in 1..=conversations {
        let mut messages = vec![json!({"role": "system", "content": prompt})];
        for _ in 0..TURNS {
            let id = format!("call_{:024x}", random.u128(..1 << 96));
            let call = json!({"id": id, "type": "function", "function": function(&mut random)});
            messages.extend([
                json!({"role": "user", "content": prose(&mut random, 80)}),
                json!({"role": "assistant", "tool_calls": [call]}),
                json!({"role": "tool", "tool_call_id": id, "content": records(&mut random).to_string()}),
                json!({"role": "assistant", "content": prose(&mut random, 200)}),
            ]);
        }
        messages.extend((number == conversations).then(|| json!({"role": "user", "content": "Thank the giraffe."})));
        writeln!(log, "{}", json!({"passed": number % 10 != 0, "messages": messages})).unwrap();
    }
}

/// Times the studio on a pseudo-terminal, from each key until the screen shows what it did.
#[cfg(unix)]
fn reading(project: &Project) {
    write_log(project, 2000);
    let checks = "[refund policy, late card, never cancel, the invoice]";
    project.write("scenarios/s.yaml", format!("agent: {{model: openai/agent, prompt: Help.}}\ndefaults: {{must_not_contain: {checks}}}\nscenarios: [{{id: hello, turns: [Hello]}}]"));
    measure(project, "import log.jsonl");
    measure(project, "regrade latest scenarios/s.yaml");
    measure(project, "show latest --brief --search zebra");
    // The first phrase is in one conversation in five, the second in the last alone, and the third in none.
    let steps = [
        ("The causes", "C", "did not pass"),
        ("A cause's first conversation", "\r", "Cause 1 of"),
        ("The first matches of a phrase", "/late card", "found in"),
        ("The one match of a rare phrase", "\r/giraffe", "found in 1 of"),
        ("Every tool result searched, with no match", "\r/zebra", "Nothing has that phrase"),
    ];
    let (mut times, mut keys) = (vec![Vec::new(); steps.len()], Vec::new());
    let time = |pty: &mut pty::Pty, key: &str, words: &str| {
        pty.catch_up(std::time::Duration::from_millis(30));
        let started = Instant::now();
        pty.press(key).sees(words);
        started.elapsed().as_secs_f64() * 1000.0
    };
    for _ in 0..10 {
        let mut pty = pty::Pty::start(project, (160, 48), env!("CARGO_BIN_EXE_etude"), &[]);
        pty.sees("hello").press("3").sees("conversation-2 ");
        for (at, (_, key, words)) in steps.iter().enumerate() {
            times[at].push(time(&mut pty, key, words));
            if at == 1 {
                keys.extend((2..52).map(|next| time(&mut pty, "n", &format!(" {next} of "))));
            }
        }
    }
    for (what, mut times) in steps.iter().map(|step| step.0).zip(times).chain([("The next failure", keys)]) {
        times.sort_by(f64::total_cmp);
        let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        println!("{what:<48} median {:>7.1} ms   p99 {:>7.1} ms", at(50), at(99));
    }
}

fn import(project: &Project) {
    write_log(project, IMPORTED);
    measure(project, "import log.jsonl");
    println!("The store holds {:.1} MB, for {IMPORTED} conversations", megabytes(project.store_bytes()));
    measure(project, "promote latest -o baseline.json");
    measure(project, "show latest -o r.json -o r.xml -o r.md -o r.html");
    print_sizes(project, &["r.json", "r.html"]);
    read_back(project, "conversation-7");
}

/// Every command that reads the latest run, or its report in `r.json`.
fn read_back(project: &Project, one_id: &str) {
    project.write("rubric.yaml", "defaults: {must_not_contain: [mistake]}");
    let only = format!("show latest --only {one_id}");
    let mut times = [(); 11].map(|()| {
        let started = Instant::now();
        assert!(etude(project, &[], &only).status().unwrap().success());
        started.elapsed()
    });
    times.sort();
    println!("{only} takes {:.1} ms, the median of 11", times[5].as_secs_f64() * 1000.0);
    let commands = [
        &only,
        "show latest",
        "compare baseline latest -o c.html",
        "compare baseline.json r.json -o c.html",
        "regrade latest rubric.yaml -o g.json",
        "prune --keep 0",
        "import r.json",
    ];
    commands.iter().for_each(|command| measure(project, command));
}

async fn serve(project: &Project) {
    write_suite(project, 1, "");
    etude(project, &[], "runs").status().unwrap();
    let before = project.store_bytes();
    let mut server = etude(project, &[], "serve suite.json --trust --port 0 --rate-limit 0");
    let mut server = server.env("ETUDE_API_KEY", "bench-key").stdout(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(server.stdout.take().unwrap()).lines();
    let origin = said.next().unwrap().unwrap().replace("Listening on ", "");
    let (client, mut random) = (reqwest::Client::builder().no_proxy().build().unwrap(), Rng::with_seed(2));
    for _ in 0..REQUESTS {
        let body = json!({"scenario": {"turns": [{"user_msg": format!("SMALLTALK {}", prose(&mut random, 80))}]}});
        let request = client.post(format!("{origin}/api/v1/agents/suite/dry-run")).bearer_auth("bench-key");
        request.json(&body).send().await.unwrap().error_for_status().unwrap();
    }
    Command::new("kill").arg(server.id().to_string()).status().unwrap();
    server.wait().unwrap();
    println!("A one-turn request stores {} bytes, over {REQUESTS}", (project.store_bytes() - before) / REQUESTS);
}

fn write_suite(project: &Project, conversations: usize, prompt_start: &str) {
    let mut random = Rng::with_seed(0);
    let prompt = format!("{prompt_start}{}", prose(&mut random, PROMPT_BYTES));
    let tool = |n| {
        let parameters =
            json!({"type": "object", "properties": {"id": {"type": "integer", "description": prose(&mut random, 80)}}});
        json!({"name": format!("tool_{n}"), "description": prose(&mut random, 300), "parameters": parameters})
    };
    let tools: Value = (0..TOOLS).map(tool).collect();
    let scenario = |n: usize| {
        let mut turns: Vec<String> = (0..TURNS).map(|_| prose(&mut random, 80)).collect();
        turns[TURNS - 1] += if n % 100 == 7 { " TRICKY" } else { "" };
        json!({"id": format!("s{n}"), "turns": turns, "must_not_contain": ["mistake"]})
    };
    let suite = json!({
        "agent": {"model": "openai/agent", "prompt": prompt, "tools": tools},
        "backend": [std::env::current_exe().unwrap(), "backend"],
        "limits": {"max_turns": TURNS},
        "scenarios": (0..conversations).map(scenario).collect::<Value>(),
    });
    project.write("suite.json", suite.to_string());
}

/// Starts a model that calls a tool after each message, and then answers. It neither parses nor keeps its requests,
/// which come to gigabytes.
async fn model() -> String {
    let answer = async |body: String| {
        let mut random = Rng::new();
        let last_turn = &body[body.rfind(r#""role":"user""#).unwrap_or(0)..];
        let (delta, reason) = if last_turn.contains(r#""role":"tool""#) || last_turn.contains("SMALLTALK") {
            let slip = if last_turn.contains("TRICKY") && body.contains("CARELESS") { " mistake" } else { "" };
            (json!({"content": prose(&mut random, 200) + slip}), "stop")
        } else {
            let id = format!("call_{:024x}", random.u128(..1 << 96));
            (json!({"tool_calls": [{"index": 0, "id": id, "function": function(&mut random)}]}), "tool_calls")
        };
        let usage = json!({"prompt_tokens": body.len() / 4, "completion_tokens": random.u8(..)});
        let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}], "usage": usage});
        ([("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base_url = format!("http://{}/v1", listener.local_addr().unwrap());
    let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
    tokio::spawn(axum::serve(listener, routes).into_future());
    base_url
}

fn backend() {
    let mut random = Rng::new();
    for _call in std::io::stdin().lines() {
        let answer = json!({"result": records(&mut random)}).to_string();
        println!("{answer}");
    }
}

fn function(random: &mut Rng) -> Value {
    let arguments = json!({"id": random.u32(..)}).to_string();
    json!({"name": format!("tool_{}", random.usize(..TOOLS)), "arguments": arguments})
}

/// Orders as an API lists them: the same keys, with other ids, dates, amounts and words.
fn records(random: &mut Rng) -> Value {
    let (mut orders, mut bytes) = (Vec::new(), 0);
    while bytes < RESULT_BYTES {
        let order = json!({
            "order_id": format!("ORD-{:08}", random.u32(..100_000_000)),
            "status": random.choice(["pending", "shipped", "delivered", "returned"]),
            "placed_at": format!("2026-{:02}-{:02}T{:02}:{:02}:00Z", random.u8(1..13), random.u8(1..29), random.u8(..24), random.u8(..60)),
            "total": {"amount": f64::from(random.u16(..)) / 100.0, "currency": "EUR"},
            "quantity": random.u8(1..9),
            "carrier": random.choice(["DHL", "UPS", "Royal Mail"]),
            "note": prose(random, 40),
        });
        bytes += order.to_string().len();
        orders.push(order);
    }
    json!({"orders": orders})
}

fn prose(random: &mut Rng, bytes: usize) -> String {
    static ALL: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| WORDS.split_whitespace().collect());
    let mut text = String::new();
    while text.len() < bytes {
        text.extend([ALL[random.usize(..ALL.len())], " "]);
    }
    text.trim_end().to_owned() + "."
}

/// `through` is a program that starts it.
fn etude(project: &Project, through: &[&str], args: &str) -> Command {
    let binary = std::env::var("ETUDE_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_etude").into());
    let mut words = through.iter().copied().chain([binary.as_str()]).chain(args.split(' '));
    let mut command = project.program(words.next().unwrap());
    command.args(words).stdout(Stdio::null()).stderr(File::create(project.dir().join("stderr")).unwrap());
    command
}

fn measure(project: &Project, args: &str) {
    let timed = etude(project, &["time", "-q", "-o", "usage", "-f", "%e %U %S %M"], args).status();
    let code = timed.expect("this benchmark needs GNU time").code();
    assert!(code.is_some() && !project.read("stderr").contains("error: "), "etude {args}: {}", project.read("stderr"));
    let usage: Vec<f64> = project.read("usage").split_whitespace().map(|number| number.parse().unwrap()).collect();
    println!("{args:<64.62}{:>8.2} s{:>8.2} s{:>6.0} MiB", usage[0], usage[1] + usage[2], usage[3] / 1024.0);
}

fn print_sizes(project: &Project, names: &[&str]) {
    for name in names {
        println!("{name} has {:.1} MB", megabytes(project.dir().join(name).metadata().unwrap().len()));
    }
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
