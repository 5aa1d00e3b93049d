//! Which turn a thread is owed next. These functions only look.

use artifactr_core::{Actor, Run};

use super::desk::{Desk, Stage};

#[derive(Debug, PartialEq)]
pub(super) enum Plan {
    /// Nothing is owed.
    Wait,
    /// Open a run for the first so many waiting messages.
    Start(usize),
    /// Every request of the paused run has its answer.
    Resume,
}

/// `run` is the run of the desk's turn.
pub(super) fn plan(desk: &Desk, run: Option<&Run>) -> Plan {
    match (&desk.turn, desk.waiting.first()) {
        (None, Some(first)) => Plan::Start(leading_messages_by(desk, &first.author)),
        (Some(turn), _) if turn.stage == Stage::Paused && run.is_some_and(|run| run.unanswered().next().is_none()) => {
            Plan::Resume
        }
        _ => Plan::Wait,
    }
}

/// How many waiting messages steer the current turn.
pub(super) fn steering(desk: &Desk) -> usize {
    desk.turn.as_ref().map_or(0, |turn| leading_messages_by(desk, &turn.author))
}

/// Messages are taken in log order, so one that waits behind another author's waits too.
fn leading_messages_by(desk: &Desk, author: &Actor) -> usize {
    desk.waiting.iter().take_while(|message| message.author.is(author)).count()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::{super::desk::*, *};

    fn user(id: char) -> Arc<Actor> {
        Arc::new(Actor::User { id: id.to_string().parse().unwrap(), name: None })
    }

    fn desk(turn_of: Option<char>, authors: &str) -> Desk {
        let access = Default::default();
        let waiting =
            authors.chars().map(|id| Waiting { message_id: "m".parse().unwrap(), seq: 1, author: user(id), access });
        let turn = turn_of.map(|id| Turn {
            run_id: "r".parse().unwrap(),
            author: user(id),
            access,
            traceparent: None,
            stage: Stage::Open,
            steps: 0,
            requests: 0,
            next_part: 0,
            approved: Vec::new(),
        });
        Desk { waiting: waiting.collect(), turn, ..Desk::new("t".parse().unwrap()) }
    }

    #[test]
    fn a_turn_takes_one_authors_messages_in_log_order() {
        assert_eq!(plan(&desk(None, ""), None), Plan::Wait);
        assert_eq!(plan(&desk(None, "aaba"), None), Plan::Start(2));
        assert_eq!(plan(&desk(Some('a'), "b"), None), Plan::Wait);
    }

    #[test]
    fn only_the_authors_own_messages_steer() {
        assert_eq!(steering(&desk(Some('a'), "aab")), 2);
        assert_eq!(steering(&desk(Some('a'), "ba")), 0);
        assert_eq!(steering(&desk(None, "a")), 0);
    }
}
