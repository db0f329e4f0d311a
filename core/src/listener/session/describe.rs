//! `INFO` and `COMMAND`, which clients ask when they connect.

use std::env::consts::OS;

use super::state::{LoopContext, Session, SharedState, Totals, WorkCounts};
use crate::{
    Reply, Result, VERSION,
    commands::{Command, Handler, syntax::is},
    listener::{Config, output_limits::ClientClass},
    sys::Usage,
};

/// Clients choose their commands by this.
pub(super) const REDIS_VERSION: &str = "8.0.0";

impl Session {
    pub(super) fn info(&mut self, words: Vec<Vec<u8>>, context: &mut dyn LoopContext) -> Result<()> {
        let classes: Vec<_> = self.peers(context).map(|peer| peer.class()).chain([self.class()]).collect();
        let subscribers = classes.iter().filter(|&&class| class == ClientClass::Pubsub).count();
        let blocked = self.peers(context).filter(|peer| peer.connection.is_blocked()).count();
        let shared = context.shared();
        self.info.add_work_to(&mut shared.totals.work);
        let Totals { connections, rejected, work: WorkCounts { commands, published, delivered, gaps } } =
            shared.totals;
        let Usage { user_time, system_time, peak_memory, memory } = Usage::now();
        let uptime = shared.started.elapsed().as_secs();
        let run_id = crate::snapshot::hex(&shared.run_id);
        let SharedState { port, config: Config { max_clients, .. }, .. } = shared;
        let (bits, pid, days, connected) = (usize::BITS, std::process::id(), uptime / 86_400, classes.len());
        let server = format!(
            "redis_version:{REDIS_VERSION} nearcast_version:{VERSION} redis_mode:standalone os:{OS} \
             arch_bits:{bits} process_id:{pid} run_id:{run_id} tcp_port:{port} uptime_in_seconds:{uptime} \
             uptime_in_days:{days}"
        );
        let clients = format!(
            "connected_clients:{connected} maxclients:{max_clients} blocked_clients:{blocked} \
             pubsub_clients:{subscribers}"
        );
        let [used_mb, peak_mb] = [memory, peak_memory].map(|bytes| bytes as f64 / f64::from(1 << 20));
        let memory = format!(
            "used_memory:{memory} used_memory_human:{used_mb:.2}M used_memory_rss:{memory} \
             used_memory_peak:{peak_memory} used_memory_peak_human:{peak_mb:.2}M"
        );
        let stats = format!(
            "total_connections_received:{connections} total_commands_processed:{commands} \
             rejected_connections:{rejected} total_messages_published:{published} \
             total_messages_delivered:{delivered} subscribers_dropped_after_loss:{gaps}"
        );
        let [system, user] = [system_time, user_time].map(|time| time.as_secs_f64());
        let cpu = format!("used_cpu_sys:{system:.6} used_cpu_user:{user:.6}");
        let sections = [
            ("Server", &*server),
            ("Clients", &clients),
            ("Memory", &memory),
            ("Persistence", "loading:0"),
            ("Stats", &stats),
            ("Replication", "role:master connected_slaves:0"),
            ("CPU", &cpu),
            ("Cluster", "cluster_enabled:0"),
        ];
        let is_asked = |name: &str| words[1..].iter().any(|word| is(word, name));
        let wants_all = words.len() == 1 || ["all", "default", "everything"].into_iter().any(is_asked);
        let asked = sections.iter().filter(|(name, _)| wants_all || is_asked(name));
        let texts = asked.map(|(name, fields)| format!("# {name}\r\n{}\r\n", fields.replace(' ', "\r\n")));
        self.reply_text(&texts.collect::<Vec<_>>().join("\r\n"))
    }

    /// `COMMAND` and `COMMAND INFO`.
    pub(super) fn command_info(&mut self, words: Vec<Vec<u8>>) -> Result<()> {
        let commands: Vec<_> = match words.get(2..) {
            None | Some([]) => served().map(Some).collect(),
            Some(names) => names.iter().map(|name| Command::named(name).filter(is_served)).collect(),
        };
        self.output.array(commands.len());
        for command in commands {
            let Some(command) = command else {
                self.output.bulk_or_nil(None);
                continue;
            };
            // No flags and no key positions: they serve only to route commands in a cluster.
            self.output.array(10).bulk(command.name).integer(command.arity);
            self.output.set(0).integer(0).integer(0).integer(0);
            self.output.set(0).set(0).set(0).set(0);
        }
        Ok(())
    }
}

pub(super) fn is_served(command: &&Command) -> bool {
    !matches!(command.handler, Handler::Server)
}

pub(super) fn served() -> impl Iterator<Item = &'static Command> {
    Command::all().filter(is_served)
}

/// The `HELP` of `CLIENT` and of `COMMAND`, which their errors point to.
pub(super) fn help(parent: &[u8]) -> Reply {
    let subcommands =
        Command::named(parent).into_iter().flat_map(|parent| parent.subcommands).filter(is_served);
    Reply::Array(
        subcommands.map(|one| Reply::Status(one.name.replace('|', " ").to_ascii_uppercase())).collect(),
    )
}
