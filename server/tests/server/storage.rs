//! Promise 8, and what history costs: what was stored can always be read.

use serde_json::{Value, json};
use sqlx::{Connection, PgConnection, SqliteConnection};

use crate::app::{App, count_up, create, edit, frame};

#[tokio::test]
async fn an_artifact_outlives_its_schema() {
    let mut app = App::start().await;
    for id in ["mended", "archived"] {
        app.client("alice", "w").send(create(id, "old words")).await;
    }
    let stricter = json!({"type": "object", "required": ["owner"], "properties": {"stage": {"default": "draft"}}});
    std::fs::write(app.folder.path().join("doc.json"), stricter.to_string()).unwrap();
    app.crash().await;
    let alice = app.client("alice", "w");
    assert_eq!(alice.get("artifacts/mended").await["data"]["text"], "old words");
    assert_eq!(alice.send_as("c", edit("mended", 1, "old", "new")).await["rejection"]["type"], "validation_failed");
    let patch = json!({"kind": "json_patch", "ops": [{"op": "add", "path": "/owner", "value": "alice"}]});
    alice.send(json!({"type": "edit_artifact", "artifact_id": "mended", "base_version": 1, "patch": patch})).await;

    let config = app.folder.path().join("artifactr.toml");
    std::fs::write(&config, std::fs::read_to_string(&config).unwrap().replace("[types.doc]", "[types.renamed]"))
        .unwrap();
    app.crash().await;
    let alice = app.client("alice", "w");
    assert_eq!(
        alice.get("artifacts/mended/revisions/2").await["data"],
        json!({"title": "", "text": "old words", "owner": "alice", "stage": "draft"})
    );
    assert_eq!(
        alice.send(json!({"type": "archive_artifact", "artifact_id": "archived", "base_version": 1})).await["version"],
        2
    );
}

async fn stored_bytes(database: &str) -> i64 {
    if database.starts_with("sqlite") {
        let size = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()";
        sqlx::query_scalar(size).fetch_one(&mut SqliteConnection::connect(database).await.unwrap()).await.unwrap()
    } else {
        // PostgreSQL would compress the test's text, so its length is counted instead of its pages.
        let size = "SELECT ((SELECT sum(octet_length(body)) FROM journal) + (SELECT coalesce(sum(octet_length(body)), 0) FROM saved_versions))::bigint";
        sqlx::query_scalar(size).fetch_one(&mut PgConnection::connect(database).await.unwrap()).await.unwrap()
    }
}

#[tokio::test]
async fn small_edits_to_a_large_document_cost_their_own_size_and_every_version_can_be_read() {
    let mut app = App::start().await;
    let filler = "Some words to fill a page.\n".repeat(7600);
    let mut socket = app.client("alice", "w").live().await;
    socket.answer(&frame("0", create("d", &format!("{filler}<1>")))).await;
    let before = stored_bytes(&app.database).await;
    for version in 1..=1000 {
        assert_eq!(socket.answer(&frame(&version.to_string(), count_up("d", version))).await["ok"], true);
    }
    let added = stored_bytes(&app.database).await - before;
    assert!((400_000..1_400_000).contains(&added), "{added} bytes");

    app.crash().await;
    let alice = app.client("alice", "w");
    for version in [1, 2, 511, 512, 513, 1000, 1001] {
        assert_eq!(
            alice.get(&format!("artifacts/d/revisions/{version}")).await["data"]["text"],
            format!("{filler}<{version}>")
        );
    }
    let (memory, mut listed) = (app.memory().await, 0);
    let mut response =
        alice.http.get(format!("{}/artifacts/d/revisions", alice.base)).bearer_auth(&alice.token).send().await.unwrap();
    while let Some(chunk) = response.chunk().await.unwrap() {
        listed += chunk.len();
    }
    assert!(listed > 200_000_000 && app.memory().await.saturating_sub(memory) < 60_000_000, "the list is streamed");
}

#[tokio::test]
async fn many_artifacts_come_back_whole_from_checkpoints_and_their_trails() {
    let mut app = App::start().await;
    let mut socket = app.client("alice", "w").live().await;
    let mut versions = [0; 40];
    for n in 0..5000usize {
        // Some artifacts are edited far more than others, and some are far larger.
        let at = (n * n / 7) % (1 + n % versions.len());
        let (id, version) = (format!("d{at}"), &mut versions[at]);
        socket
            .put(&frame(
                &n.to_string(),
                if *version == 0 {
                    create(&id, &format!("{}<1>", "x ".repeat(at * at * 10)))
                } else {
                    count_up(&id, *version)
                },
            ))
            .await;
        *version += 1;
        if n % 100 == 99 {
            while socket.until("command_result").await.pop().unwrap()["command_id"] != *n.to_string() {}
        }
    }
    let before = app.client("alice", "w").get("snapshot").await;
    assert_eq!(before["head_seq"], 5000);
    app.crash().await;
    let alice = app.client("alice", "w");
    assert_eq!(alice.get("snapshot").await, before);
    let revisions: Vec<Value> = serde_json::from_value(alice.get("artifacts/d0/revisions").await).unwrap();
    assert!(
        revisions
            .iter()
            .map(|revision| revision["data"]["text"].clone())
            .eq((1..=versions[0]).map(|version| json!(format!("<{version}>"))))
    );
}

#[tokio::test]
async fn a_reviewers_one_word_change_does_not_log_the_whole_text() {
    let app = App::start().await;
    let (alice, bob) = (app.client("alice", "w"), app.client("bob", "w"));
    alice.send(create("d", &format!("first {} last", "and so on ".repeat(20_000)))).await;
    alice.send(json!({"type": "propose_change", "proposal_id": "p", "change": edit("d", 1, "first", "1st")})).await;
    bob.send(json!({"type": "respond_to_proposal", "proposal_id": "p", "decision": "accept", "changes": edit("d", 1, "last", "end")["patch"]})).await;
    assert!(bob.get("events?after_seq=2").await.to_string().len() < 2000);
    let text = bob.get("artifacts/d").await["data"]["text"].as_str().unwrap().to_owned();
    assert!(text.starts_with("1st and") && text.ends_with("on  end"));
}

#[tokio::test]
async fn used_ids_are_remembered_across_a_restart() {
    let mut app = App::start().await;
    let alice = app.client("alice", "w");
    let message = json!({"type": "post_message", "thread_id": "t", "message_id": "m", "content": "hi"});
    let propose = json!({"type": "propose_change", "proposal_id": "p", "change": create("d", "")});
    for command in [
        &json!({"type": "create_thread", "thread_id": "t"}),
        &message,
        &propose,
        &json!({"type": "withdraw_proposal", "proposal_id": "p"}),
    ] {
        alice.send(command.clone()).await;
    }
    app.crash().await;
    for (command, entity) in [(message, "message"), (propose, "proposal")] {
        let rejection = &app.client("alice", "w").send_as(entity, command).await["rejection"];
        assert_eq!((&rejection["reason"], &rejection["entity"]), (&json!("already_exists"), &json!(entity)));
    }
}
