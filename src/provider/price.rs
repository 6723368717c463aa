//! What a request costs: by the user's own price, the provider's bill or the bundled table, in that order.

use genai_prices::{PriceRequest, UsageKey};
use tokio::sync::OnceCell;

use super::endpoint::Endpoint;
use super::presets::{Preset, Vendor};
use super::wire::Tokens;
use crate::config::Price;
use crate::transcript::Usage;

/// Some models charge more for long prompts. Up to this length one flat rate holds, so it is looked up only once.
const FLAT_RATE_TOKENS: u64 = 30_000;

pub(super) enum Pricing {
    Fixed(Price),
    Listed { listing: Listing, flat: OnceCell<Option<Price>> },
    Unknown,
}

/// Where to find a model in the table.
#[derive(Clone)]
pub(super) struct Listing {
    url: String,
    vendor: Option<&'static str>,
    model: String,
}

impl Pricing {
    pub fn new(endpoint: &Endpoint, model: &str, own: Option<Price>) -> Self {
        // On a private server a plain word is an alias, for which the table is not worth decoding.
        let is_alias = endpoint.vendor == Vendor::Other && model.chars().all(char::is_alphabetic);
        match own {
            Some(price) => Self::Fixed(price),
            None if endpoint.vendor == Vendor::Ollama => Self::Fixed(Price::default()),
            None if is_alias => Self::Unknown,
            None => {
                let preset = Preset::hosting(&endpoint.base).or(Preset::named(&endpoint.name));
                let vendor = preset.map(|preset| preset.priced_as);
                let model = if endpoint.vendor == Vendor::Vertex { model.trim_start_matches("google/") } else { model };
                let listing = Listing { url: endpoint.base.to_string(), vendor, model: model.into() };
                Self::Listed { listing, flat: OnceCell::new() }
            }
        }
    }

    /// The rate for prompts of ordinary length. The first call decodes the table, on another thread.
    pub async fn flat_rate(&self) -> Option<Price> {
        match self {
            Self::Fixed(price) => Some(*price),
            Self::Unknown => None,
            Self::Listed { listing, flat } => {
                let look_up = || async {
                    let listing = listing.clone();
                    tokio::task::spawn_blocking(move || listing.flat_rate()).await.ok().flatten()
                };
                *flat.get_or_init(look_up).await
            }
        }
    }

    pub fn usage(&self, flat_rate: Option<Price>, tokens: Option<Tokens>) -> Usage {
        let Some(tokens) = tokens else {
            let is_free = flat_rate.is_some_and(|price| price.input == 0.0 && price.output == 0.0);
            return if is_free { Usage::default() } else { Usage::UNKNOWN };
        };
        let dollars = match self {
            Self::Fixed(price) => Some(dollars_at(price, &tokens)),
            _ if tokens.billed_dollars.is_some() => tokens.billed_dollars,
            Self::Listed { listing, .. } if tokens.input > FLAT_RATE_TOKENS => listing.dollars(&tokens),
            _ => flat_rate.map(|price| dollars_at(&price, &tokens)),
        };
        Usage {
            input_tokens: tokens.input,
            cached_tokens: tokens.cache_read,
            output_tokens: tokens.output,
            cost_cents: dollars.map(|dollars| dollars * 100.0),
        }
    }
}

impl Listing {
    /// The table only gives totals, so each rate is read off a request made of that kind of token.
    fn flat_rate(&self) -> Option<Price> {
        const SAMPLE: u64 = 1_000;
        let rate = |tokens: Tokens| Some(self.dollars(&tokens)? * 1e6 / SAMPLE as f64);
        let input = Tokens { input: SAMPLE, ..Tokens::default() };
        Some(Price {
            input: rate(input)?,
            output: rate(Tokens { output: SAMPLE, ..Tokens::default() })?,
            cache_read: rate(Tokens { cache_read: SAMPLE, ..input }),
            cache_write: rate(Tokens { cache_write: SAMPLE, ..input }),
        })
    }

    fn dollars(&self, tokens: &Tokens) -> Option<f64> {
        let usage = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, tokens.input as f64),
            (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
            (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
            (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
        ]);
        let table = genai_prices::Calculator::bundled();
        let host = table.find_provider(None, Some(&self.url)).ok().flatten().map(|provider| provider.id());
        let request = PriceRequest::new(&self.model, &usage).with_provider_id(host.or(self.vendor)?);
        table.calculate(&request).ok().map(|price| price.total_price)
    }
}

fn dollars_at(price: &Price, tokens: &Tokens) -> f64 {
    let parts = [
        (tokens.fresh_input(), price.input),
        (tokens.cache_read, price.cache_read.unwrap_or(price.input)),
        (tokens.cache_write, price.cache_write.unwrap_or(price.input)),
        (tokens.output, price.output),
    ];
    parts.iter().map(|&(count, rate)| count as f64 * rate).sum::<f64>() / 1e6
}
