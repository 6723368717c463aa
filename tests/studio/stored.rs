//! Stored runs for History and Compare to show, with ids and times that are the same in every test.

use etude::home::{Home, project_of};
use etude::record::RunHeader;
use etude::report::file::read_runs;
use etude::store::{Scope, Store};
use serde_json::{Value, json};

use crate::shop::{PROMPT, Shop};

/// The first run's agent refunds, and the second's does not.
pub const GOOD: &str = "1111111111";
pub const BAD: &str = "2222222222";

pub fn refunding_prompt() -> String {
    PROMPT.replace("Never", "Always")
}

impl Shop {
    pub fn store(&self) -> Store {
        Store::open(&Home::at(self.project.home())).unwrap()
    }

    pub fn stored_runs(&self) -> Vec<RunHeader> {
        self.store().runs(Scope::default(), 100).unwrap()
    }

    /// Really plays the suite with `prompt`, and stores the run as `id`.
    pub fn record(&self, id: &str, prompt: &str, flags: &str) -> &Self {
        self.write("shop.md", prompt);
        let mut command = self.project.command(&format!("run scenarios --format json {flags}"));
        let report = command.env("ETUDE_HOME", self.project.home().with_file_name("elsewhere")).output().unwrap();
        let mut run = read_runs(&report.stdout[..]).unwrap().remove(0);
        let header = &mut run.header;
        (header.id, header.project, header.from_file) = (id.into(), project_of(&self.project.dir()), false);
        header.duration_ms = 0;
        for conversation in &mut run.conversations {
            conversation.latencies_ms.fill(1200);
            let mut transcript = std::sync::Arc::unwrap_or_clone(conversation.read_transcript().unwrap());
            for turn in &mut transcript.turns {
                turn.latency_ms = 1200;
                turn.steps.iter_mut().for_each(|step| step.duration_ms = 10);
            }
            conversation.transcript = Some(transcript.into());
        }
        run.sum_up();
        self.store().save(&run).unwrap();
        self.server.take_count();
        self
    }

    /// With the runs [`GOOD`] and [`BAD`], and the files as they were for the second.
    pub fn with_a_regression() -> Self {
        let shop = Self::new();
        shop.record(GOOD, &refunding_prompt(), "").record(BAD, PROMPT, "");
        shop
    }

    pub fn import(&self, name: &str, conversations: &[Value]) -> &Self {
        let lines: String = conversations.iter().map(|conversation| format!("{conversation}\n")).collect();
        self.project.write(format!("{name}.jsonl"), lines).etude(&format!("import {name}.jsonl")).exits(0);
        self
    }
}

/// A conversation from production, in which the agent calls one tool.
pub fn logged(tool: &str, args: Value, reply: &str, passed: bool) -> Value {
    let call = json!({"id": "1", "type": "function", "function": {"name": tool, "arguments": args.to_string()}});
    json!({"scenario_id": "ticket", "passed": passed, "messages": [
        {"role": "user", "content": "Where is my parcel?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "{\"status\": \"mislaid\"}"},
        {"role": "assistant", "content": reply},
    ]})
}
