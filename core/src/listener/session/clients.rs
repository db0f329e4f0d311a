//! `CLIENT`: naming, listing and disconnecting clients.

use std::collections::BTreeSet;

use super::state::{ClientInfo, LoopContext, Session, SessionState};
use crate::{
    Error, Reply, Result,
    commands::syntax::{is, quoted, syntax_error},
    listener::output_limits::ClientClass,
    number::integer,
    sys::clock,
};

const MAX_LABEL: usize = 1024;

/// Checks text that `CLIENT LIST` will show.
pub(super) fn checked_label(what: &str, text: &[u8]) -> Result<String> {
    if !text.iter().all(u8::is_ascii_graphic) {
        Err(Error::response(format!("ERR {what} cannot contain spaces, newlines or special characters.")))
    } else if text.len() > MAX_LABEL {
        Err(Error::response(format!("ERR {what} cannot be longer than {MAX_LABEL} bytes.")))
    } else {
        Ok(String::from_utf8_lossy(text).into_owned())
    }
}

/// One condition of `CLIENT LIST` or `CLIENT KILL`.
type ClientFilter<'a> = Box<dyn Fn(&Session) -> bool + 'a>;

fn class_filter(name: &[u8]) -> Result<ClientFilter<'_>> {
    let class = ClientClass::named(name);
    // Redis also knows masters, which no client is.
    if class.is_none() && !is(name, "master") {
        return Err(Error::response(format!("ERR Unknown client type '{}'", quoted(name))));
    }
    Ok(Box::new(move |session| class == Some(session.class())))
}

fn kill_filter<'a>(option: &[u8], value: &'a [u8]) -> Result<ClientFilter<'a>> {
    let positive = |what: &str| match integer(value) {
        Some(number @ 1..) => Ok(number as u64),
        _ => Err(Error::response(format!("ERR {what} should be greater than 0"))),
    };
    Ok(match option {
        b"id" => positive("client-id").map(|id| Box::new(move |session: &Session| session.id() == id))?,
        b"type" => class_filter(value)?,
        b"addr" => Box::new(move |session| session.info.addresses[0].as_bytes() == value),
        b"laddr" => Box::new(move |session| session.info.addresses[1].as_bytes() == value),
        b"user" if value == b"default" => Box::new(|_| true),
        b"user" => return Err(Error::response(format!("ERR No such user '{}'", quoted(value)))),
        b"maxage" => {
            integer(value).ok_or_else(|| Error::response("ERR maxage is not an integer or out of range"))?;
            let seconds = positive("maxage")?;
            Box::new(move |session| seconds_since(session.info.began_ms) >= seconds)
        }
        _ => return Err(syntax_error()),
    })
}

fn seconds_since(then_ms: u64) -> u64 {
    clock::coarse_ms().saturating_sub(then_ms) / 1_000
}

impl Session {
    /// The other open sessions on the same bus. Sessions with no port share one loop, whatever their bus.
    pub(super) fn peers<'a>(
        &self,
        context: &'a mut dyn LoopContext,
    ) -> impl Iterator<Item = &'a mut Session> + use<'a> {
        let bus = self.info.bus.clone();
        context.others().filter(move |other| other.state == SessionState::Open && other.info.bus == bus)
    }

    pub(super) fn client_setname(&mut self, words: Vec<Vec<u8>>) -> Result<()> {
        self.info.name = checked_label("Client names", &words[2])?;
        self.reply_ok()
    }

    pub(super) fn client_setinfo(&mut self, words: Vec<Vec<u8>>) -> Result<()> {
        let option = quoted(&words[2]);
        let index = ["lib-name", "lib-ver"].iter().position(|known| known.eq_ignore_ascii_case(&option));
        let index = index.ok_or_else(|| Error::response(format!("ERR Unrecognized option '{option}'")))?;
        self.info.library[index] = checked_label(&option, &words[3])?;
        self.reply_ok()
    }

    pub(super) fn client_list(&mut self, words: Vec<Vec<u8>>, context: &mut dyn LoopContext) -> Result<()> {
        let filter: ClientFilter<'_> = match &words[2..] {
            [] => Box::new(|_| true),
            [option, class] if is(option, "type") => class_filter(class)?,
            [option, ids @ ..] if is(option, "id") && !ids.is_empty() => {
                let ids: Option<BTreeSet<_>> = ids.iter().map(|id| integer(id)).collect();
                let ids = ids.ok_or_else(|| Error::response("ERR Invalid client ID"))?;
                Box::new(move |session| ids.contains(&(session.id() as i64)))
            }
            _ => return Err(syntax_error()),
        };
        let mut sessions: Vec<&Session> = self.peers(context).map(|peer| &*peer).chain([&*self]).collect();
        sessions.retain(|session| filter(session));
        sessions.sort_unstable_by_key(|session| session.id());
        self.reply_text(&sessions.into_iter().map(Session::listing).collect::<String>())
    }

    pub(super) fn client_kill(&mut self, words: Vec<Vec<u8>>, context: &mut dyn LoopContext) -> Result<()> {
        if let [address] = &words[2..] {
            return match self.kill(&[kill_filter(b"addr", address)?], false, context) {
                0 => Err(Error::response("ERR No such client")),
                _ => self.reply_ok(),
            };
        }
        let (mut filters, mut skips_self) = (Vec::new(), true);
        for pair in words[2..].chunks(2) {
            let [option, value] = pair else { return Err(syntax_error()) };
            match (&*option.to_ascii_lowercase(), &*value.to_ascii_lowercase()) {
                (b"skipme", b"yes") => skips_self = true,
                (b"skipme", b"no") => skips_self = false,
                (option, _) => filters.push(kill_filter(option, value)?),
            }
        }
        let killed = self.kill(&filters, skips_self, context);
        self.reply(Reply::count(killed))
    }

    fn kill(&mut self, filters: &[ClientFilter<'_>], skips_self: bool, context: &mut dyn LoopContext) -> u64 {
        let is_chosen = |session: &Session| filters.iter().all(|filter| filter(session));
        let mut killed = 0;
        for peer in self.peers(context).filter(|peer| is_chosen(peer)) {
            peer.end(SessionState::Dropped);
            peer.watch.waker().wake_by_ref();
            killed += 1;
        }
        if !skips_self && is_chosen(self) {
            self.end(SessionState::Ending);
            killed += 1;
        }
        killed
    }

    pub(super) fn listing(&self) -> String {
        let ClientInfo { id, name, addresses: [addr, laddr], library: [lib_name, lib_ver], .. } = &self.info;
        let (cmd, last_ms) = self.info.last_command;
        let (age, idle) = (seconds_since(self.info.began_ms), seconds_since(last_ms));
        let flags = match (self.events.is_subscribed(), self.transaction.is_some()) {
            (true, true) => "Px",
            (true, false) => "P",
            (false, true) => "x",
            (false, false) => "N",
        };
        let [sub, psub, ssub] = self.events.counts;
        let multi = self.transaction.as_ref().map_or(-1, |transaction| transaction.commands.len() as i64);
        let omem = self.backlog().unwrap_or_default();
        let (db, resp) = (self.connection.client().options().db, 2 + u8::from(self.output.is_resp3));
        format!(
            "id={id} addr={addr} laddr={laddr} name={name} age={age} idle={idle} flags={flags} db={db} sub={sub} \
             psub={psub} ssub={ssub} multi={multi} omem={omem} cmd={cmd} user=default resp={resp} \
             lib-name={lib_name} lib-ver={lib_ver}\n"
        )
    }
}
