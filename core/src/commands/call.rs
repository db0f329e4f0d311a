//! One use of a command, for a bus to run.

use super::{Access, Command, Embedded, Handler, Kind, syntax};
use crate::{Error, ErrorKind, Options, Reply, Result, Step};

pub(crate) struct Call {
    /// The name and the arguments.
    pub words: Vec<Vec<u8>>,
    /// `None` for a name that is not in the table.
    pub command: Option<&'static Command>,
    /// Lets an embedded bus answer a stream read with its entries packed in one string.
    pub packs_entries: bool,
    /// Set by the listener: the most memory that the reply may take. From an embedded bus, its large parts
    /// then come as [stand-ins](super::reply_part).
    #[cfg_attr(not(feature = "keyspace"), allow(dead_code))]
    pub listener_room: Option<usize>,
    #[cfg(feature = "keyspace")]
    pub progress: crate::keyspace::KeyCall,
    /// Set for a read that is to wait if it finds nothing.
    #[cfg(feature = "keyspace")]
    pub blocked_read: Option<std::sync::Arc<super::BlockedRead>>,
    /// Set once a flush has run, while its caller waits for the room to be freed.
    #[cfg(feature = "keyspace")]
    is_sweeping: bool,
}

impl Call {
    /// Refuses what no bus runs as a command.
    #[inline]
    pub fn new(words: Vec<Vec<u8>>) -> Result<Self> {
        let name = words.first().ok_or_else(|| Error::new(ErrorKind::Argument, "a command needs a name"))?;
        let command = Command::named(name);
        if let Some(Command { name, kind: Kind::Subscribe(_) | Kind::Unsubscribe(_), .. }) = command {
            return Err(Error::response(format!("ERR '{name}' needs a subscriber")));
        }
        Ok(Self {
            words,
            command,
            packs_entries: false,
            listener_room: None,
            #[cfg(feature = "keyspace")]
            progress: Default::default(),
            #[cfg(feature = "keyspace")]
            blocked_read: None,
            #[cfg(feature = "keyspace")]
            is_sweeping: false,
        })
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.command.map_or(Kind::Plain, |command| command.kind)
    }

    /// Fails if an embedded bus lacks the command, or it has the wrong number of words.
    pub fn check(&self) -> Result<&'static Command> {
        let is_embedded =
            |command: &&Command| !matches!(command.handler, Handler::Listener | Handler::Server);
        Command::check(self.command, &self.words, is_embedded)
    }

    /// See [`may_block`].
    pub fn may_block(&self) -> bool {
        blocks(self.kind(), &self.words)
    }

    pub fn bytes(&self) -> usize {
        self.words.iter().map(Vec::len).sum()
    }

    /// See [`Command::access`].
    pub fn access(&self) -> Option<Access> {
        self.check().ok()?.access()
    }

    /// Call it again after [`Step::Wait`].
    #[cfg_attr(not(feature = "keyspace"), expect(unused_variables))]
    pub fn attempt(&mut self, bus: &dyn Embedded, options: &Options) -> Result<Step<Reply>> {
        let command = self.check()?;
        match command.handler {
            Handler::Bus(run) => run(bus, &self.words).map(Step::Done),
            #[cfg(feature = "keyspace")]
            _ if self.is_sweeping => match crate::keyspace::sweep(&mut self.progress, bus.keyspace()) {
                Ok(Step::Wait(pause)) => Ok(Step::Wait(pause)),
                // The flush stands, whatever becomes of the sweep.
                _ => Ok(Step::Done(syntax::ok())),
            },
            #[cfg(feature = "keyspace")]
            Handler::Keys { access, run } => {
                let writes = access != Access::Reads || self.blocked_read.is_some();
                let step = self.progress.attempt(bus.keyspace(), options, writes, |keys| {
                    (keys.packs_entries, keys.budget.listener_room) =
                        (self.packs_entries, self.listener_room);
                    let reply = match &self.blocked_read {
                        Some(read) => read.take_turn(keys, bus, &self.words),
                        None => run(keys, &self.words[1..]),
                    };
                    then_serve(reply, keys, bus, writes)
                })?;
                self.is_sweeping = matches!((&step, command.name), (Step::Done(_), "flushdb" | "flushall"))
                    && !self.words.get(1).is_some_and(|mode| syntax::is(mode, "async"));
                if self.is_sweeping { self.attempt(bus, options) } else { Ok(step) }
            }
            #[cfg(feature = "scripts")]
            Handler::Script(access) => {
                let writes = access != Access::Reads;
                self.progress.attempt(bus.keyspace(), options, writes, |keys| {
                    keys.budget.listener_room = self.listener_room;
                    then_serve(
                        super::scripts::answer(command, bus, keys, &self.words[1..]),
                        keys,
                        bus,
                        writes,
                    )
                })
            }
            _ => Err(syntax::unknown(&self.words[0], &self.words[1..])),
        }
    }
}

#[cfg(feature = "keyspace")]
impl Call {
    pub fn has_run(&self) -> bool {
        self.is_sweeping || self.progress.has_run()
    }

    /// Whether it can share a transaction with the commands around it.
    pub fn can_run_ahead(&self) -> bool {
        !self.has_run()
            && self.check().is_ok_and(|command| command.access().is_some() && !command.is_script())
            && !self.may_block()
    }

    pub(super) fn run_on(&self, keys: &mut crate::keyspace::Keys<'_>) -> Result<Reply> {
        (keys.packs_entries, keys.budget.listener_room) = (self.packs_entries, self.listener_room);
        match self.check()?.handler {
            Handler::Keys { run, .. } => run(keys, &self.words[1..]),
            _ => Err(syntax::unknown(&self.words[0], &self.words[1..])),
        }
    }
}

/// Serves the reads that a command has unblocked, unless the store has failed.
#[cfg(feature = "keyspace")]
#[inline]
pub(super) fn then_serve(
    reply: Result<Reply>,
    keys: &mut crate::keyspace::Keys<'_>,
    bus: &dyn Embedded,
    is_write: bool,
) -> Result<Reply> {
    match reply {
        Err(fault) if !crate::keyspace::is_refusal(&fault) => Err(fault),
        reply => super::serve_waiters(keys, bus, is_write).and(reply),
    }
}

/// Whether a command may wait for as long as its caller likes.
pub fn may_block(words: &[Vec<u8>]) -> bool {
    words.first().and_then(|name| Command::named(name)).is_some_and(|command| blocks(command.kind, words))
}

fn blocks(kind: Kind, words: &[Vec<u8>]) -> bool {
    kind == Kind::Blocking || kind == Kind::MayBlock && block_option(words).is_some()
}

/// The position of the last `BLOCK` of a stream read.
pub(crate) fn block_option(words: &[Vec<u8>]) -> Option<usize> {
    stream_options(words).filter(|&index| syntax::is(&words[index], "block")).last()
}

/// The positions of the options of `XREAD` or `XREADGROUP`, up to and with `STREAMS`.
pub(crate) fn stream_options(words: &[Vec<u8>]) -> impl Iterator<Item = usize> {
    let after = |&index: &usize| match words.get(index)? {
        option if syntax::is(option, "streams") => None,
        option if syntax::is(option, "group") => Some(index + 3),
        option if syntax::is(option, "noack") => Some(index + 1),
        _ => Some(index + 2),
    };
    std::iter::successors(Some(1), after).filter(|&index| index < words.len())
}
