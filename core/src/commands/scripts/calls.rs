//! `redis.call`: the commands that a script runs.

use mlua::{Lua, Table, Value};

use super::values;
use crate::{
    Error, ErrorKind, Reply, Result, Scope,
    commands::{Access, Command, Embedded, Handler, Kind, Shape, syntax},
    keyspace::{Keys, is_refusal},
    limits,
};

pub(super) struct Caller<'a, 'k> {
    pub bus: &'a dyn Embedded,
    pub keys: &'a mut Keys<'k>,
    pub is_read_only: bool,
    /// A failure of the store. The script may catch its error, but runs no more commands and is undone.
    pub fault: Option<Error>,
}

impl Caller<'_, '_> {
    /// Gives the reply, or else the error's table.
    pub fn call(
        &mut self,
        lua: &Lua,
        (arguments, count, is_resp3): (Table, usize, bool),
    ) -> mlua::Result<(Value, Value)> {
        let words = (1..=count).map(|index| values::word(&arguments.raw_get(index)?));
        let outcome = match words.collect::<mlua::Result<Option<Vec<_>>>>()? {
            _ if self.fault.is_some() => Err(Error::response("ERR the key store has failed")),
            None => Err(Error::response("ERR Lua redis lib command arguments must be strings or integers")),
            Some(words) => find(&words).and_then(|command| Ok((self.run(command, &words)?, command))),
        };
        let error = match outcome {
            Ok((reply, command)) => {
                return Ok((values::to_lua(lua, reply, is_resp3.then(|| Shape::of(command)))?, Value::Nil));
            }
            Err(error) => error,
        };
        let code = if error.kind() == ErrorKind::Response { "" } else { "ERR " };
        let table = lua.create_table_from([("err", format!("{code}{error}"))])?;
        // Redis sets this for its own use, and a script that encodes the table sees it.
        table.raw_set("ignore_error_stats_update", true)?;
        if !is_refusal(&error) {
            self.fault = Some(error);
        }
        Ok((Value::Nil, Value::Table(table)))
    }

    fn run(&mut self, command: &Command, words: &[Vec<u8>]) -> Result<Reply> {
        let writes = matches!(command.kind, Kind::Publish { .. })
            || command.access().is_some_and(|access| access != Access::Reads);
        if writes && self.is_read_only {
            return Err(Error::response("ERR Write commands are not allowed from read-only scripts."));
        }
        match (command.kind, command.handler, words) {
            (Kind::Publish { sharded }, _, [_, channel, data]) => {
                limits::check_name(Scope::Channel, channel).and(limits::check_payload(data))?;
                // It goes out after the commit, so this counts those who are subscribed now.
                self.keys.publish(channel, data, sharded)?;
                self.bus.deliveries(sharded, channel).map(Reply::count)
            }
            (Kind::Select, _, [_, db]) => self.keys.select(syntax::integer(db)?).map(|()| syntax::ok()),
            (_, Handler::Keys { run, .. }, _) if !command.name.starts_with("config|") => {
                self.keys.budget = Default::default();
                let reply = run(self.keys, &words[1..])?;
                // As in Redis, `maxmemory` refuses a script only before its first write, so it is never half done.
                if writes {
                    self.keys.allow_any_growth();
                }
                Ok(reply)
            }
            (_, Handler::Bus(run), _) => run(self.bus, words),
            _ => Err(Error::response("ERR This Redis command is not allowed from script")),
        }
    }
}

fn find(words: &[Vec<u8>]) -> Result<&'static Command> {
    let name = words
        .first()
        .ok_or_else(|| Error::response("ERR Please specify at least one argument for this redis lib call"))?;
    let is_served = |command: &&Command| !matches!(command.handler, Handler::Server);
    Command::check(Command::named(name), words, is_served).map_err(|error| {
        Error::response(if error.message().starts_with("ERR unknown") {
            // Redis leaves the name out, but here it may be a command that a server has.
            format!("ERR Unknown Redis command called from script: '{}'", syntax::quoted(name))
        } else {
            "ERR Wrong number of args calling Redis command from script".to_owned()
        })
    })
}
