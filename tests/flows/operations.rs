//! Metrics, and `check`.

mod upstream_check;

use std::{fs, net::TcpListener, thread};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::spawn_blocking,
};

use crate::support::*;

#[tokio::test]
async fn metrics_count_what_happened_and_are_only_on_their_own_port() {
    let flags = ["--metrics-listen", "127.0.0.1:0"];
    let (server, ann, assistant) = set_up_on(Tollpost::spawn(Home::new(), &flags, &[])).await;
    let stolen = assistant.compromised(&ann).await;
    assistant.works(&stolen).await;
    server.browser().sign_in(ANN, "not the password").await;
    server.http.get("/a-secret-path").await;

    let text = server.metrics.as_ref().unwrap().get("/metrics").await.text;
    let value = |name: &str| metric_in(&text, name);
    assert_eq!(value(r#"requests_total{route="/token",status="200"}"#), 2.0);
    assert_eq!(value("compromises_total"), 1.0);
    for kind in ["access_token", "grant", "sign_in"] {
        assert_eq!(value(&format!(r#"refused_credentials_total{{kind="{kind}"}}"#)), 1.0);
    }
    for name in ["append_seconds_count", "projection_lag_seconds_count", "store_bytes", "store_up"]
    {
        assert!(value(name) > 0.0, "{name}");
    }
    assert!(!text.contains("a-secret-path"));
    assert_eq!(server.http.get("/metrics").await.status, 404);
}

/// This rests on how often the web server polls a new request, which an upgrade could change.
#[tokio::test]
async fn requests_that_arrive_together_share_a_round_of_the_read_barrier() {
    let flags = ["--metrics-listen", "127.0.0.1:0", "--rate-limits", "off"];
    let (mut server, ann, assistant) = set_up_on(Tollpost::spawn(Home::new(), &flags, &[])).await;
    let token = assistant.connect(&ann).await.access;
    let address = server.http.address;
    let body = rpc("ping", json!({})).to_string();
    let ping = format!(
        "POST /api/mcp HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let read_answer = async |socket: &mut TcpStream| {
        let mut answer = Vec::new();
        while !answer.ends_with(b"}}") {
            assert_ne!(socket.read_buf(&mut answer).await.unwrap(), 0);
        }
        assert!(answer.starts_with(b"HTTP/1.1 200"));
    };
    let series = "projection_lag_seconds_count";

    let mut sockets = Vec::new();
    for _ in 0..24 * thread::available_parallelism().unwrap().get().min(16) {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(ping.as_bytes()).await.unwrap();
        read_answer(&mut socket).await;
        sockets.push(socket);
    }
    let rounds_before = metric(&server, series).await;
    server.signal("STOP");
    let threads = format!("/proc/{}/task", server.process().id());
    let is_running = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("stat")).is_ok_and(|stat| !stat.contains(") T "))
    };
    until(|| !fs::read_dir(&threads).unwrap().flatten().any(is_running)).await;
    for socket in &mut sockets {
        socket.write_all(ping.as_bytes()).await.unwrap();
    }
    server.signal("CONT");
    for socket in &mut sockets {
        read_answer(socket).await;
    }
    let rounds = metric(&server, series).await - rounds_before;
    assert!(rounds < sockets.len() as f64 / 3.0, "{rounds} rounds");
}

/// The exit code, and the checks that failed with their details.
async fn check(url: String) -> (i32, String) {
    let ran = spawn_blocking(move || Home::new().run(&["check", &url, "--json"])).await.unwrap();
    let findings = ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let failed = findings.filter(|finding| finding["status"] == "failed");
    (
        ran.code,
        failed
            .map(|finding| format!("{}: {}", finding["check"].as_str().unwrap(), finding["detail"]))
            .collect(),
    )
}

/// A server behind a proxy that replaces one text with another, in both directions.
async fn check_behind_proxy(text: &'static str, replacement: &'static str) -> (i32, String) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    let server = Tollpost::start(&["--public-url", &site]).await;
    let behind = server.http.address;
    let proxy = tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (from_client, to_client) = client.into_split();
            let (from_server, to_server) = TcpStream::connect(behind).await.unwrap().into_split();
            for (mut from, mut to) in [(from_client, to_server), (from_server, to_client)] {
                tokio::spawn(async move {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(length @ 1..) = from.read(&mut buffer).await {
                        let latin: String =
                            buffer[..length].iter().copied().map(char::from).collect();
                        let changed = Vec::from_iter(
                            latin.replace(text, replacement).chars().map(|c| c as u8),
                        );
                        to.write_all(&changed).await.ok();
                    }
                });
            }
        }
    });
    let checked = check(site).await;
    proxy.abort();
    checked
}

#[tokio::test]
async fn check_passes_a_sound_deployment() {
    assert_eq!(check_behind_proxy("x-nothing", "x-nothing").await, (0, String::new()));
}

#[tokio::test]
async fn check_names_what_a_proxy_breaks() {
    for (text, replacement, finding) in [
        (
            "authorization: Bearer",
            "x-dropped: Bearer",
            "authorization_header: \"a proxy drops Authorization",
        ),
        ("www-authenticate", "x-dropped", "challenge: \"the 401 names no resource_metadata"),
        (
            "referrer-policy: same-origin",
            "referrer-policy: no-referrer",
            "pages: \"a proxy sets Referrer-Policy",
        ),
        ("401 Unauthorized", "403 Forbidden", "a bot rule"),
    ] {
        let (code, failed) = check_behind_proxy(text, replacement).await;
        assert!(code == 1 && failed.contains(finding), "{text}: {failed}");
    }
}

#[tokio::test]
async fn check_names_a_missing_public_url() {
    let server = Tollpost::start(&["--public-url", "https://auth.example"]).await;
    let (code, failed) = check(server.url("/api/mcp")).await;
    assert!(code == 1 && failed.contains("--public-url"), "{failed}");
}

#[tokio::test]
async fn check_names_a_server_that_is_not_there() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let hanging_up = spawn_blocking(move || drop(listener.accept()));
    let (code, failed) = check(url).await;
    assert!(code == 1 && failed.contains("no answer"), "{failed}");
    hanging_up.await.unwrap();
}
