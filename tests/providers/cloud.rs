//! Bedrock and Vertex, through the real binary. Every metadata and token service is the test's own server.
//!
//! A profile's `role_arn` is not tested: the chain takes that to AWS's own STS, whatever `AWS_ENDPOINT_URL` says.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::exchange::{KEY, Received, Response, Said, Server, assert_has, hi};
use crate::support::{Outcome, Project};

const ID: &str = "ASIAEXAMPLE0123456789";
const SECRET: &str = "aws/secret+0123456789";
const SESSION: &str = "aws/session+0123456789";

struct Cloud {
    project: Project,
    models: Server,
    /// Stands for every service that hands out credentials.
    issuer: Server,
}

impl Cloud {
    async fn new(
        models: impl Fn(&Received) -> Response + Send + Sync + 'static,
        issuer: impl Fn(&Received) -> Response + Send + Sync + 'static,
    ) -> Self {
        let (models, issuer) = (Server::start(models).await, Server::start(issuer).await);
        let project = Project::new()
            .with_env("AWS_REGION", "eu-west-1")
            .with_env("AWS_BEDROCK_BASE_URL", &models.url)
            .with_env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &issuer.url)
            .with_env("AWS_ENDPOINT_URL", &issuer.url)
            .with_env("GOOGLE_CLOUD_PROJECT", "shop")
            .with_env("GOOGLE_VERTEX_BASE_URL", &models.url)
            .with_env("GCE_METADATA_HOST", issuer.url.trim_start_matches("http://"));
        project.write("s.yaml", "agent: {model: bedrock/m}\nscenarios: [{id: a, turns: [A, B], must_contain: [hi]}]");
        Self { project, models, issuer }
    }

    fn set(&mut self, name: &str, value: &str) {
        self.project.env.push((name.into(), value.into()));
    }

    /// Writes a file and has `variable` name it.
    fn file(&mut self, variable: &str, content: impl ToString) {
        self.project.write(variable, content.to_string());
        self.set(variable, &self.project.dir().join(variable).to_string_lossy());
    }

    fn etude(&self, args: &str) -> Outcome {
        tokio::task::block_in_place(|| self.project.etude(args))
    }

    fn run(&self, model: &str) -> Outcome {
        self.etude(&format!("run s.yaml --model {model}"))
    }

    fn authorizations(&self) -> Vec<String> {
        self.models.received().iter().map(|request| request.headers["authorization"].clone()).collect()
    }
}

fn nothing(_: &Received) -> Response {
    Response::text(404, "")
}

/// Says the credential that it was sent.
fn telltale(request: &Received) -> Response {
    let told = request.headers.get("x-amz-security-token").unwrap_or(&request.headers["authorization"]);
    Said::words(&format!("Hi {told}")).to(request)
}

/// Each token is a new one, and lasts `seconds`.
fn tokens(seconds: u64) -> impl Fn(&Received) -> Response {
    move |request| {
        Response::json(200, json!({"access_token": format!("ya29.token-{}", request.number), "expires_in": seconds}))
    }
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Works the signature out again, as AWS does.
#[track_caller]
fn assert_signed(request: &Received) {
    let sha256 = |text: &str| hex(digest::digest(&digest::SHA256, text.as_bytes()));
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let (time, names) = (&request.headers["x-amz-date"], "host;x-amz-content-sha256;x-amz-date;x-amz-security-token");
    let headers: String = names.split(';').map(|name| format!("{name}:{}\n", request.headers[name])).collect();
    let canonical = format!("POST\n{}\n\n{headers}\n{names}\n{}", request.path, sha256(&request.text));
    let scope = format!("{}/eu-west-1/bedrock/aws4_request", &time[..8]);
    let key = scope.split('/').fold(format!("AWS4{SECRET}").into_bytes(), mac);
    let signature = hex(mac(key, &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(&canonical))));
    let expected = format!("AWS4-HMAC-SHA256 Credential={ID}/{scope}, SignedHeaders={names}, Signature={signature}");
    assert_eq!((&request.headers["authorization"], &*request.headers["x-amz-security-token"]), (&expected, SESSION));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bearer_token_is_used_without_a_search_for_credentials() {
    let mut cloud = Cloud::new(hi, nothing).await;
    cloud.set("AWS_BEARER_TOKEN_BEDROCK", KEY);
    cloud.set("CLOUDSDK_AUTH_ACCESS_TOKEN", KEY);
    for (model, path) in [
        ("bedrock/m", "/openai/v1/chat/completions"),
        ("bedrock-responses/m", "/openai/v1/responses"),
        ("vertex/m", "/v1/projects/shop/locations/global/endpoints/openapi/chat/completions"),
    ] {
        cloud.run(model).exits(0);
        assert_eq!(cloud.models.received().pop().unwrap().path, path);
    }
    assert_eq!(cloud.authorizations(), vec![format!("Bearer {KEY}"); 6]);
    assert!(cloud.issuer.received().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_looks_for_credentials_until_a_clouds_model_is_asked() {
    let mut cloud = Cloud::new(hi, tokens(3600)).await;
    cloud.etude("check s.yaml").exits(0);
    cloud.set("OPENAI_BASE_URL", &cloud.models.url.clone());
    cloud.run("openai/m").exits(0);
    // An endpoint that takes a preset's name does not get the preset's credentials.
    let config = format!("endpoints: {{vertex: {{url: '{}'}}}}", cloud.models.url);
    std::fs::write(cloud.project.home().join("config.yaml"), config).unwrap();
    cloud.run("vertex/m").exits(0);
    assert!(cloud.models.received().iter().all(|request| !request.headers.contains_key("authorization")));
    assert!(cloud.issuer.received().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_source_of_aws_credentials_signs_and_is_masked() {
    let found = json!({"AccessKeyId": ID, "SecretAccessKey": SECRET, "SessionToken": SESSION, "Version": 1});
    let keys = format!("aws_access_key_id = {ID}\naws_secret_access_key = {SECRET}\naws_session_token = {SESSION}");
    for source in ["variables", "profile", "process", "instance"] {
        let mut cloud = Cloud::new(telltale, instance_metadata).await;
        match source {
            "variables" => {
                cloud.set("AWS_ACCESS_KEY_ID", ID);
                cloud.set("AWS_SECRET_ACCESS_KEY", SECRET);
                cloud.set("AWS_SESSION_TOKEN", SESSION);
            }
            "profile" => {
                cloud.set("AWS_PROFILE", "work");
                cloud.file("AWS_SHARED_CREDENTIALS_FILE", format!("[work]\n{keys}"));
            }
            "process" => {
                cloud.project.write("found.json", found.to_string());
                cloud.file("AWS_CONFIG_FILE", "[default]\ncredential_process = cat found.json");
            }
            _ => {}
        }
        cloud.run("bedrock/m").exits(0);
        cloud.models.received().iter().for_each(assert_signed);
        let asked = if source == "instance" { 3 } else { 0 };
        assert_eq!((cloud.models.received().len(), cloud.issuer.received().len()), (2, asked), "{source}");
        let stored = cloud.project.stored_text();
        assert!(stored.contains("Hi [key]") && !stored.contains(SESSION), "{source}");
    }
}

fn instance_metadata(request: &Received) -> Response {
    let expiry = "2999-01-01T00:00:00Z";
    match request.path.rsplit('/').next().unwrap() {
        "token" => Response::text(200, "metadata-token"),
        "" if request.path.starts_with("/latest") => Response::text(200, "machine"),
        "machine" => Response::json(
            200,
            json!({"Code": "Success", "AccessKeyId": ID, "SecretAccessKey": SECRET, "Token": SESSION, "Expiration": expiry}),
        ),
        _ => nothing(request),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_google_token_is_kept_until_it_is_about_to_run_out() {
    for (seconds, second) in [(3600, "Bearer ya29.token-0"), (60, "Bearer ya29.token-1")] {
        let cloud = Cloud::new(telltale, tokens(seconds)).await;
        cloud.run("vertex/gemini-9").exits(0);
        assert_eq!(cloud.authorizations(), ["Bearer ya29.token-0", second]);
        assert_eq!(cloud.models.received()[0].body["model"], "google/gemini-9");
        assert!(!cloud.project.stored_text().contains("ya29.token"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewal_that_fails_once_is_tried_again() {
    let issuer = |request: &Received| if request.number == 1 { Response::text(503, "") } else { tokens(60)(request) };
    let cloud = Cloud::new(hi, issuer).await;
    cloud.run("vertex/m").exits(0);
    assert_eq!(cloud.authorizations(), ["Bearer ya29.token-0", "Bearer ya29.token-2"]);
}

fn login(cloud: &Cloud) -> Value {
    json!({"type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": "1//refresh-0123", "token_uri": cloud.issuer.url})
}

#[tokio::test(flavor = "multi_thread")]
async fn the_login_that_gcloud_keeps_is_traded_for_a_token() {
    let cloud = Cloud::new(hi, tokens(3600)).await;
    cloud.project.write("../user/.config/gcloud/application_default_credentials.json", login(&cloud).to_string());
    cloud.run("vertex/m").exits(0);
    assert_eq!(cloud.issuer.received()[0].body["refresh_token"], "1//refresh-0123");
    assert_eq!(cloud.authorizations(), ["Bearer ya29.token-0"; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_account_proves_itself_with_its_key() {
    let mut cloud = Cloud::new(hi, tokens(3600)).await;
    let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
    let der = BASE64_STANDARD.encode(key.as_der().unwrap().as_ref());
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n");
    let account = json!({"type": "service_account", "client_email": "bot@shop.example", "private_key": pem, "token_uri": cloud.issuer.url});
    cloud.file("GOOGLE_APPLICATION_CREDENTIALS", account);
    cloud.run("vertex/m").exits(0);

    let form = cloud.issuer.received().remove(0).text;
    let (signed, signature) = form.split_once("assertion=").unwrap().1.rsplit_once('.').unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref());
    public.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap()).unwrap();
    assert_eq!(cloud.authorizations(), ["Bearer ya29.token-0"; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn missing_or_broken_credentials_stop_the_run_with_advice() {
    let mut cloud = Cloud::new(hi, nothing).await;
    cloud.run("bedrock/m").exits(2).says("cannot get AWS credentials (none were found); set AWS_BEARER_TOKEN_BEDROCK");
    cloud.run("vertex/m").exits(2).says("gcloud auth application-default login");

    // The machine's own account must not stand in for the one that the user named.
    let asked = cloud.issuer.received().len();
    cloud.set("GOOGLE_APPLICATION_CREDENTIALS", "gone.json");
    cloud.run("vertex/m").exits(2).says("their file cannot be read: No such file");
    cloud.file("GOOGLE_APPLICATION_CREDENTIALS", "not json");
    cloud.run("vertex/m").exits(2).says("their file is not JSON");
    assert_eq!((cloud.issuer.received().len(), cloud.models.received().len()), (asked, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_does_not_repeat_the_credentials() {
    let refusal = |_: &Received| Response::json(403, json!({"message": format!("Bad signature for {ID} {SESSION}")}));
    let cloud = Cloud::new(refusal, instance_metadata).await;
    cloud.run("bedrock/m").exits(2).says("refused your credentials (HTTP 403: Bad signature for [key] [key])");
}

#[tokio::test(flavor = "multi_thread")]
async fn credentials_follow_no_redirect_and_no_suite_may_send_them() {
    let elsewhere = Server::start(hi).await;
    let moved = Response::text(307, "").header("location", &elsewhere.url);
    let also_moved = moved.clone();
    let mut cloud = Cloud::new(move |_| moved.clone(), move |_| also_moved.clone()).await;
    cloud.set("AWS_ACCESS_KEY_ID", ID);
    cloud.set("AWS_SECRET_ACCESS_KEY", SECRET);
    cloud.run("bedrock/m").exits(2).says("redirected to");
    cloud.file("GOOGLE_APPLICATION_CREDENTIALS", login(&cloud));
    cloud.run("vertex/m").exits(2).says("cannot get Google credentials");

    let agent = format!("agent: {{url: '{}', headers: {{x-key: '${{AWS_SECRET_ACCESS_KEY}}'}}}}", elsewhere.url);
    cloud.project.write("s.yaml", format!("{agent}\nscenarios: [{{id: a, turns: [A], must_contain: [hi]}}]"));
    let refused = cloud.etude("run s.yaml --trust").exits(2);
    assert_has(&(refused.stdout + &refused.stderr), "AWS_SECRET_ACCESS_KEY is");
    assert!(elsewhere.received().is_empty());
}
