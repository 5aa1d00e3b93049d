//! Promises 3 and 4, and the handshake: commands apply in order, and no event is missed.

use futures_util::SinkExt;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tokio_tungstenite::tungstenite::Message;

use crate::app::{App, app_event, count_up, create, frame, seqs};

#[tokio::test]
async fn chained_edits_pipelined_on_one_socket_all_apply_in_order() {
    let app = App::start().await;
    let mut socket = app.client("alice", "w").live().await;
    socket.put(&frame("0", create("d", "<1>"))).await;
    for version in 1..600 {
        socket.put(&frame(&version.to_string(), count_up("d", version))).await;
    }
    for version in 0..600 {
        let result = socket.until("command_result").await.pop().unwrap();
        assert_eq!(
            (&result["command_id"], &result["outcome"]["version"]),
            (&json!(version.to_string()), &json!(version + 1))
        );
    }
}

/// Makes the database refuse the journal row of one command, or stop refusing it.
async fn set_fault(database: &str, on: bool) {
    if database.starts_with("sqlite") {
        let create = "CREATE TRIGGER fault BEFORE INSERT ON journal WHEN NEW.body LIKE '%poison%' BEGIN SELECT RAISE(ABORT, 'fault'); END";
        let mut conn = SqliteConnection::connect(database).await.unwrap();
        sqlx::raw_sql(if on { create } else { "DROP TRIGGER fault" }).execute(&mut conn).await.unwrap();
    } else {
        let change = if on { "ADD CONSTRAINT fault CHECK (body NOT LIKE '%poison%')" } else { "DROP CONSTRAINT fault" };
        let mut conn = PgConnection::connect(database).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("ALTER TABLE journal {change}"))).execute(&mut conn).await.unwrap();
    }
}

#[tokio::test]
async fn a_storage_failure_closes_the_socket_and_no_later_command_overtakes() {
    let app = App::start().await;
    let alice = app.client("alice", "w");
    alice.send(create("first", "")).await;
    set_fault(&app.database, true).await;
    let commands: Vec<_> = ["poison".into()]
        .into_iter()
        .chain((0..300).map(|n| format!("d{n}")))
        .map(|id: String| frame(&id, create(&id, "")))
        .collect();
    let mut socket = alice.live().await;
    for command in &commands {
        let _ = socket.0.send(Message::text(command.to_string())).await;
    }
    assert_eq!(socket.rest().await, (vec![], 1011));
    assert_eq!(alice.post(commands[0].to_string()).await.unwrap().0, 503);
    assert_eq!(
        (alice.log().await.len(), alice.try_get("artifacts/poison").await.0),
        (1, 404),
        "what failed is shown nowhere"
    );

    set_fault(&app.database, false).await;
    let mut socket = alice.live().await;
    for (command, seq) in commands.iter().zip(2..).take(20) {
        assert_eq!(socket.answer(command).await["outcome"]["seq"], seq);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_keeps_reconnecting_under_writes_gets_each_event_once_and_in_order() {
    const EVENTS: u64 = 3000;
    let app = App::start().await;
    let mut writer = app.client("alice", "w").live().await;
    let writing = tokio::spawn(async move {
        for n in 0..EVENTS {
            writer.put(&frame(&n.to_string(), app_event(10))).await;
            if n % 10 == 9 {
                writer.until("command_result").await;
            }
        }
        writer
    });
    let (bob, mut seen) = (app.client("bob", "w"), Vec::<Value>::new());
    while (seen.len() as u64) < EVENTS {
        let last = seen.last().cloned().unwrap_or(json!({"seq": 0}));
        let mut socket = bob.socket(json!({"resume_after_seq": last["seq"], "resume_after_id": last["id"]})).await;
        assert_eq!(socket.next().await.unwrap()["reset"], false);
        let goal = (seen.len() + rand::random_range(1..200)).min(EVENTS as usize);
        while seen.len() < goal {
            seen.extend(Some(socket.next().await.unwrap()).filter(|frame| frame["type"] == "event"));
        }
    }
    writing.await.unwrap();
    assert_eq!(seen, bob.log().await);
}

#[tokio::test]
async fn the_hello_chooses_where_to_start_and_which_threads_to_follow() {
    let app = App::start().await;
    let alice = app.client("alice", "w");
    let thread = |id: &str| json!({"type": "create_thread", "thread_id": id});
    for command in [thread("t"), create("d", ""), thread("u")] {
        alice.send(command).await;
    }
    for (hello, reset, expected) in [
        (json!({}), false, vec![1, 2, 3]),
        (json!({"resume_after_seq": 2}), false, vec![3]),
        (json!({"from_head": true}), false, vec![]),
        (json!({"threads": ["t"]}), false, vec![1, 2]),
        (json!({"threads": []}), false, vec![2]),
        (json!({"resume_after_seq": 4}), true, vec![1, 2, 3]),
        (json!({"resume_after_seq": 2, "resume_after_id": "evt_of_another_log"}), true, vec![1, 2, 3]),
    ] {
        let frames = alice.socket(hello.clone()).await.until("replay_complete").await;
        assert_eq!(
            (&frames[0]["reset"], seqs(&frames), &frames[frames.len() - 1]["up_to_seq"]),
            (&json!(reset), expected, &json!(3)),
            "{hello}"
        );
    }
}

#[tokio::test]
async fn each_way_to_misuse_a_socket_has_its_close_code() {
    let app = App::with_limits("max_bytes = 2048").await;
    let hello = json!({"type": "hello", "protocol": "artifactr.v1"}).to_string();
    let cases = [
        ("alice", vec!["not json".to_owned()], 4400),
        ("alice", vec![hello.replace("v1", "v9")], 4400),
        ("alice", vec![hello.replace('}', r#","from_head":true,"resume_after_seq":1}"#)], 4400),
        ("alice", vec![frame("c", create("d", "")).to_string()], 4400),
        ("nobody", vec![], 4401),
        ("guest", vec![], 4403),
        ("alice", vec![], 4408),
        ("alice", vec![hello.clone(), frame("c", app_event(2048)).to_string()], 1009),
    ];
    let check = async |(token, frames, code): &(&'static str, Vec<String>, u16)| {
        let mut socket = app.client(token, "w").connect().await;
        for frame in frames {
            socket.put(frame).await;
        }
        assert_eq!(socket.rest().await.1, *code, "{token} {frames:?}");
    };
    futures_util::future::join_all(cases.iter().map(check)).await;
    assert_eq!(app.client("alice", "w").log().await.len(), 0);
}

#[tokio::test]
async fn a_frame_that_cannot_be_understood_is_answered_and_the_socket_stays_open() {
    let app = App::start().await;
    let mut socket = app.client("alice", "w").live().await;
    socket.0.send(Message::binary(&b"{}"[..])).await.unwrap();
    assert_eq!(socket.next().await.unwrap()["message"], "frames are JSON text, not binary");
    let error = socket.answer(&frame("c", json!({"type": "create_thread", "title": 1}))).await;
    assert_eq!((&error["type"], &error["command_id"]), (&json!("error"), &json!("c")));
    assert_eq!(socket.answer(&frame("c", create("d", ""))).await["ok"], true);
}
