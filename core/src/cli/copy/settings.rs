//! The settings that bear on a copy. It changes none, since a server's hold for all of its users.

use super::tally::Tally;
use crate::{
    Client,
    client::entry::{bytes, pair},
};

/// `None` if the server will not say, as many managed ones do not.
fn setting(client: &Client, name: &str) -> Option<String> {
    let [_, value] = pair(client.execute(["CONFIG", "GET", name]).ok()?).ok()?;
    String::from_utf8(bytes(value).ok()?).ok()
}

pub(super) fn may_evict(target: &Client) -> bool {
    setting(target, "maxmemory-policy").as_deref() != Some("noeviction")
}

/// Names what a program may rely on in the source, and would silently lack in the target.
pub(super) fn report_differences(source: &Client, target: &Client, tally: &mut Tally) {
    for (name, default) in [("notify-keyspace-events", ""), ("maxmemory-policy", "noeviction")] {
        if let Some(value) = setting(source, name).filter(|value| value != default)
            && setting(target, name).as_ref() != Some(&value)
        {
            tally.notice(&format!("settings are not copied: the source has {name} {}", value.escape_debug()));
        }
    }
}
