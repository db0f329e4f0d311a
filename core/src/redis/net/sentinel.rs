//! Asks Sentinels which server is the primary.

use std::time::{Duration, Instant};

use super::{
    Network,
    first_answer::first_answer,
    role::field,
    session::{Purpose, Session, is_from_server, is_withheld},
    timing::{ANSWER_TIME, REVIEW_PERIOD},
};
use crate::{
    Error, ErrorKind, Reply, Result,
    redis::{
        node::{Location, NodeAddress},
        settings::SentinelSettings,
    },
};

/// The list of the other Sentinels is fetched with one answer in so many.
const ANSWERS_PER_LIST: u32 = 60;

#[derive(Default)]
pub struct SentinelWatch {
    /// The Sentinel that answered last, and how often it has.
    kept: Option<(Session, u32)>,
}

impl SentinelWatch {
    /// Moves home if there is a new primary, and returns when to ask again.
    pub fn review(
        &mut self,
        network: &Network,
        sentinel: &SentinelSettings,
        needs_refresh: bool,
    ) -> Duration {
        let deadline = || Instant::now() + network.settings.connect_timeout;
        let answer = self.find_primary(network, sentinel, deadline());
        let refusal = answer
            .as_ref()
            .err()
            .filter(|error| error.kind() == ErrorKind::Authentication || is_withheld(error));
        network.topology.lock().sentinel_refusal = refusal.cloned();
        let Ok(named) = answer else { return REVIEW_PERIOD };
        let is_primary = || match Session::open(
            &network.settings,
            &named,
            Purpose::Monitoring,
            deadline().min(Instant::now() + 2 * ANSWER_TIME),
        ) {
            Ok(session) => !session.role.is_replica,
            Err(error) => is_from_server(&error),
        };
        let is_news = named != network.topology.lock().home;
        if is_news && is_primary() {
            network.topology.lock().move_home(&named);
        } else if is_news || needs_refresh {
            // This Sentinel may be cut off from the others, so the next one is asked next.
            network.topology.lock().sentinels.rotate_left(1);
        }
        REVIEW_PERIOD.min(network.settings.heartbeat / 2)
    }

    pub fn find_primary(
        &mut self,
        network: &Network,
        sentinel: &SentinelSettings,
        deadline: Instant,
    ) -> Result<Location> {
        let all = network.topology.lock().sentinels.clone();
        first_answer(&all, deadline, |location, deadline| {
            let (mut session, answers) =
                match self.kept.take().filter(|(session, _)| session.location == *location) {
                    Some(kept) => kept,
                    None => (
                        Session::sign_in(&network.settings, &sentinel.credentials, location, deadline)
                            .map_err(|error| explain(location, error))?,
                        0,
                    ),
                };
            session.deadline = deadline;
            let primary = ask_for_primary(&mut session, &sentinel.name)?;
            if answers % ANSWERS_PER_LIST == 0 {
                let known =
                    [network.settings.seeds.clone(), ask_for_others(&mut session, &sentinel.name)?].concat();
                let sentinels = &mut network.topology.lock().sentinels;
                sentinels.retain(|other| other == location || known.contains(other));
                for other in known {
                    sentinels.extend((!sentinels.contains(&other)).then_some(other));
                }
                let position = sentinels.iter().position(|other| other == location).unwrap_or(0);
                sentinels.rotate_left(position);
            }
            self.kept = Some((session, answers.wrapping_add(1)));
            Ok(primary)
        })
    }
}

fn ask_for_primary(session: &mut Session, name: &str) -> Result<Location> {
    let reply = session.ask(&["SENTINEL", "get-master-addr-by-name", name]);
    let sentinel = &session.location;
    let primary = match reply.map_err(|error| explain(sentinel, error))? {
        Reply::Array(address) => location(sentinel, address.first(), address.get(1)),
        _ => None,
    };
    primary.ok_or_else(|| {
        Error::new(
            ErrorKind::Connection,
            format!("the Sentinel at {sentinel} knows no primary named '{name}'"),
        )
    })
}

fn ask_for_others(session: &mut Session, name: &str) -> Result<Vec<Location>> {
    let Ok(Reply::Array(others)) = session.ask_optional(&["SENTINEL", "sentinels", name])? else {
        return Ok(Vec::new());
    };
    let read = |other: &Reply| {
        let Reply::Array(fields) = other else { return None };
        // The address of one that is down may be another program's by now.
        let is_down = text(field(fields, "flags"))?.contains("down");
        location(&session.location, field(fields, "ip"), field(fields, "port")).filter(|_| !is_down)
    };
    Ok(others.iter().filter_map(read).collect())
}

fn location(from: &NodeAddress, host: Option<&Reply>, port: Option<&Reply>) -> Option<Location> {
    Some(from.resolve_peer(text(host)?, text(port)?.parse().ok()?))
}

fn text(reply: Option<&Reply>) -> Option<&str> {
    if let Reply::Bulk(bytes) = reply? { str::from_utf8(bytes).ok() } else { None }
}

fn explain(sentinel: &NodeAddress, error: Error) -> Error {
    let cause = error.message().trim_end_matches('.');
    match error.kind() {
        ErrorKind::Authentication => {
            let hint = "its password goes in sentinel_password (sentinelPassword in Node)";
            Error::new(error.kind(), format!("{cause}, said the Sentinel at {sentinel}; {hint}"))
        }
        ErrorKind::Response if cause.starts_with("ERR unknown command") => {
            Error::new(ErrorKind::Connection, format!("the server at {sentinel} is not a Sentinel"))
        }
        _ => error,
    }
}
