//! A request as it is kept until its answer, in case it has to be sent again.

use super::{Outgoing, combining::Recipient};
use crate::{
    Error,
    commands::syntax::is,
    redis::{
        net::{Retries, wire},
        node::{Destination, Location},
    },
};

const SCRIPT_COMMANDS: [&str; 6] = ["eval", "evalsha", "eval_ro", "evalsha_ro", "fcall", "fcall_ro"];
/// Parts of the errors with which a server refuses to start a script.
const REFUSALS_OF_SCRIPTS: [&str; 7] = [
    "is loading the dataset",
    "is busy running a",
    "during rehashing of slot",
    "CLUSTERDOWN The cluster is down",
    "CLUSTERDOWN Hash slot not served",
    "MASTERDOWN Link with",
    "READONLY Can not run script",
];

pub(super) struct KeptCommand {
    pub recipient: Recipient,
    pub bytes: Vec<u8>,
    /// How many replies come before the one that is the answer.
    pub leading_replies: usize,
    pub needs_database: bool,
    pub is_publish: bool,
    /// The most memory that its reply may take.
    pub room: Option<usize>,
    pub destination: Destination,
    /// The node that an `ASK` redirect named.
    pub ask_target: Option<Location>,
    /// Its place in the order in which callers gave their commands.
    pub serial: u64,
    pub retries: Retries,
    /// The passing error that its last attempt got.
    pub refusal: Option<Error>,
    pub has_met_a_demotion: bool,
}

impl KeptCommand {
    #[inline]
    pub fn new(recipient: Recipient, bytes: Vec<u8>, destination: Destination) -> Self {
        Self {
            recipient,
            bytes,
            leading_replies: 0,
            needs_database: false,
            is_publish: false,
            room: None,
            destination,
            ask_target: None,
            serial: 0,
            retries: Retries::default(),
            refusal: None,
            has_met_a_demotion: false,
        }
    }

    /// `buffer` is empty.
    #[inline]
    pub fn of(outgoing: Outgoing<'_>, recipient: Recipient, buffer: Vec<u8>) -> Self {
        // Another destination has another queue, so it does not wait behind the commands that the script holds up.
        let destination = if outgoing.stops_a_script() { Destination::Addressed } else { Destination::Home };
        let mut command = Self::new(recipient, buffer, destination);
        outgoing.encode(&mut command.bytes);
        command.leading_replies = outgoing.leading_replies();
        command.needs_database = outgoing.needs_database();
        command.is_publish = matches!(outgoing, Outgoing::Publish(_));
        command.room = outgoing.room();
        command
    }

    /// Whether the error is a passing one, and also shows that the server did not begin to run the command.
    pub fn was_refused_for_now(&self, error: &Error) -> bool {
        let name = wire::strings(&self.bytes).next().unwrap_or_default();
        if SCRIPT_COMMANDS.iter().any(|script| is(name, script)) {
            // A script may return any code, after it has had an effect.
            return error.is_passing()
                && REFUSALS_OF_SCRIPTS.iter().any(|part| error.message().contains(part));
        }
        // A command that was unblocked had begun to wait, and a second `XREAD` from `$` would skip entries.
        error.is_passing() && !error.message().starts_with("UNBLOCKED")
    }
}
