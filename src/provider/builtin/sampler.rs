//! Reads the sampling parameters and picks each next token.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::suite::Params;

/// Enough for repeats to differ, and little enough for a small model to keep its head.
const MILD_TEMPERATURE: f64 = 0.3;
/// A token this many nats behind the best is as good as impossible, and is left out of the sort.
const NEGLIGIBLE: f32 = 16.0;

#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    temperature: f32,
    top_p: f32,
    seed: Option<u64>,
    pub max_tokens: Option<usize>,
}

impl Sampling {
    /// Ignores other parameters, so that an agent written for another model runs as it is.
    pub fn from_params(params: &Params) -> Result<Self> {
        let temperature = read(params, "temperature", "a number from 0 up", |v| v.as_f64().filter(|&t| t >= 0.0))?;
        let top_p = read(params, "top_p", "a number from 0 to 1", |v| v.as_f64().filter(|p| (0.0..=1.0).contains(p)))?;
        let seed = read(params, "seed", "a whole number", |v| v.as_u64().or(v.as_i64().map(i64::cast_unsigned)))?;
        let mut max_tokens = None;
        for key in ["max_tokens", "max_completion_tokens", "max_output_tokens"] {
            max_tokens =
                max_tokens.or(read(params, key, "a whole number from 1 up", |v| v.as_u64().filter(|&n| n > 0))?);
        }
        Ok(Self {
            temperature: temperature.unwrap_or(MILD_TEMPERATURE) as f32,
            top_p: top_p.unwrap_or(1.0) as f32,
            seed,
            max_tokens: max_tokens.map(|count| count as usize),
        })
    }
}

fn read<T>(params: &Params, key: &str, expected: &str, parse: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
    let value = params.get(key).filter(|value| !value.is_null());
    value
        .map(|value| parse(value).with_context(|| format!("`{key}` in `params` must be {expected}, not {value}")))
        .transpose()
}

pub struct Sampler {
    sampling: Sampling,
    rng: fastrand::Rng,
}

impl Sampler {
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, rng: sampling.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed) }
    }

    /// Picks among tokens with their logits. `None` if there are none.
    pub fn pick(&mut self, mut candidates: Vec<(u32, f32)>) -> Option<u32> {
        let Sampling { temperature, top_p, .. } = self.sampling;
        let &(favourite, best) = candidates.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        if temperature == 0.0 {
            return Some(favourite);
        }
        candidates.retain(|(_, logit)| best - logit <= NEGLIGIBLE * temperature);
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
        let running_sums = candidates.iter().scan(0.0, |sum, (_, logit)| {
            *sum += ((logit - best) / temperature).exp();
            Some(*sum)
        });
        let sums: Vec<f32> = running_sums.collect();
        let reaching = |mass: f32| sums.partition_point(|&sum| sum < mass);
        let nucleus = sums[reaching(sums.last()? * top_p)];
        Some(candidates[reaching(self.rng.f32() * nucleus)].0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// How often each of three tokens, likely as 6 to 3 to 1, is picked in a thousand tries.
    fn tally(params: Value) -> [u32; 3] {
        let mut sampler = Sampler::new(Sampling::from_params(params.as_object().unwrap()).unwrap());
        let mut tally = [0; 3];
        for _ in 0..1000 {
            tally[sampler.pick(vec![(1, 3f32.ln()), (0, 6f32.ln()), (2, 0.0)]).unwrap() as usize] += 1;
        }
        tally
    }

    #[test]
    fn follows_temperature_and_top_p() {
        assert_eq!(tally(json!({"temperature": 0})), [1000, 0, 0]);
        assert!(matches!(tally(json!({"temperature": 1, "seed": 1})), [550..650, 250..350, 70..130]));
        assert!(matches!(tally(json!({"temperature": 1, "seed": 1, "top_p": 0.8})), [620..720, _, 0]));
        assert!(matches!(tally(json!({"seed": 1})), [860..950, 50..140, _]));
    }
}
