//! The models that have a name, and where a model's files come from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::network::Config;
use super::template::Template;
use crate::suite::ModelId;
use crate::text;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";

#[derive(Clone, Debug)]
pub enum Source {
    Hosted(Hosted),
    /// The user's own files, which are only ever read.
    Folder(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Hosted {
    /// Names the model's folder in the cache.
    pub name: String,
    /// The address under which the files are found.
    pub url: String,
    pub files: Vec<HostedFile>,
    pub template: Template,
}

#[derive(Clone, Debug)]
pub struct HostedFile {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

/// A fixed revision on Hugging Face, so that sizes are known offline and everyone tests the same weights.
struct Release {
    name: &'static str,
    repository: &'static str,
    revision: &'static str,
    /// Name, size and SHA-256.
    files: &'static [(&'static str, u64, &'static str)],
    template: Template,
}

const SMOLLM2_TOKENIZER: (&str, u64, &str) =
    (TOKENIZER, 2_104_556, "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c");

const RELEASES: [Release; 3] = [
    Release {
        name: "smollm3-3b",
        repository: "HuggingFaceTB/SmolLM3-3B",
        revision: "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
        template: Template::SmolLm3,
        files: &[
            (CONFIG, 1_915, "c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1"),
            (TOKENIZER, 17_208_819, "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005"),
            (
                "model-00001-of-00002.safetensors",
                4_966_315_264,
                "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd",
            ),
            (
                "model-00002-of-00002.safetensors",
                1_183_919_744,
                "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43",
            ),
        ],
    },
    Release {
        name: "smollm2-1.7b",
        repository: "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        revision: "31b70e2e869a7173562077fd711b654946d38674",
        template: Template::Plain,
        files: &[
            (CONFIG, 908, "994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea"),
            SMOLLM2_TOKENIZER,
            ("model.safetensors", 3_422_777_952, "f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8"),
        ],
    },
    Release {
        name: "smollm2-135m",
        repository: "HuggingFaceTB/SmolLM2-135M-Instruct",
        revision: "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        template: Template::Plain,
        files: &[
            (CONFIG, 861, "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a"),
            SMOLLM2_TOKENIZER,
            ("model.safetensors", 269_060_552, "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c"),
        ],
    },
];

/// The models that Etude can fetch by name, the most capable first.
pub fn catalog() -> Vec<ModelId> {
    RELEASES.iter().map(|release| ModelId { provider: "builtin".into(), name: release.name.into() }).collect()
}

impl Source {
    /// Reads what follows `builtin/`.
    pub fn named(name: &str) -> Result<Self> {
        if let Some(release) = RELEASES.iter().find(|release| release.name.eq_ignore_ascii_case(name)) {
            return Ok(Self::Hosted(release.hosted()));
        }
        let folder = Path::new(name);
        if !folder.is_dir() {
            let known: Vec<String> = catalog().iter().map(ModelId::to_string).collect();
            bail!(
                "there is no built-in model or folder `{}`: use {}, or builtin/./FOLDER for a model of your own",
                text::printable(name),
                known.join(", ")
            );
        }
        let complete = [CONFIG, TOKENIZER].iter().all(|file| folder.join(file).is_file());
        ensure!(
            complete && !safetensors_in(folder)?.is_empty(),
            "{} is not a model folder: it needs {CONFIG}, {TOKENIZER} and weights in .safetensors files",
            folder.display()
        );
        Ok(Self::Folder(folder.canonicalize()?))
    }

    /// Known before the model is installed. A `config.json` that cannot be used is reported when it is.
    pub(super) fn template(&self) -> Template {
        match self {
            Self::Hosted(hosted) => hosted.template,
            Self::Folder(folder) if Config::read(&folder.join(CONFIG)).is_ok_and(|config| config.is_smollm3()) => {
                Template::SmolLm3
            }
            Self::Folder(_) => Template::Plain,
        }
    }
}

impl Release {
    fn hosted(&self) -> Hosted {
        let endpoint = std::env::var("HF_ENDPOINT").ok().filter(|endpoint| !endpoint.is_empty());
        let endpoint = endpoint.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/');
        let files =
            self.files.iter().map(|&(name, bytes, sum)| HostedFile { name: name.into(), bytes, sha256: sum.into() });
        Hosted {
            name: format!("{}-{}", self.name, &self.revision[..8]),
            url: format!("{endpoint}/{}/resolve/{}", self.repository, self.revision),
            files: files.collect(),
            template: self.template,
        }
    }
}

/// The weight files of a model folder, in order.
pub fn safetensors_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    // macOS leaves a hidden `._name` beside each file on other systems' disks.
    files.retain(|file| file.file_name().is_some_and(|name| !name.to_string_lossy().starts_with('.')));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "safetensors"));
    files.sort();
    Ok(files)
}
