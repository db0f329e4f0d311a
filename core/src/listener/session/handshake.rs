//! Commands about the connection itself.

use constant_time_eq::constant_time_eq;

use super::{
    clients::checked_label,
    describe::REDIS_VERSION,
    state::{LoopContext, ReplyMode, Session},
};
use crate::{
    Error, Reply, Result,
    commands::syntax::{self, quoted, syntax_error},
    limits::DATABASES,
};

impl Session {
    pub(super) fn ping(&mut self, words: Vec<Vec<u8>>) -> Result<()> {
        match (&words[1..], self.is_restricted()) {
            ([_, _, ..], _) => return Err(syntax::wrong_arity(b"ping")),
            (text, true) => self.output.array(2).bulk("pong").bulk(text.concat()),
            ([text], false) => self.output.bulk(text),
            ([], false) => self.output.status("PONG"),
        };
        Ok(())
    }

    pub(super) fn reset(&mut self, context: &mut dyn LoopContext) -> Result<()> {
        self.unsubscribe_silently();
        self.transaction = None;
        self.replies = ReplyMode::On;
        self.output.is_resp3 = false;
        self.info.name.clear();
        self.is_authenticated = context.shared().config.password.is_none();
        self.use_database(self.info.first_db);
        self.reply(Reply::Status("RESET".to_owned()))
    }

    pub(super) fn select(&mut self, words: Vec<Vec<u8>>) -> Result<()> {
        match i32::try_from(syntax::integer(&words[1])?) {
            Ok(db) if (0..DATABASES.into()).contains(&db) => self.use_database(db as u32),
            Ok(_) => return Err(Error::response("ERR DB index is out of range")),
            Err(_) => {
                let text =
                    format!("ERR value is out of range, value must between {} and {}", i32::MIN, i32::MAX);
                return Err(Error::response(text));
            }
        }
        self.reply_ok()
    }

    fn use_database(&mut self, db: u32) {
        if db != self.connection.client().options().db {
            self.connection.switch_to(self.connection.client().in_database(db));
        }
    }

    pub(super) fn auth(&mut self, words: Vec<Vec<u8>>, context: &mut dyn LoopContext) -> Result<()> {
        match &words[1..] {
            [_] if context.shared().config.password.is_none() => Err(Error::response(
                "ERR AUTH <password> called without any password configured for the default user. Are you \
                 sure your configuration is correct?",
            )),
            [password] => self.authenticate(b"default", password, context),
            [user, password] => self.authenticate(user, password, context),
            _ => Err(syntax_error()),
        }?;
        self.reply_ok()
    }

    fn authenticate(&mut self, user: &[u8], password: &[u8], context: &mut dyn LoopContext) -> Result<()> {
        let wanted = context.shared().config.password.as_ref();
        if user != b"default" || wanted.is_some_and(|wanted| !constant_time_eq(wanted.as_bytes(), password)) {
            return Err(Error::response("WRONGPASS invalid username-password pair or user is disabled."));
        }
        self.is_authenticated = true;
        Ok(())
    }

    pub(super) fn hello(&mut self, words: Vec<Vec<u8>>, context: &mut dyn LoopContext) -> Result<()> {
        let is_resp3 = match words.get(1).map(|version| syntax::integer(version)) {
            None => self.output.is_resp3,
            Some(Ok(version @ (2 | 3))) => version == 3,
            Some(Ok(_)) => return Err(Error::response("NOPROTO unsupported protocol version")),
            _ => return Err(Error::response("ERR Protocol version is not an integer or out of range")),
        };
        let (mut options, mut login, mut name) = (words.get(2..).unwrap_or_default(), None, None);
        while let [option, rest @ ..] = options {
            options = match (&*option.to_ascii_lowercase(), rest) {
                (b"auth", [user, password, rest @ ..]) => {
                    login = Some((user, password));
                    rest
                }
                (b"setname", [text, rest @ ..]) => {
                    name = Some(checked_label("Client names", text)?);
                    rest
                }
                _ => {
                    let text = format!("ERR Syntax error in HELLO option '{}'", quoted(option));
                    return Err(Error::response(text));
                }
            };
        }
        if let Some((user, password)) = login {
            self.authenticate(user, password, context)?;
        }
        if !self.is_authenticated {
            return Err(Error::response(
                "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> \
                 AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol \
                 version at the same time",
            ));
        }
        if let Some(name) = name {
            self.info.name = name;
        }
        let output = &mut self.output;
        output.is_resp3 = is_resp3;
        output.map(7).bulk("server").bulk("redis").bulk("version").bulk(REDIS_VERSION);
        output.bulk("proto").integer(2 + u8::from(is_resp3)).bulk("id").integer(self.info.id);
        output.bulk("mode").bulk("standalone").bulk("role").bulk("master").bulk("modules").array(0);
        Ok(())
    }
}
