//! `INFO` and `COMMAND`, which clients ask when they connect.

use super::{Host, Session, table};
use crate::{Reply, Result, VERSION, listener::output_limits::Class};

/// Clients choose their commands by this.
pub(super) const REDIS_VERSION: &str = "8.0.0";

impl Session {
    pub(super) fn info(&mut self, words: Vec<Vec<u8>>, host: &mut dyn Host) -> Result<()> {
        let classes: Vec<_> = self.peers(host).map(|peer| peer.class()).chain([self.class()]).collect();
        let subscribers = classes.iter().filter(|&&class| class == Class::Pubsub).count();
        let settings = host.settings();
        let sections = [
            (
                "Server",
                format!(
                    "redis_version:{REDIS_VERSION} nearcast_version:{VERSION} redis_mode:standalone \
                     process_id:{} tcp_port:{} uptime_in_seconds:{}",
                    std::process::id(),
                    settings.port,
                    settings.started.elapsed().as_secs()
                ),
            ),
            (
                "Clients",
                format!(
                    "connected_clients:{} maxclients:{} pubsub_clients:{subscribers}",
                    classes.len(),
                    settings.max_clients
                ),
            ),
            ("Persistence", "loading:0".to_owned()),
            ("Replication", "role:master connected_slaves:0".to_owned()),
            ("Cluster", "cluster_enabled:0".to_owned()),
        ];
        let is_asked = |name: &str| words[1..].iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
        let wants_all = words.len() == 1 || ["all", "default", "everything"].into_iter().any(is_asked);
        let asked = sections.iter().filter(|(name, _)| wants_all || is_asked(name));
        let texts = asked.map(|(name, fields)| format!("# {name}\r\n{}\r\n", fields.replace(' ', "\r\n")));
        self.output.text(&texts.collect::<Vec<_>>().join("\r\n"));
        Ok(())
    }

    /// `COMMAND` and `COMMAND INFO`.
    pub(super) fn command_info(&mut self, words: Vec<Vec<u8>>, _: &mut dyn Host) -> Result<()> {
        let specs: Vec<_> = match words.get(2..) {
            None | Some([]) => table::commands().map(Some).collect(),
            Some(names) => names.iter().map(|name| table::named(name)).collect(),
        };
        self.output.array(specs.len());
        for spec in specs {
            let Some(spec) = spec else {
                self.output.bulk_or_nil(None);
                continue;
            };
            // No flags and no key positions: they serve only to route commands in a cluster.
            self.output.array(10).bulk(spec.name).integer(spec.arity).set(0).integer(0).integer(0).integer(0);
            self.output.set(0).set(0).set(0).set(0);
        }
        Ok(())
    }

    pub(super) fn command_count(&mut self, _: Vec<Vec<u8>>, _: &mut dyn Host) -> Result<()> {
        self.answer(Reply::count(table::commands().count() as u64))
    }

    pub(super) fn command_list(&mut self, _: Vec<Vec<u8>>, _: &mut dyn Host) -> Result<()> {
        self.answer(Reply::Array(table::commands().map(|spec| Reply::Bulk(spec.name.into())).collect()))
    }

    /// The `HELP` of `CLIENT` and of `COMMAND`, which their errors point to.
    pub(super) fn help(&mut self, words: Vec<Vec<u8>>, _: &mut dyn Host) -> Result<()> {
        let parent = table::quoted(&words[0]).to_ascii_lowercase();
        let usage = |(word, _)| Reply::Status(format!("{parent} {word}").to_ascii_uppercase());
        self.answer(Reply::Array(table::subcommands(&parent).map(usage).collect()))
    }

    /// No command carries its documentation.
    pub(super) fn command_docs(&mut self, _: Vec<Vec<u8>>, _: &mut dyn Host) -> Result<()> {
        self.output.map(0);
        Ok(())
    }
}
