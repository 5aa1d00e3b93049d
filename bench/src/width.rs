//! Everything else that users call, on small and large inputs.

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::{Value, json};

use crate::{
    clients::{HEADERS, Rest, new_name, socket},
    report,
    servers::{Server, Setup},
};

/// The edit that takes a document from `<version>` to the next.
pub fn count_up(id: &str, version: u64) -> Value {
    let edits = [json!({"old": format!("<{version}>"), "new": format!("<{}>", version + 1)})];
    json!({"type": "edit_artifact", "artifact_id": id, "base_version": version, "patch": {"kind": "text_edits", "edits": edits}})
}

pub async fn measure(setup: &Setup) -> Result<()> {
    let reviewer = "[[auth.tokens]]\ntoken = 'token-of-reviewer'\ntenant = 'bench'\nactor = { kind = 'user', id = 'reviewer' }\nworkspaces = ['*']";
    let mut server = setup.start(None, reviewer).await?;
    for (name, bytes) in [("1 KB", 1000), ("20 KB", 20_000), ("200 KB", 200_000), ("2 MB", 2_000_000)] {
        text(&server, name, bytes).await?;
    }
    for size in [100, 1000, 10_000] {
        plan(&server, size).await?;
    }
    for size in [100, 1000, 10_000] {
        lists(&server, size).await?;
    }
    crowds(&mut server).await
}

async fn text(server: &Server, size: &str, bytes: usize) -> Result<()> {
    let mut rest = Rest::open(server, &new_name()).await?;
    let lines =
        (0..).map(|n| format!("Line {n} says {:x}, and goes on for a few more words.\n", rand::random::<u32>()));
    let body: String = lines.flat_map(String::into_bytes).take(bytes).map(char::from).collect();
    let text = format!("[0]\n{body}\n<1>");
    let title = |what: &str| format!("Text of {size}: {what}");
    report(&title("create"), 5, async |n| {
        rest.send(
            json!({"type": "create_artifact", "kind": "doc", "artifact_id": n.to_string(), "data": {"text": text}}),
        )
        .await
    })
    .await?;
    report(&title("edit a word"), 200, async |n| rest.send(count_up("0", n as u64 + 1)).await).await?;
    let at_top = |n: usize| {
        let edits = [json!({"old": format!("[{n}]"), "new": format!("[{}]", n + 1)})];
        json!({"type": "edit_artifact", "artifact_id": "1", "base_version": 2 * n + 1, "rebase": true, "patch": {"kind": "text_edits", "edits": edits}})
    };
    let at_end = |n: usize| json!({"type": "edit_artifact", "artifact_id": "1", "base_version": 2 * n + 1, "rebase": true, "patch": count_up("1", n as u64 + 1)["patch"]});
    report(&title("edit a word, and merge another's edit over it"), 20, async |n| {
        rest.send(at_top(n)).await?;
        rest.send(at_end(n)).await
    })
    .await?;
    let reviewer = HEADERS.replace("bench", "reviewer");
    report(&title("propose and accept"), 20, async |n| {
        rest.send(
            json!({"type": "propose_change", "proposal_id": n.to_string(), "change": count_up("2", n as u64 + 1)}),
        )
        .await?;
        let accept = crate::clients::frame(
            &json!({"type": "respond_to_proposal", "proposal_id": n.to_string(), "decision": "accept"}),
        );
        rest.conn
            .request("POST", &format!("/v1/workspaces/{}/commands", rest.workspace), &reviewer, accept.as_bytes())
            .await
            .map(drop)
    })
    .await?;
    report(&title("read"), 20, async |_| rest.get("artifacts/0").await.map(drop)).await?;
    report(&title("read version 200"), 5, async |_| rest.get("artifacts/0/revisions/200").await.map(drop)).await?;
    report(&title("restore"), 5, async |n| {
        rest.send(json!({"type": "restore_artifact", "artifact_id": "0", "base_version": 201 + n, "version": 1 + n}))
            .await
    })
    .await?;
    report(&title("MCP read_artifact"), 20, async |_| {
        tool(&mut rest, "read_artifact", json!({"artifact_id": "3"})).await
    })
    .await?;
    report(&title("MCP edit_text"), 20, async |n| {
        tool(
            &mut rest,
            "edit_text",
            json!({"artifact_id": "3", "old": format!("[{n}]"), "new": format!("[{}]", n + 1)}),
        )
        .await
    })
    .await
}

async fn plan(server: &Server, tasks: usize) -> Result<()> {
    let mut rest = Rest::open(server, &new_name()).await?;
    let data = json!({"tasks": (0..tasks).map(|n| (n.to_string(), json!({"title": format!("Task number {n}")}))).collect::<serde_json::Map<_, _>>()});
    let title = |what: &str| format!("Plan of {tasks} tasks: {what}");
    let finish = |task: usize, base: usize| {
        let ops = [json!({"op": "replace", "path": format!("/tasks/{task}/status"), "value": "done"})];
        json!({"type": "edit_artifact", "artifact_id": "0", "base_version": base, "rebase": true, "patch": {"kind": "json_patch", "ops": ops}})
    };
    report(&title("create"), 5, async |n| {
        rest.send(json!({"type": "create_artifact", "kind": "plan", "artifact_id": n.to_string(), "data": data})).await
    })
    .await?;
    report(&title("finish a task"), 50, async |n| rest.send(finish(n, n + 1)).await).await?;
    report(&title("finish a task on a stale version"), 20, async |n| rest.send(finish(50 + n, 50 + n)).await).await?;
    report(&title("read"), 20, async |_| rest.get("artifacts/0").await.map(drop)).await?;
    report(&title("read version 50"), 5, async |_| rest.get("artifacts/0/revisions/50").await.map(drop)).await
}

async fn lists(server: &Server, size: usize) -> Result<()> {
    let name = new_name();
    let fill = |n: usize| {
        let (id, name) = (n.to_string(), &name);
        async move {
            let mut rest = Rest::open(server, name).await?;
            rest.send(json!({"type": "create_artifact", "kind": "doc", "artifact_id": id, "data": {"text": "<1>"}}))
                .await?;
            rest.send(json!({"type": "create_thread", "thread_id": id})).await?;
            rest.send(json!({"type": "propose_change", "proposal_id": id, "change": count_up(&id, 1)})).await
        }
    };
    stream::iter(0..size).map(fill).buffer_unordered(32).try_collect::<()>().await?;
    let mut rest = Rest::open(server, &name).await?;
    let title = |what: &str| format!("{size} each of artifacts, threads, proposals: {what}");
    for path in [
        "snapshot",
        "artifacts",
        "artifacts?limit=50",
        "threads",
        "proposals",
        "proposals?limit=50",
        "proposals/7",
        "runs",
        "events?last=50",
    ] {
        report(&title(&format!("GET {path}")), 10, async |_| rest.get(path).await.map(drop)).await?;
    }
    for name in ["get_snapshot", "list_artifacts", "list_proposals", "read_events"] {
        report(&title(&format!("MCP {name}")), 10, async |_| tool(&mut rest, name, json!({})).await).await?;
    }
    type Fields = fn(String) -> Value;
    let commands: [(_, Fields); 6] = [
        ("post_message", |id| json!({"thread_id": id, "content": "Hello."})),
        ("rename_thread", |id| json!({"thread_id": id, "title": "Plans"})),
        ("set_focus", |id| json!({"thread_id": id, "artifact_ids": [id]})),
        ("record_event", |id| json!({"name": id})),
        ("withdraw_proposal", |id| json!({"proposal_id": id})),
        ("archive_artifact", |id| json!({"artifact_id": id, "base_version": 1})),
    ];
    for (name, fields) in commands {
        report(&title(name), 50, async |n| {
            let mut command = fields(n.to_string());
            command["type"] = name.into();
            rest.send(command).await
        })
        .await?;
    }
    Ok(())
}

async fn crowds(server: &mut Server) -> Result<()> {
    let (prefix, mut rest) = (new_name(), Rest::open(server, "").await?);
    report("10,000 workspaces in turn: the first command in each", 10_000, async |n| {
        rest.workspace = format!("{prefix}-{n}");
        rest.send(json!({"type": "create_artifact", "kind": "doc", "artifact_id": "d", "data": {"text": "<1>"}})).await
    })
    .await?;
    server.restart().await?;
    rest = Rest::open(server, "").await?;
    report("10,000 workspaces in turn: an edit in each after a restart", 10_000, async |n| {
        rest.workspace = format!("{prefix}-{n}");
        rest.send(count_up("d", 1)).await
    })
    .await?;
    println!("{:<72} {:>10.0} MB", "    memory afterwards", server.memory().await? / 1e6);
    server.restart().await?;
    let resume = async |n: usize| {
        socket(server.port, &format!("{prefix}-{}", n % 500), r#","resume_after_seq":1"#)
            .await?
            .receive("replay_complete")
            .await
    };
    report("5,000 clients of 500 workspaces resume at once after a restart", 1, async |_| {
        try_join_all((0..5000).map(&resume)).await.map(drop)
    })
    .await
}

async fn tool(rest: &mut Rest, name: &str, mut arguments: Value) -> Result<()> {
    arguments["workspace_id"] = rest.workspace.clone().into();
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}});
    let headers = format!("{HEADERS}accept: application/json, text/event-stream\r\n");
    let reply = rest.conn.request("POST", "/mcp", &headers, call.to_string().as_bytes()).await?;
    ensure!(memchr::memmem::find(&reply, br#""isError":false"#).is_some(), "{}", String::from_utf8_lossy(&reply));
    Ok(())
}
