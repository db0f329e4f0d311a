//! The five `PUBSUB` queries.

use super::{Embedded, QUOTED_BYTES, quotable, wrong_arity};
use crate::{Error, Reply, Result, Scope, broker::Router, limits, patterns::Pattern};

pub(super) fn answer(bus: &impl Embedded, query: &[u8], arguments: &[Vec<u8>]) -> Result<Reply> {
    let word = query.to_ascii_lowercase();
    let scope = if word.starts_with(b"shard") { Scope::Shard } else { Scope::Channel };
    let quoted = || quotable(query, QUOTED_BYTES);
    match (&*word, arguments) {
        (b"channels" | b"shardchannels", []) => bus.census(|router| channels(router, scope, None)),
        (b"channels" | b"shardchannels", [pattern]) => {
            limits::check_name(Scope::Pattern, pattern)?;
            let pattern = Pattern::new(pattern);
            bus.census(|router| channels(router, scope, Some(&pattern)))
        }
        (b"numsub" | b"shardnumsub", names) => bus.census(|router| subscribers(router, scope, names)),
        (b"numpat", []) => bus.census(|router| Reply::count(router.topics(Scope::Pattern).count() as u64)),
        (b"numpat", _) => Err(wrong_arity(b"pubsub|numpat")),
        (b"channels" | b"shardchannels", _) => Err(Error::response(format!(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try PUBSUB HELP.",
            quoted()
        ))),
        _ => Err(Error::response(format!("ERR unknown subcommand '{}'. Try PUBSUB HELP.", quoted()))),
    }
}

fn channels(router: &Router, scope: Scope, pattern: Option<&Pattern>) -> Reply {
    let names = router.topics(scope).map(|(name, _)| name);
    let mut names: Vec<_> = names.filter(|name| pattern.is_none_or(|glob| glob.matches(name))).collect();
    names.sort_unstable();
    Reply::Array(names.into_iter().map(|name| Reply::Bulk(name.to_vec())).collect())
}

fn subscribers(router: &Router, scope: Scope, names: &[Vec<u8>]) -> Reply {
    let pair = |name: &Vec<u8>| [Reply::Bulk(name.clone()), Reply::count(router.subscribers(scope, name))];
    Reply::Array(names.iter().flat_map(pair).collect())
}
