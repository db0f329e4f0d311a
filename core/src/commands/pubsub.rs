//! The five `PUBSUB` queries.

use super::{Embedded, QUOTED_BYTES, help, quotable, unknown_subcommand, wrong_arity};
use crate::{Error, Reply, Result, Scope, broker::Router, limits, patterns::Pattern};

const HELP: [(&str, &str); 5] = [
    ("CHANNELS [<pattern>]", "List the channels that have a subscriber, or those of them that match."),
    ("NUMPAT", "Count the patterns that have a subscriber."),
    ("NUMSUB [<channel> ...]", "Count each channel's subscribers, leaving out patterns."),
    ("SHARDCHANNELS [<pattern>]", "As CHANNELS, for shard channels."),
    ("SHARDNUMSUB [<shardchannel> ...]", "As NUMSUB, for shard channels."),
];

pub(super) fn answer(bus: &impl Embedded, query: &[u8], arguments: &[Vec<u8>]) -> Result<Reply> {
    let word = query.to_ascii_lowercase();
    let scope = if word.starts_with(b"shard") { Scope::Shard } else { Scope::Channel };
    match (&*word, arguments) {
        (b"channels" | b"shardchannels", []) => bus.census(|router| channels(router, scope, None)),
        (b"channels" | b"shardchannels", [pattern]) => {
            limits::check_name(Scope::Pattern, pattern)?;
            let pattern = Pattern::new(pattern);
            bus.census(|router| channels(router, scope, Some(&pattern)))
        }
        (b"numsub" | b"shardnumsub", names) => bus.census(|router| subscribers(router, scope, names)),
        (b"numpat", []) => bus.census(|router| Reply::count(router.topics(Scope::Pattern).count() as u64)),
        (b"help", []) => Ok(help("PUBSUB", &HELP)),
        (b"numpat" | b"help", _) => Err(wrong_arity(&[b"pubsub|", query].concat())),
        (b"channels" | b"shardchannels", _) => Err(Error::response(format!(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try PUBSUB HELP.",
            quotable(query, QUOTED_BYTES)
        ))),
        _ => Err(unknown_subcommand("PUBSUB", query)),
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
