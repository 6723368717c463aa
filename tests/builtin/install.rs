//! Downloading, resuming, verifying and caching a hosted model.

use std::fs;
use std::sync::Mutex;

use etude::provider::builtin::{self, Source};
use etude::provider::{Model, Preparing, ProviderError};
use tokio::sync::Notify;

use crate::ask::Ask;
use crate::hub::{Hub, Mishap};

pub async fn refusal(model: &dyn Model) -> String {
    match model.prepare(&|_| {}).await {
        Err(ProviderError::Unusable(message)) => message,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn starts(hub: &Hub) -> Vec<usize> {
    hub.starts.lock().unwrap().clone()
}

#[tokio::test]
async fn fetches_once_and_keeps_only_the_quantised_weights() {
    let hub = Hub::start(&[]).await;
    let model = hub.open();
    assert_eq!(model.pending_download(), Some(hub.hosted.files.iter().map(|file| file.bytes).sum()));
    assert!(starts(&hub).is_empty());

    let stages = Mutex::new(Vec::new());
    model.prepare(&|stage| stages.lock().unwrap().push(stage)).await.unwrap();
    assert_eq!(stages.lock().unwrap().last(), Some(&Preparing::Loading));
    let entries = hub.toy.cache.path().join("toy").read_dir().unwrap();
    let mut kept: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    kept.sort();
    assert_eq!(kept, ["config.json", "lock", "tokenizer.json", "weights.gguf"]);

    let later = hub.open();
    assert_eq!(later.pending_download(), None);
    assert_eq!(Ask::new("Hi").of(&*later).await.unwrap().step.usage.output_tokens, 12);
    assert_eq!(starts(&hub), [0]);
}

#[tokio::test]
async fn a_cut_connection_resumes_by_itself_with_or_without_ranges() {
    let hub = Hub::start(&[Mishap::CutAfter(1000), Mishap::CutAfter(500), Mishap::IgnoreRange]).await;
    hub.open().prepare(&|_| {}).await.unwrap();
    assert_eq!(starts(&hub), [0, 1000, 1500]);
}

#[tokio::test]
async fn a_failed_download_keeps_its_bytes_for_the_next_try() {
    for (mishap, cause) in [(Mishap::Unavailable, "503"), (Mishap::SignInPage, "sign-in page")] {
        let hub = Hub::start(&[Mishap::CutAfter(1000), mishap]).await;
        let model = hub.open();
        let message = refusal(&*model).await;
        assert!(message.contains(cause) && message.contains("try again"), "{message}");
        assert_eq!(model.pending_download(), Some(hub.hosted.files[2].bytes - 1000));
        model.prepare(&|_| {}).await.unwrap();
        assert_eq!(starts(&hub), [0, 1000, 1000]);
    }
}

#[tokio::test]
async fn quitting_stops_a_stalled_download_which_later_resumes() {
    let hub = Hub::start(&[Mishap::StallAfter(2000)]).await;
    let (model, stalled) = (hub.open(), Notify::new());
    let progress = |stage| {
        if let Preparing::Downloading { done_bytes, total_bytes } = stage
            && total_bytes - done_bytes == hub.hosted.files[2].bytes - 2000
        {
            stalled.notify_one();
        }
    };
    tokio::select! {
        outcome = model.prepare(&progress) => panic!("finished with {outcome:?}"),
        () = stalled.notified() => {}
    }
    hub.open().prepare(&|_| {}).await.unwrap();
    assert_eq!(starts(&hub), [0, 2000]);
}

#[tokio::test]
async fn a_damaged_download_is_refused_and_fetched_again() {
    let hub = Hub::start(&[Mishap::FlipByte]).await;
    let model = hub.open();
    assert!(refusal(&*model).await.contains("model.safetensors arrived damaged"));
    model.prepare(&|_| {}).await.unwrap();
    assert_eq!(starts(&hub), [0, 0]);
}

#[tokio::test]
async fn tasks_and_installers_that_race_share_one_download() {
    let hub = Hub::start(&[]).await;
    let (first, second) = (hub.open(), hub.open());
    let ask = Ask::new("Hi");
    let (a, b, c) = tokio::try_join!(ask.of(&*first), ask.of(&*first), ask.of(&*second)).unwrap();
    assert_eq!((&a.step.text, &a.step.text), (&b.step.text, &c.step.text));
    assert_eq!(starts(&hub), [0]);
}

#[tokio::test]
async fn no_network_says_what_to_do() {
    let hub = Hub::start(&[]).await;
    // Bound and not listening, so it refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let hosted = builtin::Hosted { url: format!("http://{}", closed.local_addr().unwrap()), ..hub.hosted.clone() };
    let model = builtin::open("builtin/toy".parse().unwrap(), Source::Hosted(hosted), hub.toy.cache.path());
    let message = refusal(&*model).await;
    assert!(message.starts_with("builtin/toy: cannot download the model from 127.0.0.1: "), "{message}");
    assert!(message.contains("HF_ENDPOINT"), "{message}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_says_so_and_keeps_the_download() {
    let hub = Hub::start(&[]).await;
    let dir = hub.toy.cache.path().join("toy");
    fs::create_dir(&dir).unwrap();
    std::os::unix::fs::symlink("/dev/full", dir.join("unfinished.gguf")).unwrap();
    let message = refusal(&*hub.open()).await;
    assert!(message.contains("is full") && message.contains("ETUDE_MODEL_CACHE"), "{message}");
    hub.open().prepare(&|_| {}).await.unwrap();
    assert_eq!(starts(&hub), [0]);
}

#[tokio::test]
async fn damaged_weights_in_the_cache_are_named() {
    let hub = Hub::start(&[]).await;
    hub.open().prepare(&|_| {}).await.unwrap();
    let weights = hub.toy.cache.path().join("toy/weights.gguf");
    let bytes = fs::read(&weights).unwrap();
    fs::remove_file(&weights).unwrap();
    fs::write(&weights, &bytes[..bytes.len() / 2]).unwrap();
    let message = refusal(&*hub.open()).await;
    assert!(message.contains("weights.gguf") && message.contains("delete it"), "{message}");
}
