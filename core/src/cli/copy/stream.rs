//! Copies a stream, as the commands that would rebuild it.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{
    databases::{BATCH_BYTES, Databases, Expiry},
    tally::{Copied, Tally},
};
use crate::{
    Client, Error, ErrorKind, Reply, Request, Result,
    client::entry::{Description, bytes, id_in, items, pair, unexpected},
    stream_id::StreamId,
};

/// Until its copy is complete, a stream has a group whose name starts with this and ends with the run's id.
/// That is how the next run knows what an earlier one left, and how the earlier one knows of the next.
const UNFINISHED: &str = "nearcast-copy-unfinished";
const LONGEST_PAGE: usize = 128;

type Command = Vec<Vec<u8>>;

pub(super) fn copy(databases: &Databases, key: &[u8], tally: &mut Tally) -> Result<Copied> {
    let Databases { from, to, may_replace, run_id } = databases;
    let Some(mut source) = StreamReader::open(from, key)? else { return Ok(Copied::Gone) };
    if source.is_unfinished() {
        return Ok(Copied::Refused("it is itself the work of a copy that did not finish".to_owned()));
    }
    let may_delete = match StreamReader::open(to, key)? {
        None => to.exists([key])? == 0,
        // Later entries than the source has were added by someone else.
        Some(target) if target.is_unfinished() => target.last_id() <= source.last_id(),
        Some(mut target) => {
            if target.last_id() == source.last_id() && target.digest()? == source.digest()? {
                return Ok(Copied::AlreadyThere);
            }
            false
        }
    };
    if !may_delete && !may_replace {
        return Ok(Copied::InTheWay);
    }
    let written = write(&mut source, to, format!("{UNFINISHED}:{run_id:x}").as_bytes(), tally);
    if matches!(&written, Ok(Copied::Gone))
        || written.as_ref().is_err_and(|error| error.kind() == ErrorKind::TooLarge)
    {
        to.execute([b"UNLINK", key])?;
    }
    written
}

fn write(source: &mut StreamReader<'_>, to: &Client, mark: &[u8], tally: &mut Tally) -> Result<Copied> {
    let key = source.key;
    let run = |commands: Vec<Command>| {
        to.pipeline(commands.into_iter().map(Request::command))
            .into_iter()
            .try_for_each(|reply| reply.map(drop))
    };
    run(vec![command(&[b"UNLINK", key]), command(&[b"XGROUP", b"CREATE", key, mark, b"0", b"MKSTREAM"])])?;
    let mut unread = source.stream.number("length").unwrap_or(0);
    let read = source.read(true, &mut |commands| {
        let entries = commands.iter().filter(|words| words[0] == b"XADD").count() as u64;
        unread = unread.saturating_sub(entries);
        tally.count_entries(entries);
        run(commands)
    });
    let mut last = vec![command(&[b"XGROUP", b"DESTROY", key, mark])];
    match (expiry(source.client, key)?, read) {
        (Expiry::Gone, _) => return Ok(Copied::Gone),
        (_, Err(error)) => return Err(error),
        (Expiry::At(unix_ms), _) => last.push(command(&[b"PEXPIREAT", key, &number(unix_ms)])),
        (Expiry::Never, _) => {}
    }
    if items(to.run(Request::transaction(last))?)?.first() != Some(&Reply::Integer(1)) {
        return Ok(Copied::Refused("another copy has begun it again".to_owned()));
    }
    if unread > 0 {
        tally.remark(key, &format!("dropped entries while it was copied; left out: {unread}"));
    }
    if let count @ 1.. = source.pending_without_entry {
        tally.remark(key, &format!("has pending entries that were deleted from it; left out: {count}"));
    }
    Ok(Copied::Written)
}

/// Reads a stream that may be in use. It notes the groups' positions first, and their pending entries last. So
/// an entry that is handled meanwhile may be handled again in the copy, and none is missed.
struct StreamReader<'a> {
    client: &'a Client,
    key: &'a [u8],
    groups: Vec<Description>,
    stream: Description,
    /// How many entries to ask for at once, by the sizes seen so far.
    page: usize,
    pending_without_entry: usize,
}

impl<'a> StreamReader<'a> {
    /// `None` if the key is missing, or is not a stream.
    fn open(client: &'a Client, key: &'a [u8]) -> Result<Option<Self>> {
        let describe = |part: &[u8]| client.execute([b"XINFO", part, key]);
        match describe(b"GROUPS").and_then(|groups| Ok((groups, describe(b"STREAM")?))) {
            Ok((groups, stream)) => Ok(Some(Self {
                client,
                key,
                groups: items(groups)?.into_iter().map(Description::new).collect::<Result<_>>()?,
                stream: Description::new(stream)?,
                page: 1,
                pending_without_entry: 0,
            })),
            Err(error) if is_no_stream(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn is_unfinished(&self) -> bool {
        self.groups.iter().any(|group| group.bytes("name").starts_with(UNFINISHED.as_bytes()))
    }

    fn last_id(&self) -> StreamId {
        self.stream.id("last-generated-id")
    }

    /// The same for a stream and its copy.
    fn digest(&mut self) -> Result<(u64, Expiry)> {
        let mut hasher = DefaultHasher::new();
        self.read(false, &mut |commands| {
            commands.iter().for_each(|words| words.hash(&mut hasher));
            Ok(())
        })?;
        Ok((hasher.finish(), expiry(self.client, self.key)?))
    }

    /// Gives `take` the commands that turn an empty stream into this one, a page at a time.
    fn read(
        &mut self,
        with_idle_times: bool,
        take: &mut dyn FnMut(Vec<Command>) -> Result<()>,
    ) -> Result<()> {
        self.read_entries(take)?;
        let (added, deleted) = (self.stream.number("entries-added"), self.stream.id("max-deleted-entry-id"));
        let added = number(added.ok_or_else(unexpected)?);
        let counts: [&[u8]; 4] = [b"ENTRIESADDED", &added, b"MAXDELETEDID", &deleted.text()];
        take(vec![[command(&[b"XSETID", self.key, &self.last_id().text()]), command(&counts)].concat()])?;
        self.pending_without_entry = 0;
        for group in &self.groups {
            take(self.group_commands(group)?)?;
            self.pending_without_entry += self.read_pending(group, with_idle_times, take)?;
        }
        Ok(())
    }

    fn read_entries(&mut self, take: &mut dyn FnMut(Vec<Command>) -> Result<()>) -> Result<()> {
        let (last, mut next, mut largest) = (self.last_id(), Some(StreamId::MIN), 1);
        while let Some(start) = next.filter(|&start| start <= last) {
            let range = [b"XRANGE", self.key, &start.text(), &last.text(), b"COUNT", &number(self.page)];
            let mut commands = Vec::new();
            next = None;
            for entry in items(self.client.execute(range)?)? {
                let [id, fields] = pair(entry)?;
                next = id_in(&id).and_then(StreamId::next);
                let mut add = command(&[b"XADD", self.key, &bytes(id)?]);
                add.extend(items(fields)?.into_iter().map(bytes).collect::<Result<Vec<_>>>()?);
                largest = largest.max(add.iter().map(Vec::len).sum());
                commands.push(add);
            }
            take(commands)?;
            self.page = (BATCH_BYTES / largest).clamp(1, LONGEST_PAGE.min(2 * self.page));
        }
        Ok(())
    }

    fn group_commands(&self, group: &Description) -> Result<Vec<Command>> {
        let (key, name) = (self.key, group.bytes("name"));
        let mut create = command(&[b"XGROUP", b"CREATE", key, name, &group.id("last-delivered-id").text()]);
        if let Some(read) = group.number("entries-read") {
            create.extend([b"ENTRIESREAD".to_vec(), number(read)]);
        }
        let mut commands = vec![create];
        for consumer in items(self.client.execute([b"XINFO", &b"CONSUMERS"[..], key, name])?)? {
            let consumer = Description::new(consumer)?;
            commands.push(command(&[b"XGROUP", b"CREATECONSUMER", key, name, consumer.bytes("name")]));
        }
        Ok(commands)
    }

    /// Returns how many have no entry any more. No command can make those pending.
    fn read_pending(
        &self,
        group: &Description,
        with_idle_times: bool,
        take: &mut dyn FnMut(Vec<Command>) -> Result<()>,
    ) -> Result<usize> {
        let (key, name, last) = (self.key, group.bytes("name"), self.last_id());
        let (mut next, mut without_entry) = (Some(StreamId::MIN), 0);
        while let Some(start) = next.filter(|&start| start <= last) {
            let range = [b"XPENDING", key, name, &start.text(), &last.text(), &number(self.page)];
            let (mut claims, mut lookups) = (Vec::new(), Vec::new());
            next = None;
            for pending in items(self.client.execute(range)?)? {
                let [id, consumer, idle_ms, deliveries] =
                    items(pending)?.try_into().map_err(|_| unexpected())?;
                next = id_in(&id).and_then(StreamId::next);
                let (id, idle_ms) = (bytes(id)?, if with_idle_times { idle_ms.last_count() } else { 0 });
                let claim =
                    command(&[b"XCLAIM", key, name, &bytes(consumer)?, b"0", &id, b"FORCE", b"JUSTID"]);
                let state =
                    command(&[b"IDLE", &number(idle_ms), b"RETRYCOUNT", &number(deliveries.last_count())]);
                claims.push([claim, state].concat());
                lookups.push(Request::command([b"XRANGE", key, &id, &id]));
            }
            let mut commands = Vec::new();
            for (claim, entry) in claims.into_iter().zip(self.client.pipeline(lookups)) {
                if items(entry?)?.is_empty() { without_entry += 1 } else { commands.push(claim) }
            }
            take(commands)?;
        }
        Ok(without_entry)
    }
}

fn is_no_stream(error: &Error) -> bool {
    ["ERR no such key", "WRONGTYPE"].iter().any(|start| error.message().starts_with(start))
}

fn expiry(client: &Client, key: &[u8]) -> Result<Expiry> {
    client.execute([b"PEXPIRETIME", key]).map(Expiry::from)
}

fn command(words: &[&[u8]]) -> Command {
    words.iter().map(|word| word.to_vec()).collect()
}

fn number(number: impl ToString) -> Vec<u8> {
    number.to_string().into_bytes()
}
