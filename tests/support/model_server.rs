//! A Chat Completions server on loopback that answers from a script.

use std::convert::Infallible;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, http::StatusCode};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

/// One request, as the script sees it.
#[derive(Clone, Debug)]
pub struct Asked(pub Value);

#[derive(Clone, Debug)]
pub enum Say {
    Text(String),
    Calls(Vec<(String, Value)>),
    /// Words, and a call to this tool with these arguments.
    TextAndCall(String, String, Value),
    /// Text that ends with `finish_reason: length`.
    TooLong(String),
    /// An error, to be retried at once if at all.
    Status(u16),
    /// Some words, and then the stream ends without finishing.
    Cut,
    /// The connection breaks.
    Reset,
    /// These words, and then nothing for ever.
    Stall(String),
    /// These words, with a pause before each.
    Drip(String, Duration),
    After(Duration, Box<Say>),
}

pub struct ModelServer {
    port: u16,
    asked: Arc<(Mutex<Vec<Asked>>, Condvar)>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl ModelServer {
    pub fn start(script: impl Fn(&Asked) -> Say + Send + Sync + 'static) -> Self {
        let asked: Arc<(Mutex<Vec<Asked>>, Condvar)> = Arc::default();
        let (script, log) = (Arc::new(script), asked.clone());
        let answer = move |Json(body): Json<Value>| async move {
            let request = Asked(body);
            let say = script(&request);
            log.0.lock().unwrap().push(request);
            log.1.notify_all();
            respond(say).await
        };
        let models = || async { Json(json!({"data": [{"id": "agent"}, {"id": "caller"}, {"id": "judge"}]})) };
        let routes = Router::new().route("/v1/chat/completions", post(answer)).route("/v1/models", get(models));
        let routes = routes.layer(axum::extract::DefaultBodyLimit::disable());
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        listener.set_nonblocking(true).unwrap();
        runtime.spawn(async move {
            use axum::serve::ListenerExt;
            let listener =
                tokio::net::TcpListener::from_std(listener).unwrap().tap_io(|tcp| drop(tcp.set_nodelay(true)));
            axum::serve(listener, routes).await
        });
        Self { port, asked, runtime: Some(runtime) }
    }

    pub fn base_url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub fn requests(&self) -> Vec<Asked> {
        self.asked.0.lock().unwrap().clone()
    }

    /// Counts the requests so far, and forgets them.
    pub fn take_count(&self) -> usize {
        self.asked.0.lock().unwrap().drain(..).count()
    }

    pub fn requests_to(&self, model: &str) -> Vec<Asked> {
        self.requests().into_iter().filter(|asked| asked.model() == model).collect()
    }

    pub fn wait_for_requests(&self, count: usize) {
        let (asked, changed) = &*self.asked;
        let waited =
            changed.wait_timeout_while(asked.lock().unwrap(), Duration::from_secs(120), |asked| asked.len() < count);
        assert!(!waited.unwrap().1.timed_out(), "{count} requests never came");
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

impl Asked {
    pub fn model(&self) -> &str {
        self.0["model"].as_str().unwrap()
    }

    pub fn messages(&self) -> &[Value] {
        self.0["messages"].as_array().unwrap()
    }

    fn contents_of(&self, role: &'static str) -> impl DoubleEndedIterator<Item = &str> {
        self.messages()
            .iter()
            .filter(move |message| message["role"] == role)
            .filter_map(|message| message["content"].as_str())
    }

    pub fn system(&self) -> &str {
        self.contents_of("system").next().unwrap_or_default()
    }

    /// The latest user message.
    pub fn user(&self) -> &str {
        self.contents_of("user").next_back().unwrap_or_default()
    }

    pub fn user_turns(&self) -> usize {
        self.contents_of("user").count()
    }

    /// The tool result that the model is being asked to go on from, if any.
    pub fn tool_result(&self) -> Option<&str> {
        self.messages().last().filter(|message| message["role"] == "tool")?["content"].as_str()
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.messages().iter().any(|message| message["content"].as_str().is_some_and(|content| content.contains(words)))
    }

    /// A judge's answer that gives every criterion in the request's schema this grade, and finds no fault in the caller.
    pub fn grades(&self, grade: &str) -> Value {
        fn filled(key: &str, name: &str, schema: &Value, grade: &str) -> Value {
            match (name, schema["type"].as_str().unwrap()) {
                ("grade", _) => json!(grade),
                ("broken_rule", _) => json!(""),
                (_, "object") => {
                    let fields = schema["properties"].as_object().unwrap().iter();
                    fields.map(|(inner, schema)| (inner, filled(name, inner, schema, grade))).collect()
                }
                (_, "array") => json!([]),
                (_, "boolean") => json!(true),
                _ => json!(format!("On {key}.")),
            }
        }
        filled("", "", &self.0["response_format"]["json_schema"]["schema"], grade)
    }
}

impl Say {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn call(name: &str, args: Value) -> Self {
        Self::Calls(vec![(name.into(), args)])
    }

    /// A caller's answer.
    pub fn line(message: &str, done: bool) -> Self {
        Self::text(json!({"message": message, "done": done}))
    }
}

async fn respond(mut say: Say) -> Response {
    while let Say::After(delay, then) = say {
        tokio::time::sleep(delay).await;
        say = *then;
    }
    let chunk = |delta: Value| format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta}]}));
    let words = |text: &str| text.split_inclusive(' ').map(|word| chunk(json!({"content": word}))).collect::<String>();
    let finish = |reason: &str| {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 20});
        format!(
            "data: {}\n\ndata: [DONE]\n\n",
            json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage})
        )
    };
    let calling = |calls: Vec<(String, Value)>| {
        let calls = calls.into_iter().enumerate().map(|(index, (name, args))| {
            let arguments = args.as_str().map_or_else(|| args.to_string(), Into::into);
            json!({"index": index, "id": format!("call_{index}"), "function": {"name": name, "arguments": arguments}})
        });
        chunk(json!({"tool_calls": Value::from_iter(calls)})) + &finish("tool_calls")
    };
    let body = match say {
        Say::Text(text) => Body::from(words(&text) + &finish("stop")),
        Say::TooLong(text) => Body::from(words(&text) + &finish("length")),
        Say::Calls(calls) => Body::from(calling(calls)),
        Say::TextAndCall(text, name, args) => Body::from(words(&text) + &calling(vec![(name, args)])),
        Say::Cut => Body::from(words("I was about to say ")),
        Say::Reset => Body::from_stream(stream::iter([Err::<String, _>(std::io::Error::other("reset"))])),
        Say::Stall(text) => {
            Body::from_stream(stream::iter([Ok::<_, Infallible>(words(&text))]).chain(stream::pending()))
        }
        Say::Drip(text, pause) => {
            let chunks: Vec<String> = text.split_inclusive(' ').map(words).chain([finish("stop")]).collect();
            Body::from_stream(stream::iter(chunks).then(move |chunk| async move {
                tokio::time::sleep(pause).await;
                Ok::<_, Infallible>(chunk)
            }))
        }
        Say::Status(status) => {
            let body = Json(json!({"error": {"message": format!("scripted {status}")}}));
            return (StatusCode::from_u16(status).unwrap(), [("retry-after-ms", "1")], body).into_response();
        }
        Say::After(..) => unreachable!("the loop above has waited"),
    };
    ([("content-type", "text/event-stream")], body).into_response()
}
