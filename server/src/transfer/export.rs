//! Writing an export.

use std::io::Write;

use anyhow::Context;

use super::{FORMAT, Line, Progress};
use crate::store::{Head, Position, Row, Store, WorkspaceKey};

/// Writes workspaces up to their heads. Journals only grow, so heads that were read together give
/// one moment, and no transaction is held open meanwhile.
pub(crate) async fn export(
    store: &Store,
    heads: Vec<(WorkspaceKey, Head)>,
    out: &mut dyn Write,
    mut report: impl FnMut(&Progress),
) -> anyhow::Result<Progress> {
    let mut write = |line: &Line| anyhow::Ok(serde_json::to_writer(&mut *out, line).map(|()| out.write_all(b"\n"))??);
    let (mut conn, mut progress) = (store.read().await?, Progress::default());
    write(&Line::Format(FORMAT))?;
    for (key, head) in heads {
        write(&Line::Workspace(key.clone()))?;
        progress.workspaces += 1;
        let mut at = Position::default();
        while at < head.at {
            let rows = conn.rows_after(head.workspace, at).await?;
            at = rows
                .last()
                .with_context(|| format!("workspace `{}` was deleted during the export; run it again", key.id))?
                .at;
            for Row { kind, thread_id, receipt, body, .. } in rows.into_iter().filter(|row| row.at <= head.at) {
                let (command_key, result) = receipt.unzip();
                let [result, body] = [result.as_deref(), Some(&*body).filter(|body| !body.is_empty())]
                    .map(|json| json.map(serde_json::from_str).transpose());
                write(&Line::Row { kind, thread_id, command_key, result: result?, body: body? })?;
                progress.count(kind);
            }
            report(&progress);
        }
    }
    write(&Line::End(progress))?;
    out.flush()?;
    Ok(progress)
}
