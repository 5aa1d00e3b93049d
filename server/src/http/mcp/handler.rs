//! The MCP methods.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use artifactr_core::{CommandId, Object, WorkspaceId};
use axum::http::request::Parts;
use futures_util::stream;
use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::{RequestContext, SubscriptionContext},
    transport::streamable_http_server::session::{SessionId, SessionManager, local::LocalSessionManager},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::resources::{self, Watchlist};
use crate::{
    Caller, Error, Server, WorkspacePage,
    agent::ToolSpec,
    http::extract::traced,
    json,
    tools::{self, Audience, Call, Impact, Reply},
};

const INSTRUCTIONS: &str = "\
This server holds workspaces in which people and agents edit artifacts together. An artifact is a versioned JSON \
document of some kind; list_types gives each kind's schema. Start with list_workspaces, then get_snapshot. A new \
workspace begins with the first thing created in it.

Read an artifact before you change it. Use edit_text for prose and edit_artifact for structured data, and keep edits \
small: others may be editing too. On version_conflict, read it again and redo the change. Some changes become \
proposals, which someone else must accept; the reply says so, and get_proposal shows their fate.

Threads are chats with people and with the workspace's own agent. To hear what happens, call wait_for_events with the \
last seq that you saw. Give a command_id to make a change safe to retry: the same id never applies twice.";

/// List the ids of the workspaces that you may open.
#[derive(Deserialize, JsonSchema)]
struct ListWorkspaces(WorkspacePage);

/// List the kinds of artifact and the types of feedback, with their JSON Schemas. Where `write_policy` is `propose`, your changes become proposals.
#[derive(Deserialize, JsonSchema)]
struct ListTypes {}

/// What MCP adds to the arguments of a workspace's tool.
#[derive(Deserialize, JsonSchema)]
struct Addressing {
    /// One from list_workspaces. A new id starts a new workspace.
    workspace_id: WorkspaceId,
    /// Any unique text. A call that is repeated with the same one is applied only once.
    command_id: Option<CommandId>,
}

static ADDRESSING: LazyLock<Object> = LazyLock::new(crate::schema::flat::<Addressing>);
static LIST_WORKSPACES: LazyLock<ToolSpec> = LazyLock::new(|| tools::spec::<ListWorkspaces>("list_workspaces"));

static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let of_server = [LIST_WORKSPACES.clone(), tools::spec::<ListTypes>("list_types")].map(|spec| (spec, Impact::Reads));
    let of_workspace = tools::TOOLS.iter().map(|tool| (addressed(tool), tool.impact));
    let describe = |(spec, impact): (ToolSpec, Impact)| {
        let hints = ToolAnnotations::new()
            .read_only(impact == Impact::Reads)
            .destructive(impact == Impact::Alters)
            .open_world(false);
        Tool::new(spec.name, spec.description, spec.parameters).with_annotations(hints)
    };
    of_server.into_iter().chain(of_workspace).map(describe).collect()
});

fn addressed(tool: &tools::Tool) -> ToolSpec {
    let mut spec = tool.spec.clone();
    let mut properties = ADDRESSING["properties"].as_object().cloned().unwrap_or_default();
    properties.retain(|name, _| name != "command_id" || tool.impact != Impact::Reads);
    properties.extend(spec.parameters["properties"].as_object().cloned().unwrap_or_default());
    let required = spec.parameters.get("required").and_then(|names| names.as_array().cloned()).unwrap_or_default();
    spec.parameters.insert("required".into(), ["workspace_id".into()].into_iter().chain(required).collect());
    spec.parameters.insert("properties".into(), properties.into());
    spec
}

/// There is one for each 2025 session, and one for each request outside a session.
pub(super) struct Handler {
    server: Server,
    sessions: Arc<LocalSessionManager>,
    subscriptions: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
}

impl Handler {
    pub fn new(server: Server, sessions: Arc<LocalSessionManager>) -> Self {
        Self { server, sessions, subscriptions: Mutex::default() }
    }

    async fn call(
        &self,
        name: &str,
        mut arguments: Object,
        parts: &Parts,
        caller: &Caller,
    ) -> Result<Option<Reply>, Error> {
        if name == "list_types" {
            let structured = json::to_value(self.server.types());
            return Ok(Some(Reply { text: structured.to_string(), more: None, structured, effect: None }));
        }
        if name == LIST_WORKSPACES.name {
            let ListWorkspaces(page) = tools::read_arguments(arguments, &LIST_WORKSPACES.parameters)?;
            let limit = tools::page_size(page.limit);
            let ids = self.server.workspaces(caller, WorkspacePage { limit: Some(limit + 1), ..page }).await?;
            return Reply::list(stream::iter(ids.into_iter().map(|id| Ok(json!(id)))), limit, "id", "after")
                .await
                .map(Some);
        }
        let Some(tool) = tools::find(name, Audience::Mcp) else { return Ok(None) };
        let addressing =
            ["workspace_id", "command_id"].into_iter().filter_map(|name| arguments.shift_remove_entry(name));
        let Addressing { workspace_id, command_id } = tools::read_arguments(addressing.collect(), &ADDRESSING)?;
        let workspace = &traced(self.server.open(caller, workspace_id).await?, &parts.headers);
        let command_id = command_id.unwrap_or_else(|| CommandId::generate(rand::random()));
        tool.call(Call { workspace, command_id, thread: None }, arguments).await.map(Some)
    }
}

/// The HTTP request behind an MCP request, and its caller as the gate found them.
fn origin(context: &RequestContext<RoleServer>) -> Result<(&Parts, &Caller), ErrorData> {
    let found = context.extensions.get::<Parts>().and_then(|parts| Some((parts, parts.extensions.get()?)));
    found.ok_or_else(|| ErrorData::internal_error("the request has no caller", None))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            ServerCapabilities::builder().enable_tools().enable_resources().enable_resources_subscribe().build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("artifactr", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(TOOLS.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (parts, caller) = origin(&context)?;
        let called = context
            .ct
            .run_until_cancelled(self.call(&request.name, request.arguments.unwrap_or_default(), parts, caller))
            .await;
        let (mut result, structured) = match called
            .ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?
        {
            Ok(Some(Reply { text, more, structured, .. })) => {
                let texts = Some(text).filter(|text| !text.is_empty()).into_iter().chain(more);
                (CallToolResult::success(texts.map(ContentBlock::text).collect()), structured)
            }
            Ok(None) => return Err(ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None)),
            Err(error) => {
                let rejection = error.into_rejection();
                (
                    CallToolResult::error(vec![ContentBlock::text(tools::explain(&rejection))]),
                    json!({"rejection": rejection}),
                )
            }
        };
        result.structured_content = Some(structured);
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        resources::list(&self.server, origin(&context)?.1, page.and_then(|page| page.cursor).as_deref()).await
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let template = ResourceTemplate::new(resources::TEMPLATE, "artifact")
            .with_description("An artifact, with its data and version.");
        Ok(ListResourceTemplatesResult::with_all_items(vec![template.with_mime_type("application/json")]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let (_, artifact) = resources::read(&self.server, origin(&context)?.1, &request.uri).await?;
        let contents = ResourceContents::text(json::to_text(&artifact), request.uri).with_mime_type("application/json");
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let (parts, caller) = origin(subscription.request_context())?;
        let watchlist = parts.extensions.get::<Watchlist>().cloned();
        let watchlist = watchlist.ok_or_else(|| ErrorData::internal_error("the subscription was not checked", None))?;
        let sink = subscription.sink();
        tokio::select! {
            () = watchlist.watch(async |uri| sink.notify_resource_updated(uri).await.is_ok()) => {}
            () = subscription.cancelled() => {}
            () = caller.expiry() => {}
        }
        Ok(())
    }

    async fn subscribe(
        &self,
        request: SubscribeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let (parts, caller) = origin(&context)?;
        let session = parts.headers.get(super::SESSION_HEADER).and_then(|id| id.to_str().ok()).map(SessionId::from);
        let watchlist = Watchlist::check(&self.server, caller, std::slice::from_ref(&request.uri)).await?;
        let mut subscriptions = self.subscriptions.lock();
        if subscriptions.len() >= resources::MAX_WATCHED {
            return Err(ErrorData::invalid_params(
                format!("a session is limited to {} subscriptions", resources::MAX_WATCHED),
                None,
            ));
        }
        let (peer, expiry, sessions) = (context.peer.clone(), caller.expiry(), self.sessions.clone());
        let watching = tokio::spawn(async move {
            let peer = &peer;
            tokio::select! {
                () = watchlist.watch(|uri| async move { peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await.is_ok() }) => {}
                () = expiry => {}
            }
            // Closing the session is the only way to tell its client that notifications have ended.
            if let Some(session) = session {
                let _ = sessions.close_session(&session).await;
            }
        });
        subscriptions.insert(request.uri, AbortOnDropHandle::new(watching));
        Ok(())
    }

    async fn unsubscribe(
        &self,
        request: UnsubscribeRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.subscriptions.lock().remove(&request.uri);
        Ok(())
    }
}
