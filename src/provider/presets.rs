//! The providers that need no configuration, and the variables that their own SDKs read.

use reqwest::Url;

use crate::config::Protocol;

/// Whose server it is, which decides the dialect of a protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Vendor {
    OpenAi,
    Anthropic,
    Gemini,
    OpenRouter,
    Groq,
    DeepSeek,
    Mistral,
    Azure,
    Bedrock,
    Vertex,
    Ollama,
    Other,
}

pub(super) struct Preset {
    pub name: &'static str,
    pub vendor: Vendor,
    /// Empty when every customer has an address of their own.
    pub url: &'static str,
    pub url_variables: &'static [&'static str],
    /// Added to an address that lacks it, as the vendor's SDK does.
    pub url_suffix: &'static str,
    /// Each with the header that carries it bare; `None` makes it a bearer token.
    pub key_variables: &'static [(&'static str, Option<&'static str>)],
    /// The vendor's id in the price table.
    pub priced_as: &'static str,
}

pub(super) const PRESETS: &[Preset] = &[
    Preset {
        name: "openai",
        vendor: Vendor::OpenAi,
        url: "https://api.openai.com/v1",
        url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        url_suffix: "",
        key_variables: &[("OPENAI_API_KEY", None)],
        priced_as: "openai",
    },
    Preset {
        name: "anthropic",
        vendor: Vendor::Anthropic,
        url: "https://api.anthropic.com/v1",
        url_variables: &["ANTHROPIC_BASE_URL"],
        url_suffix: "/v1",
        key_variables: &[("ANTHROPIC_API_KEY", Some("x-api-key")), ("ANTHROPIC_AUTH_TOKEN", None)],
        priced_as: "anthropic",
    },
    Preset {
        name: "gemini",
        vendor: Vendor::Gemini,
        url: "https://generativelanguage.googleapis.com/v1beta/openai",
        url_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"],
        url_suffix: "/v1beta/openai",
        key_variables: &[("GOOGLE_API_KEY", None), ("GEMINI_API_KEY", None)],
        priced_as: "google",
    },
    Preset {
        name: "openrouter",
        vendor: Vendor::OpenRouter,
        url: "https://openrouter.ai/api/v1",
        url_variables: &["OPENROUTER_BASE_URL"],
        url_suffix: "",
        key_variables: &[("OPENROUTER_API_KEY", None)],
        priced_as: "openrouter",
    },
    Preset {
        name: "groq",
        vendor: Vendor::Groq,
        url: "https://api.groq.com/openai/v1",
        url_variables: &["GROQ_BASE_URL"],
        url_suffix: "/openai/v1",
        key_variables: &[("GROQ_API_KEY", None)],
        priced_as: "groq",
    },
    Preset {
        name: "deepseek",
        vendor: Vendor::DeepSeek,
        url: "https://api.deepseek.com",
        url_variables: &["DEEPSEEK_BASE_URL"],
        url_suffix: "",
        key_variables: &[("DEEPSEEK_API_KEY", None)],
        priced_as: "deepseek",
    },
    Preset {
        name: "mistral",
        vendor: Vendor::Mistral,
        url: "https://api.mistral.ai/v1",
        url_variables: &["MISTRAL_BASE_URL"],
        url_suffix: "/v1",
        key_variables: &[("MISTRAL_API_KEY", None)],
        priced_as: "mistral",
    },
    Preset {
        name: "azure",
        vendor: Vendor::Azure,
        url: "",
        url_variables: &["AZURE_OPENAI_ENDPOINT"],
        url_suffix: "/openai/v1",
        key_variables: &[("AZURE_OPENAI_API_KEY", Some("api-key")), ("AZURE_OPENAI_AD_TOKEN", None)],
        priced_as: "azure",
    },
    Preset {
        name: "bedrock",
        vendor: Vendor::Bedrock,
        url: "",
        url_variables: &["AWS_BEDROCK_BASE_URL"],
        url_suffix: "/openai/v1",
        key_variables: &[("AWS_BEARER_TOKEN_BEDROCK", None)],
        priced_as: "aws",
    },
    Preset {
        name: "vertex",
        vendor: Vendor::Vertex,
        url: "",
        url_variables: &["GOOGLE_VERTEX_BASE_URL"],
        url_suffix: "",
        key_variables: &[("CLOUDSDK_AUTH_ACCESS_TOKEN", None)],
        priced_as: "google",
    },
    Preset {
        name: "ollama",
        vendor: Vendor::Ollama,
        url: "http://127.0.0.1:11434/v1",
        url_variables: &["OLLAMA_HOST"],
        url_suffix: "/v1",
        key_variables: &[("OLLAMA_API_KEY", None)],
        priced_as: "",
    },
];

/// Provider names that stand for a preset with its protocol forced.
pub(super) const FORCED: &[(&str, &str, Protocol)] = &[
    ("openai-chat", "openai", Protocol::Chat),
    ("openai-responses", "openai", Protocol::Responses),
    ("azure-responses", "azure", Protocol::Responses),
    ("bedrock-responses", "bedrock", Protocol::Responses),
];

/// What the user does to reach `model` over `protocol`, which `provider` does not speak by default.
pub(super) fn how_to_switch(provider: &str, model: &str, protocol: Protocol) -> String {
    let forced = FORCED.iter().find(|(_, preset, forced)| *preset == provider && *forced == protocol);
    match (forced, Preset::named(provider), protocol) {
        (Some((name, ..)), ..) => format!("name it {name}/{model}"),
        (None, Some(_), Protocol::Chat) => format!("name it {provider}/{model}"),
        (None, _, Protocol::Chat) => "give its endpoint `protocol: chat` in config.yaml".into(),
        (None, ..) => "use an endpoint with `protocol: responses` in config.yaml".into(),
    }
}

pub(super) const OLLAMA_PORT: u16 = 11434;

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    /// The vendor whose own server `url` is, whatever name the user reaches it by.
    pub fn hosting(url: &Url) -> Option<&'static Self> {
        let host = url.host_str()?;
        PRESETS.iter().find(|preset| match preset.vendor {
            // Regional hosts, such as `eu.api.openai.com`, keep data in their region.
            Vendor::OpenAi if host.ends_with(".api.openai.com") => true,
            Vendor::Azure => host.ends_with(".azure.com"),
            Vendor::Ollama => url.port() == Some(OLLAMA_PORT),
            _ => preset.url.split('/').nth(2) == Some(host),
        })
    }
}

/// Looks up a variable that is set and not blank.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;
