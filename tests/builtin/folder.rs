//! Names, and models in the user's own folders.

use std::fs;

use etude::home::Home;
use etude::provider::Providers;

use crate::ask::Ask;
use crate::install::refusal;
use crate::toy::{Habit, Toy, write_model};

fn connection_error(toy: &Toy, id: &str) -> String {
    let providers = Providers::with_variables(&Home::at(toy.cache.path()), |_| None).unwrap();
    providers.connect(&id.parse().unwrap()).err().unwrap().to_string()
}

#[test]
fn an_unknown_name_lists_what_exists() {
    let message = connection_error(&Toy::new(Habit::Babbles), "builtin/gpt-9");
    assert!(
        message.contains("`gpt-9`: use builtin/smollm3-3b, builtin/smollm2-1.7b, builtin/smollm2-135m, or"),
        "{message}"
    );
}

#[test]
fn an_incomplete_folder_says_what_it_needs() {
    let toy = Toy::new(Habit::Babbles);
    fs::remove_file(toy.folder.path().join("model.safetensors")).unwrap();
    let message = connection_error(&toy, &format!("builtin/{}", toy.folder.path().display()));
    assert!(message.contains("is not a model folder: it needs config.json"), "{message}");
}

#[tokio::test]
async fn a_folder_is_left_alone_and_followed_when_it_changes() {
    let toy = Toy::new(Habit::Babbles);
    assert_eq!(toy.open().pending_download(), None);
    let before = Ask::new("Hi").of(&*toy.open()).await.unwrap();
    assert_eq!(toy.folder.path().read_dir().unwrap().count(), 3);

    write_model(toy.folder.path(), Habit::Babbles, 2);
    let weights = fs::File::options().write(true).open(toy.folder.path().join("model.safetensors")).unwrap();
    weights.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_ne!(Ask::new("Hi").of(&*toy.open()).await.unwrap().step.text, before.step.text);
}

#[tokio::test]
async fn weights_in_shards_answer_as_they_do_in_one_file() {
    let (whole, sharded) = (Toy::new(Habit::Babbles), Toy::new(Habit::Babbles));
    sharded.shard();
    let ask = Ask::new("Hi");
    assert_eq!(ask.of(&*sharded.open()).await.unwrap().step.text, ask.of(&*whole.open()).await.unwrap().step.text);

    fs::remove_file(sharded.folder.path().join("model-00002-of-00002.safetensors")).unwrap();
    let message = refusal(&*sharded.open()).await;
    assert!(message.contains("cannot read the model's weights"), "{message}");
}

#[tokio::test]
async fn a_model_that_cannot_run_is_refused_with_the_reason() {
    let cases = [
        ("config.json", "llama", "mamba", "only the Llama and SmolLM3 architectures"),
        ("config.json", r#""num_attention_heads":4"#, r#""num_attention_heads":0"#, "heads do not fit"),
        ("config.json", r#""intermediate_size":64"#, r#""intermediate_size":32"#, "config.json implies"),
        ("config.json", r#""num_hidden_layers":1"#, r#""num_hidden_layers":2"#, "model.layers.1."),
        ("config.json", r#""llama""#, r#""smollm3","use_sliding_window":true"#, "sliding window"),
        ("config.json", r#""llama""#, r#""smollm3","no_rope_layers":[]"#, "leaves out some layers"),
        ("tokenizer.json", "<|im_start|>", "<s>", "use ChatML"),
    ];
    for (file, from, to, reason) in cases {
        let toy = Toy::new(Habit::Babbles);
        let path = toy.folder.path().join(file);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(from, to)).unwrap();
        let message = refusal(&*toy.open()).await;
        assert!(message.contains(reason), "{message}");
    }
}
