//! Taking what is new, once, from a client that sends a whole conversation.

use artifactr_core::{
    Command, CommandId, Event, MessageId, Outcome, Rejection, ThreadId,
    command::{AnswerDeferred, CreateThread, PostMessage},
};
use futures_util::TryStreamExt;
use xxhash_rust::xxh3::xxh3_128;

use super::Goal;
use crate::{Error, EventRange, Workspace, json};

/// How far back a message that a client sends again is looked for.
const RECENT_EVENTS: u64 = 1000;

/// A person's message, with the client's id for it.
pub(crate) struct Said {
    pub id: String,
    pub text: String,
}

/// Sends the answers and then the messages, and says which run they lead to, and after which event. Each
/// command's id comes from its content, so a repeated request changes nothing and gets the same run.
pub(crate) async fn converse(
    workspace: &Workspace,
    thread_id: &ThreadId,
    answers: Vec<AnswerDeferred>,
    messages: Vec<Said>,
) -> Result<(u64, Goal), Error> {
    if let Err(Error::Rejected(_)) = workspace.thread(thread_id).await {
        let create = Command::CreateThread(CreateThread { thread_id: Some(thread_id.clone()), title: None });
        match workspace.execute(create, CommandId::generate(rand::random())).await?.into_result() {
            Ok(_) | Err(Rejection::InvalidState { .. }) => {}
            Err(rejection) => return Err(rejection.into()),
        }
    }
    let mut start = None;
    for answer in answers {
        let (after, goal) = give(workspace, thread_id, answer).await?;
        start = Some((start.map_or(after, |(earlier, _)| after.min(earlier)), goal));
    }
    let run_goes_on = match &start {
        Some((_, Goal::Run { run_id, .. })) => workspace.run(run_id).await?.status.is_active(),
        _ => false,
    };
    for said in messages {
        let Some(Outcome::Recorded { seq: Some(seq), message_id: Some(message_id), run_id, .. }) =
            post(workspace, thread_id, said).await?
        else {
            continue;
        };
        if run_id.is_none() && !workspace.cell().node.runner.has_agent() {
            let message = "the message is recorded, but this server has no agent to answer it; start it with --model";
            return Err(Rejection::invalid_state(message).into());
        }
        if !run_goes_on {
            start = Some((seq, Goal::Message(message_id)));
        }
    }
    let nothing_new = || {
        Rejection::invalid(
            "messages",
            "holds no new message and no answer; a reply cannot be regenerated, as the thread is shared",
        )
    };
    Ok(start.ok_or_else(nothing_new)?)
}

/// Gives an answer, and says from where to tell what follows. If someone else has answered first,
/// or stopped the run, the client is told what came of that instead.
async fn give(workspace: &Workspace, thread_id: &ThreadId, answer: AnswerDeferred) -> Result<(u64, Goal), Error> {
    let run = workspace.run(&answer.run_id).await?;
    let mut events = workspace
        .thread_events(thread_id, EventRange { after_seq: Some(run.created_seq), ..EventRange::default() })
        .await?;
    let paused_at = loop {
        let unknown = || Rejection::invalid("resume", "answers nothing that a run of this thread has asked");
        let envelope =
            events.try_next().await?.filter(|_| run.thread_id == *thread_id).ok_or_else(unknown)?.envelope()?;
        if let Event::RunPaused { run_id, requests, .. } = envelope.event
            && run_id == run.id
            && requests.iter().any(|request| request.tool_call_id == answer.tool_call_id)
        {
            break envelope.seq;
        }
    };
    let is_open = run.unanswered().any(|request| request.tool_call_id == answer.tool_call_id);
    let after = match execute(workspace, Command::AnswerDeferred(answer)).await {
        Err(Error::Rejected(Rejection::InvalidState { .. } | Rejection::NotFound { .. })) if !is_open => paused_at,
        given => given?.seq().map_or(paused_at, |seq| seq - 1),
    };
    Ok((after, Goal::Run { run_id: run.id, told_by: paused_at }))
}

/// Posts a message, unless it is one that the client got from this thread's history.
async fn post(workspace: &Workspace, thread_id: &ThreadId, Said { id, text }: Said) -> Result<Option<Outcome>, Error> {
    if text.is_empty() {
        return Err(Rejection::invalid("messages", "a message has no text").into());
    }
    let post = |message_id| {
        Command::PostMessage(PostMessage {
            thread_id: thread_id.clone(),
            message_id: Some(message_id),
            content: text.clone(),
            kind: None,
        })
    };
    let own_id: MessageId = id.parse().map_err(|error| Rejection::invalid("messages", format!("{error}")))?;
    match execute(workspace, post(own_id.clone())).await {
        Err(Error::Rejected(Rejection::InvalidState { reason: Some(_), .. })) => {}
        posted => return posted.map(Some),
    }
    let mut recent =
        workspace.thread_events(thread_id, EventRange { last: Some(RECENT_EVENTS), ..EventRange::default() }).await?;
    while let Some(event) = recent.try_next().await? {
        if matches!(event.envelope()?.event, Event::MessagePosted { message_id, .. } if message_id == own_id) {
            return Ok(None);
        }
    }
    // Clients number messages within a thread, and ids here are the workspace's.
    execute(workspace, post(MessageId::generate(xxh3_128(format!("{thread_id}\n{id}").as_bytes())))).await.map(Some)
}

async fn execute(workspace: &Workspace, command: Command) -> Result<Outcome, Error> {
    let command_id = CommandId::generate(xxh3_128(json::to_text(&command).as_bytes()));
    Ok(workspace.execute(command, command_id).await?.into_result()?)
}
