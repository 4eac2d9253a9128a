mod assistant;
mod faults;
mod http;
mod jose;
mod server;
mod tls;
mod upstream;
mod webhook;

use std::time::Duration;

pub use assistant::*;
pub use faults::ManualClock;
pub use http::*;
pub use jose::*;
pub use serde_json::{Value, json};
pub use server::*;
pub use tls::*;
pub use upstream::*;
pub use webhook::*;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(60 * 60);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The default of `--access-ttl`.
pub const ACCESS_TTL: Duration = Duration::from_secs(8 * 60 * 60);

pub const ANN: &str = "ann@example.com";
pub const BOB: &str = "bob@example.com";
pub const OPERATOR: &str = "operator@example.com";
pub const BEHIND_PROXY: &[&str] = &["--trusted-proxies", "127.0.0.1"];
pub const PASSWORD: &str = "correct horse battery";

/// A server, a person who is signed in to it, and a registered assistant.
pub async fn set_up(flags: &[&str]) -> (Tollpost, Browser, Assistant) {
    set_up_on(Tollpost::start(flags).await).await
}

/// Like [`set_up`], on a server that is already running.
pub async fn set_up_on(server: Tollpost) -> (Tollpost, Browser, Assistant) {
    let ann = server.person(ANN).await;
    let assistant = Assistant::register(&server, "Test Assistant").await;
    (server, ann, assistant)
}

/// Waits for something that a server does in the background.
pub async fn until(mut happened: impl FnMut() -> bool) {
    let waiting = async {
        while !happened() {
            tokio::time::sleep(SECOND / 20).await;
        }
    };
    tokio::time::timeout(MINUTE, waiting).await.expect("it never happened");
}

/// The value of one series, such as `compromises_total`.
pub async fn metric(server: &Tollpost, name: &str) -> f64 {
    metric_in(&server.metrics.as_ref().unwrap().get("/metrics").await.text, name)
}

pub fn metric_in(text: &str, name: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("tollpost_{name} ")));
    value.unwrap_or_else(|| panic!("{name} is not in {text}")).parse().unwrap()
}
