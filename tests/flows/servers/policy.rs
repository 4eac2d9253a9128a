//! What holds for an HTTP upstream holds for a process: access, recording and revocation.

use super::*;

#[tokio::test]
async fn a_read_only_connection_lists_and_calls_only_what_is_marked_or_named() {
    for era in ERAS {
        let scene = Scene::of_notes(&["--era", era], "read_tools = ['overlap']").await;
        let reader = scene.connect_as(&scene.ann, NOTES, READ_ONLY).await;
        for (tool, status) in [("whoami", 200), ("overlap", 200), ("change", 403), ("other", 403)] {
            assert_eq!(reader.call(tool).await.status, status, "{tool}");
            assert_eq!(scene.calls_received(tool), usize::from(status == 200), "{tool}");
        }
        assert_eq!(reader.tools().await, ["overlap", "whoami"]);
    }
}

#[tokio::test]
async fn a_denied_tool_is_hidden_and_never_reaches_the_process() {
    let scene = Scene::of_notes(&[], "denied_tools = ['cha*']").await;
    for (path, tool) in [(NOTES, "change"), (MERGED, "notes__change")] {
        let ann = scene.connect(path).await;
        assert!(!ann.tools().await.contains(&tool.to_owned()));
        assert_eq!(ann.call(tool).await.status, 403);
    }
    assert_eq!(scene.connect(NOTES).await.call("CHANGE").await.status, 403);
    assert_lacks(&scene.journal(), "tools/call");
    assert_eq!(scene.logged(3, "ToolCalled", "outcome").await, ["denied"; 3]);
}

#[tokio::test]
async fn a_batch_cannot_carry_a_call_to_the_process() {
    let scene = Scene::of_notes(&[], "denied_tools = ['change']").await;
    let batch = json!([tool_call("change", json!({})), tool_call("whoami", json!({}))]);
    assert_error(&scene.connect(NOTES).await.send(batch).await, 400, "no batches");
    assert_lacks(&scene.journal(), "tools/call");
}

#[tokio::test]
async fn a_line_break_in_a_request_cannot_start_a_second_message() {
    let scene = Scene::of_notes(&[], "denied_tools = ['change']").await;
    let inner = tool_call("change", json!({}));
    let outer = tool_call("whoami", json!({ "text": "INNER" })).to_string();
    let body = outer.replace(r#""INNER""#, &format!("\r\n{inner}\n"));
    let reply = scene.connect(NOTES).await.http.post_json(NOTES, body).await;
    assert_eq!(reply.output()["tool"], "whoami");
    assert_eq!(scene.calls_received("change"), 0);
}

#[tokio::test]
async fn someone_who_is_not_on_the_allowlist_cannot_connect() {
    let scene = Scene::of_notes(&[], &format!("allowed_emails = ['{ANN}']")).await;
    let request = scene.assistant.request(&[("resource", &scene.server.url(NOTES))]);
    assert_eq!(scene.server.person(BOB).await.get(&request).await.status, 403);
    scene.connect(NOTES).await.process_id().await;
}

#[tokio::test]
async fn someone_who_is_taken_off_the_allowlist_loses_the_server_at_both_addresses() {
    let mut scene = Scene::of_notes(&[], "").await;
    let single = scene.connect(NOTES).await;
    let merged = scene.connect(MERGED).await;
    merged.call("notes__whoami").await.output();

    scene.reload_with(&table("notes", &[], &format!("allowed_emails = ['{BOB}']"))).await;
    assert_error(&single.call("change").await, 403, "notes is not open to this account");
    assert_error(&merged.call("notes__change").await, 200, "no server of this connection");
    assert_lacks(&merged.tools().await.join(" "), "notes__");
    assert_eq!(scene.calls_received("change"), 0);
}

#[tokio::test]
async fn each_call_is_recorded_with_its_outcome_and_without_its_arguments() {
    let scene = Scene::of_notes(&[], "").await;
    let ann = scene.connect(NOTES).await.initialized().await;
    ann.tools().await;
    ann.call_with("change", json!({ "text": "private words" })).await.output();
    ann.call("fail").await;
    ann.call("made up").await;
    ann.call("exit").await;

    let outcomes = scene.logged(4, "ToolFinished", "outcome").await;
    assert_eq!(outcomes, ["ok", "failed", "failed", "upstream_failed"]);
    let tools = scene.logged(4, "ToolCalled", "tool").await;
    assert_eq!(Value::from(tools), json!(["change", "fail", null, "exit"]));
    assert!(!scene.server.home.holds("private words"));
}

#[tokio::test]
async fn a_call_that_takes_too_long_is_cancelled_and_its_process_stays() {
    let scene = Scene::of_notes(&[], "timeout = '3s'").await;
    let ann = scene.connect(NOTES).await;
    eventually(async || !ann.send(rpc("tools/list", json!({}))).await.text.contains("error")).await;
    let process = ann.process_id().await;

    assert_error(&ann.call("wait").await, 504, "the upstream notes did not answer within 3s");
    until(|| scene.journal().contains("notifications/cancelled")).await;
    assert_eq!(ann.process_id().await, process);
    assert_eq!(scene.logged(3, "ToolFinished", "outcome").await, ["ok", "timed_out", "ok"]);
}

#[tokio::test]
async fn a_revocation_ends_its_call_and_leaves_the_persons_other_grant_alone() {
    let scene = Scene::of_notes(&[], "").await;
    let revoked = scene.connect(NOTES).await;
    let cut_off = scene.start_waiting(&revoked).await;
    let unaffected = scene.start_waiting(&scene.connect(NOTES).await).await;

    scene.run(&["grant", "revoke", &revoked.tokens.grant()]);
    assert_eq!(cut_off.await.unwrap().status, 401);
    until(|| scene.journal().contains("notifications/cancelled")).await;
    scene.open_gate();
    unaffected.await.unwrap().output();
    assert_eq!(scene.logged(2, "ToolFinished", "outcome").await, ["unanswered", "ok"]);
}

#[tokio::test]
async fn a_call_that_is_revoked_while_it_waits_for_its_turn_is_never_sent() {
    let scene = Scene::of_notes(&[], "concurrency = 1").await;
    let ann = scene.connect(NOTES).await;
    let revoked = scene.connect(NOTES).await;
    let running = scene.start_waiting(&ann).await;
    let queued = revoked.start("change");
    scene.logged(2, "ToolCalled", "tool").await;

    scene.run(&["grant", "revoke", &revoked.tokens.grant()]);
    scene.open_gate();
    running.await.unwrap().output();
    assert_eq!(queued.await.unwrap().status, 401);
    ann.process_id().await;
    assert_eq!(scene.calls_received("change"), 0);
}

#[tokio::test]
async fn a_call_whose_token_ends_while_its_server_starts_is_no_failure_of_the_server() {
    for (path, tool) in [(NOTES, "change"), (MERGED, "notes__change")] {
        let scene = Scene::of_notes(&["--fault", "silent"], "").await;
        let call = scene.connect(path).await.start(tool);
        until(|| scene.journal().contains("server/discover")).await;

        scene.run(&["user", "disable", ANN]);
        assert_eq!(call.await.unwrap().status, 401);
        assert_eq!(scene.logged(1, "ToolCalled", "outcome").await, ["denied"]);
    }
}
