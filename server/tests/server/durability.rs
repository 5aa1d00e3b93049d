//! Promises 1 and 2: acknowledged means durable, and each command applies once.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::app::{App, Client, count_up, create, edit, frame};

/// Edits until the server dies, starting with the command that had no answer the last time.
async fn write(client: Client, id: String, acknowledged: Arc<Mutex<Vec<Value>>>) {
    loop {
        let version = acknowledged.lock().len() as u64;
        let command = if version == 0 { create(&id, "<1>") } else { count_up(&id, version) };
        let Ok((_, result)) = client.post(frame(&format!("{id}-{version}"), command).to_string()).await else { return };
        assert_eq!(result["outcome"]["version"], version + 1, "{result}");
        acknowledged.lock().push(result);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_acknowledged_or_shown_survives_kill_9_under_load_and_applies_once() {
    let mut app = App::start().await;
    let writers: Vec<_> =
        (0..16).map(|n| (format!("w{}", n % 2), format!("d{n}"), Arc::<Mutex<Vec<Value>>>::default())).collect();
    let total = || writers.iter().map(|(.., results)| results.lock().len()).sum::<usize>();
    let mut shown = Vec::new();
    for round in 1..=4 {
        let mut viewer = app.client("bob", "w0").live().await;
        let viewing = tokio::spawn(async move {
            let mut events = Vec::new();
            while let Ok(event) = viewer.next().await {
                events.push(event);
            }
            events
        });
        let writing = join_all(writers.iter().map(|(workspace, id, results)| {
            tokio::spawn(write(app.client("alice", workspace), id.clone(), results.clone()))
        }));
        // Enough for each workspace to pass checkpoints.
        tokio::time::timeout(crate::app::PATIENCE, async {
            while total() < round * 700 {
                tokio::time::sleep(Duration::from_millis(5)).await
            }
        })
        .await
        .unwrap();
        app.crash().await;
        writing.await.into_iter().for_each(Result::unwrap);
        shown.extend(viewing.await.unwrap());
    }

    let log = app.client("bob", "w0").log().await;
    assert!(shown.len() > 500 && shown.iter().all(|event| log[event["seq"].as_u64().unwrap() as usize - 1] == *event));
    for (workspace, id, results) in &writers {
        let (client, results) = (app.client("alice", workspace), results.lock().clone());
        let log = client.log().await;
        assert!(log.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
        for result in &results {
            assert_eq!(
                log[result["outcome"]["seq"].as_u64().unwrap() as usize - 1]["command_id"],
                result["command_id"]
            );
        }
        let artifact = client.get(&format!("artifacts/{id}")).await;
        assert_eq!(artifact["data"]["text"], format!("<{}>", artifact["version"]));
        assert_eq!(artifact["version"], log.iter().filter(|event| event["event"]["artifact_id"] == **id).count());
        // The first command's result is many checkpoints back.
        assert_eq!(client.send_as(&format!("{id}-0"), create("another", "")).await, results[0]);
    }
}

#[tokio::test]
async fn twenty_copies_at_once_give_one_effect_and_one_result() {
    let app = App::start().await;
    let alice = app.client("alice", "w");
    let command = json!({"type": "create_artifact", "kind": "doc", "data": {}});
    let results = join_all((0..20).map(|_| alice.send_as("same", command.clone()))).await;
    assert!(results.iter().all(|result| *result == results[0] && result["ok"] == true));
    assert_eq!(alice.log().await.len(), 1);
}

#[tokio::test]
async fn the_first_result_stands_whatever_is_sent_later_under_its_id() {
    let mut app = App::start().await;
    let alice = app.client("alice", "w");
    let refused = alice.send_as("early", edit("d", 1, "a", "b")).await;
    let created = alice.send_as("create", create("d", "a")).await;
    alice.send(json!({"type": "create_thread", "thread_id": "t"})).await;
    let set_mode = |mode: &str| json!({"type": "set_thread_mode", "thread_id": "t", "mode": mode});
    let eventless = alice.send_as("mode", set_mode("edit")).await;
    assert_eq!((&refused["rejection"]["type"], &eventless["outcome"]["seq"]), (&json!("not_found"), &Value::Null));

    app.crash().await;
    let alice = app.client("alice", "w");
    assert_eq!(alice.send_as("early", edit("d", 1, "a", "b")).await, refused);
    assert_eq!(alice.send_as("create", edit("d", 9, "x", "y")).await, created);
    assert_eq!(alice.live().await.answer(&frame("mode", set_mode("suggest"))).await, eventless);
    assert_eq!(alice.log().await.len(), 2);
    assert_eq!(
        app.client("bob", "w").send_as("early", edit("d", 1, "a", "b")).await["ok"],
        true,
        "ids are each participant's own"
    );
}

#[tokio::test]
async fn a_command_outlives_its_socket() {
    let app = App::start().await;
    let (alice, mut viewer) = (app.client("alice", "w"), app.client("bob", "w").live().await);
    let mut socket = alice.live().await;
    socket.put(&frame("c", create("d", "a"))).await;
    drop(socket);
    assert_eq!(viewer.next().await.unwrap()["command_id"], "c");
    assert_eq!(alice.send_as("c", create("d", "a")).await["outcome"]["seq"], 1);
}

#[tokio::test]
async fn a_refusal_for_rate_is_not_remembered() {
    let app = App::with_limits("commands_per_second = 2").await;
    let alice = app.client("alice", "w");
    let send =
        async |n: usize| alice.post(frame(&n.to_string(), create(&n.to_string(), "")).to_string()).await.unwrap();
    let refused = join_all((0..20).map(send)).await.into_iter().position(|(status, _)| status == 429).unwrap();
    while let (429, result) = send(refused).await {
        tokio::time::sleep(Duration::from_millis(result["rejection"]["retry_after_ms"].as_u64().unwrap())).await;
    }
    assert_eq!(alice.get(&format!("artifacts/{refused}")).await["version"], 1);
}
