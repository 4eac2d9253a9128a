//! One node under heavy or unintended load.

mod forgetting;
mod index;
mod logging;
mod memory;
mod metrics;
mod open_files;
mod searches;

use crate::support::*;

const MIB: usize = 1024 * 1024;

/// Saves a document through the API, and gives its id.
async fn save(key: &Http, markdown: &str) -> String {
    let document = json!({ "title": "Title", "markdown": markdown });
    key.post_json("/api/v1/documents", document).await.json()["id"].as_str().unwrap().to_owned()
}
