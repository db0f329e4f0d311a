//! Asks several servers in turn, so that one that is down or frozen keeps none of the others from answering.

use std::time::Instant;

use super::{session::is_from_server, timing::ANSWER_TIME};
use crate::{Error, ErrorKind, Result, redis::node::Location};

/// `servers` is not empty. If none answers by `deadline`, the error gives each one's cause.
pub fn first_answer<T>(
    servers: &[Location],
    deadline: Instant,
    mut ask: impl FnMut(&Location, Instant) -> Result<T>,
) -> Result<T> {
    let mut errors: Vec<Option<Error>> = vec![None; servers.len()];
    // Servers that let their time pass get twice as long in the next round.
    let mut patience = ANSWER_TIME;
    loop {
        let may_answer =
            |index: &usize| errors[*index].as_ref().is_none_or(|error| error.kind() == ErrorKind::Timeout);
        let round: Vec<_> = (0..servers.len()).filter(may_answer).collect();
        for (asked, &index) in round.iter().enumerate() {
            let left = deadline.saturating_duration_since(Instant::now());
            let share =
                if round.len() == 1 { left } else { patience.min(left / (round.len() - asked) as u32) };
            match ask(&servers[index], Instant::now() + share) {
                Ok(answer) => return Ok(answer),
                Err(error) => errors[index] = Some(error),
            }
        }
        if round.len() <= 1 || Instant::now() >= deadline {
            return Err(joined(errors.into_iter().flatten().collect()));
        }
        patience = patience.saturating_mul(2);
    }
}

/// What a server said comes first, and decides the kind. A passing error is the very first, so that it is waited out.
fn joined(mut errors: Vec<Error>) -> Error {
    errors.sort_by_key(|error| (!error.is_passing(), !is_from_server(error)));
    errors.dedup();
    let join = |all: Error, next: Error| {
        Error::new(all.kind(), format!("{}; {next}", all.message().trim_end_matches('.')))
    };
    errors.into_iter().reduce(join).expect("every server has been asked")
}
