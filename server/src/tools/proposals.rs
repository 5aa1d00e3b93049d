//! Tools that review proposals.

use artifactr_core::{
    Command, Object, Patch, ProposalId, Verdict,
    command::{RespondToProposal, WithdrawProposal},
};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Call, Impact, Operation, Reply, artifacts::PatchOperation, page_size};
use crate::{Error, ProposalQuery, json};

/// List proposals, each with the change that it would make and its author.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ListProposals(ProposalQuery);

impl Operation for ListProposals {
    const NAME: &str = "list_proposals";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let limit = page_size(self.0.limit);
        let proposals = call.workspace.proposals(ProposalQuery { limit: Some(limit + 1), ..self.0 }).await?;
        Reply::list(proposals.map_ok(|proposal| json::to_value(&proposal)), limit, "id", "after").await
    }
}

/// Get one proposal, with the `data` that accepting it would give now, or the `problem` that stands in the way.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GetProposal {
    proposal_id: ProposalId,
}

impl Operation for GetProposal {
    const NAME: &str = "get_proposal";
    const IMPACT: Impact = Impact::Reads;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        Ok(Reply::item(&call.workspace.proposal(&self.proposal_id).await?))
    }
}

/// Accept or reject someone else's proposal. Accepting applies its change.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Respond {
    proposal_id: ProposalId,
    decision: Verdict,
    /// Why, for its author.
    reason: Option<String>,
    /// Your own JSON Patch, applied after the proposal's change.
    #[schemars(with = "Option<Vec<PatchOperation>>")]
    changes: Option<Vec<Object>>,
    /// The artifact's version when you made `changes`.
    base_version: Option<u64>,
}

impl Operation for Respond {
    const NAME: &str = "respond_to_proposal";
    const IMPACT: Impact = Impact::Alters;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        let Self { proposal_id, decision, reason, changes, base_version } = self;
        let changes = changes.filter(|ops| !ops.is_empty()).map(|ops| Patch::JsonPatch { ops });
        call.perform(Command::RespondToProposal(RespondToProposal {
            proposal_id,
            decision,
            changes,
            reason,
            base_version,
        }))
        .await
    }
}

/// Take back a pending proposal of your own.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Withdraw(WithdrawProposal);

impl Operation for Withdraw {
    const NAME: &str = "withdraw_proposal";
    const IMPACT: Impact = Impact::Alters;

    async fn run(self, call: Call<'_>) -> Result<Reply, Error> {
        call.perform(Command::WithdrawProposal(self.0)).await
    }
}
