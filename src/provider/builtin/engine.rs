//! Writes one reply at a time, on the model's own thread.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use llguidance::Matcher;
use llguidance::toktrie::TokenizerEnv;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use super::Watcher;
use super::grammar::Grammars;
use super::guess::Guesses;
use super::install::Files;
use super::memory::{Memory, Sequence};
use super::network::Network;
use super::reply::ReplyReader;
use super::sampler::{Sampler, Sampling};
use super::template::{Prompt, Template};
use super::vocabulary::Vocabulary;
use crate::provider::{Preparing, Reply, Request};
use crate::transcript::{Step, Usage};

/// Tokens read in one pass. Larger batches are no faster.
const BATCH: usize = 128;
/// Ends a reply that loops. Structured output needs no such limit, since its grammar is bounded.
const DEFAULT_MAX_TOKENS: usize = 1024;

/// A request, owned so that it can cross to the thread. It is cancelled when `updates` closes.
pub struct Job {
    template: Template,
    prompt: Prompt,
    /// Each name with the schema of its arguments.
    tools: Vec<(String, Value)>,
    output: Option<Value>,
    /// When there are any, they are weighed and nothing is written.
    answers: Vec<String>,
    sampling: Sampling,
    updates: UnboundedSender<Update>,
}

pub enum Update {
    Text(String),
    Odds(Vec<f32>),
    Done(Box<Result<Reply>>),
}

impl Job {
    pub fn new(
        request: &Request<'_>,
        answers: &[&str],
        template: Template,
        sampling: Sampling,
        updates: UnboundedSender<Update>,
    ) -> Self {
        Self {
            template,
            prompt: template.prompt(request),
            tools: request.tools.iter().map(|tool| (tool.name.clone(), tool.parameters.clone())).collect(),
            output: request.output.map(|output| output.schema.clone()),
            answers: answers.iter().map(|&answer| answer.into()).collect(),
            sampling,
            updates,
        }
    }

    fn say(&self, words: &str) {
        if !words.is_empty() {
            let _ = self.updates.send(Update::Text(words.into()));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    First,
    /// Takes the place of a call with a made-up argument, and may not begin with markup.
    InWords,
}

enum Written {
    Done(Box<Reply>),
    /// It was stopped at a call that made up `argument`, before it had said anything that would have to be taken back.
    Guessed {
        argument: String,
        usage: Usage,
    },
}

pub struct Engine {
    network: Network,
    vocabulary: Arc<Vocabulary>,
    grammars: Grammars,
    memory: Memory,
}

impl Engine {
    pub fn load(files: &Files, watcher: &Watcher<'_>) -> Result<Self> {
        watcher.report(Preparing::Loading)?;
        let Files { config, tokenizer, weights } = files;
        let (language, network) = rayon::join(
            || {
                let vocabulary = Arc::new(Vocabulary::load(tokenizer, config)?);
                anyhow::Ok((Grammars::new(vocabulary.clone())?, vocabulary))
            },
            || Network::load(config.clone(), weights, watcher),
        );
        let (grammars, vocabulary) = language.with_context(|| format!("cannot use {}", tokenizer.display()))?;
        let network = network
            .map_err(|error| anyhow!("cannot read {}: {error:#}; delete it and try again", weights.display()))?;
        Ok(Self { network, vocabulary, grammars, memory: Memory::new(config.layout(), config.context()) })
    }

    pub fn answer(&mut self, job: &Job) {
        let _ = job.updates.send(Update::Done(Box::new(self.reply_to(job))));
    }

    fn reply_to(&mut self, job: &Job) -> Result<Reply> {
        let (mut written, mut spent) = (self.attempt(job, &job.prompt, Attempt::First)?, Usage::default());
        loop {
            match written {
                Written::Done(mut reply) => {
                    reply.step.usage += spent;
                    return Ok(*reply);
                }
                // Only a first attempt ends in this way.
                Written::Guessed { argument, usage } => {
                    (written, spent) = (self.attempt(job, &job.prompt.asking_for(&argument), Attempt::InWords)?, usage);
                }
            }
        }
    }

    fn attempt(&mut self, job: &Job, prompt: &Prompt, attempt: Attempt) -> Result<Written> {
        let prompt = self.vocabulary.encode(prompt, self.network.config.context())?;
        let prompt = prompt.with_context(|| self.overflow())?;
        // The last token is always read, since that is what yields the next.
        let mut sequence = self.memory.recall(&prompt[..prompt.len() - 1]);
        let usage =
            Usage { input_tokens: prompt.len() as u64, cached_tokens: sequence.len() as u64, ..Usage::default() };
        let unread = prompt[sequence.len()..].to_vec();
        let written = match job.answers.is_empty() {
            true => self.write(job, unread, attempt, &mut sequence, usage),
            false => self.weigh(job, &unread, &mut sequence, usage),
        };
        // What a cancelled request has read is still good for the next.
        self.memory.keep(sequence);
        written
    }

    fn weigh(&mut self, job: &Job, unread: &[u32], sequence: &mut Sequence, usage: Usage) -> Result<Written> {
        let logits = self.read(job, sequence, unread)?;
        let odds = job.answers.iter().map(|answer| Some(logits[*self.vocabulary.tokenize(answer).first()? as usize]));
        let _ = job.updates.send(Update::Odds(odds.collect::<Option<_>>().context("an answer is empty")?));
        Ok(Written::Done(Box::new(Reply { step: Step { usage, ..Step::default() }, cut: None })))
    }

    fn write(
        &mut self,
        job: &Job,
        mut unread: Vec<u32>,
        attempt: Attempt,
        sequence: &mut Sequence,
        mut usage: Usage,
    ) -> Result<Written> {
        let mut grammar = job.output.as_ref().map(|schema| self.grammars.output(schema)).transpose()?;
        let limit = job.sampling.max_tokens.or(grammar.is_none().then_some(DEFAULT_MAX_TOKENS));
        let may_call = grammar.is_none() && !job.tools.is_empty();
        let mut reader = ReplyReader::new(if may_call { job.template.call_markup().tags } else { &[] });
        // The threshold of doubt was chosen for SmolLM3 alone.
        let may_retry = may_call && attempt == Attempt::First && job.template == Template::SmolLm3;
        let mut guesses = may_retry.then(|| Guesses::new(&job.prompt));
        let mut sampler = Sampler::new(job.sampling);

        let length_cut = loop {
            if grammar.as_ref().is_some_and(Matcher::is_stopped) {
                break false;
            }
            if limit.is_some_and(|limit| usage.output_tokens as usize >= limit) {
                break true;
            }
            // Tokens that the grammar dictates need no pass of their own: they are read with the next batch.
            let token = match grammar.as_mut().and_then(|grammar| grammar.compute_ff_tokens().first().copied()) {
                Some(dictated) => dictated,
                None => {
                    let logits = self.read(job, sequence, &std::mem::take(&mut unread))?;
                    let wrap_up = job.output.is_some() && reader.rambles();
                    let mut candidates = self.candidates(logits, grammar.as_mut(), wrap_up)?;
                    let spelt = |token| self.vocabulary.spelling(token).unwrap_or_default();
                    if attempt == Attempt::InWords && usage.output_tokens == 0 {
                        candidates.retain(|&(token, _)| !matches!(spelt(token), [b'<' | b'{', ..]));
                    }
                    if let Some((guesses, start)) = guesses.as_mut().zip(reader.string_start()) {
                        guesses.weigh(start, candidates.iter().map(|&(token, logit)| (spelt(token), logit)).collect());
                    }
                    sampler.pick(candidates).context("the built-in model found no way to go on")?
                }
            };
            usage.output_tokens += 1;
            let Some(bytes) = self.vocabulary.spelling(token) else { break false };
            job.say(reader.push(bytes));
            unread.push(token);
            if bytes.contains(&b'}')
                && let Some((guesses, markup)) = guesses.as_ref().zip(reader.call_markup())
                && let Ok(step) = reader.finish(false)
                && step.text.is_empty()
                && let Some(argument) = guesses.find(markup, &step.calls, &job.tools)
            {
                return Ok(Written::Guessed { argument, usage });
            }
            if let Some(grammar) = &mut grammar {
                grammar.consume_token(token)?;
            } else if let Some(markup) = reader.call_markup() {
                let calls = grammar.insert(self.grammars.calls(&job.tools, job.template.call_markup())?);
                calls.consume_tokens(&self.vocabulary.tokenize(markup))?;
            }
        };
        if !length_cut {
            job.say(reader.release());
        }
        let mut step = reader.finish(length_cut)?;
        step.usage = usage;
        Ok(Written::Done(Box::new(Reply { step, cut: length_cut.then_some(crate::transcript::Ending::LengthCut) })))
    }

    /// Reads `tokens` and scores what could follow them.
    fn read(&mut self, job: &Job, sequence: &mut Sequence, tokens: &[u32]) -> Result<Vec<f32>> {
        ensure!(sequence.len() + tokens.len() <= self.network.config.context(), self.overflow());
        let mut state = None;
        for batch in tokens.chunks(BATCH) {
            self.memory.make_room(sequence, batch.len());
            state = Some(self.network.read(sequence, batch, || job.updates.is_closed())?);
        }
        self.network.logits(&state.context("there is nothing to read")?)
    }

    /// The tokens that may come next. To `wrap_up` is to close the JSON string, if its schema lets it end here.
    fn candidates(&self, logits: Vec<f32>, grammar: Option<&mut Matcher>, wrap_up: bool) -> Result<Vec<(u32, f32)>> {
        let Some(grammar) = grammar else { return Ok((0..).zip(logits).collect()) };
        let mut allowed = Vec::new();
        grammar.compute_mask()?.iter_set_entries(|token| allowed.push((token as u32, logits[token])));
        let closes = |&(token, _): &(u32, f32)| self.vocabulary.spelling(token).is_some_and(|b| b.starts_with(b"\""));
        if wrap_up && allowed.iter().any(closes) {
            allowed.retain(closes);
        }
        Ok(allowed)
    }

    fn overflow(&self) -> String {
        format!(
            "the conversation does not fit the built-in model's context of {} tokens; \
             shorten the prompt or the tool results, or use a larger model",
            self.network.config.context()
        )
    }
}
