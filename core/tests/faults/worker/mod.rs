//! The test binary run again as a member of a bus. It obeys one command a line, and answers each.

#[cfg(target_os = "linux")]
mod linux;
mod member;
mod reader;
#[cfg(target_os = "linux")]
pub mod system;

use std::{
    env,
    io::{self, BufRead},
    panic, process,
    str::{FromStr, SplitWhitespace},
    time::Duration,
};

use self::member::Member;
use crate::journal;

/// Holds the worker's number. The folder for its journal is in [`JOURNALS`].
pub const NUMBER: &str = "NEARCAST_TEST_WORKER";
pub const JOURNALS: &str = "NEARCAST_TEST_JOURNALS";

/// Runs before `main`. So a worker is like a C program: it has one thread, and Rust's runtime has
/// not set up any signal, which would hide a SIGPIPE.
#[used]
#[cfg_attr(unix, unsafe(link_section = ".init_array"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
static ENTRY: extern "C" fn() = serve;

extern "C" fn serve() {
    let Ok(number) = env::var(NUMBER) else { return };
    #[cfg(target_os = "linux")]
    system::die_with_parent();
    // Also in the library's own thread, where a panic would otherwise go unseen.
    panic::set_hook(Box::new(move |panic| {
        eprintln!("a worker {panic}");
        process::abort();
    }));
    // The first payload sets up a `LazyLock`. A child forked meanwhile would wait on it for ever.
    journal::payload(0, 100);
    let mut member = Member::new(env::var(JOURNALS).unwrap().into(), number.parse().unwrap());
    for line in io::stdin().lock().lines() {
        match obey(&mut member, Words(line.unwrap().split_whitespace())) {
            Ok(answer) => println!("ok {answer}"),
            Err(error) => println!("{error:?}"),
        }
    }
    process::exit(0);
}

struct Words<'a>(SplitWhitespace<'a>);

impl Words<'_> {
    fn next<T: FromStr>(&mut self) -> T {
        self.0.next().and_then(|word| word.parse().ok()).expect("a command's argument")
    }
}

fn obey(member: &mut Member, mut words: Words<'_>) -> nearcast::Result<String> {
    match &*words.next::<String>() {
        "publish" => {
            let (count, waited) = member.publish(words.next(), words.next(), words.next())?;
            return Ok(format!("{count} {}", waited.as_micros().div_ceil(1_000)));
        }
        "numsub" => return Ok(member.numsub(words.next())?.to_string()),
        "read-serials" => return Ok(member.reader().lock().read_serials()),
        "interleave" => {
            return Ok(member.interleave(words.next(), words.next(), words.next())?.as_micros().to_string());
        }
        "wait-for" => return Ok(member.wait_for(words.next(), words.next(), None)?.to_string()),
        "lag" => return Ok(member.reader().lag().as_millis().to_string()),
        "check-views" => return Ok(member.reader().lock().check_views().to_string()),
        "wait-briefly" => _ = member.wait_for(0, u64::MAX, Some(Duration::from_millis(270))),
        "subscribe-to-many" => member.subscribe_to_many(words.next())?,
        "join" => member.join()?,
        "subscribe" => member.change(words.next(), true)?,
        "unsubscribe" => member.change(words.next(), false)?,
        "keep-views" => member.reader().lock().keep_views(words.next()),
        "use-loans" => member.use_loans()?,
        "hold-loan" => member.hold_loan(words.next())?,
        "listen" => member.reader().listen(),
        "listen-at" => member.reader().listen_at(words.next()),
        "watch-the-clock" => member.reader().watch_the_clock(),
        "await" => member.reader().await_message(words.next()),
        "await-gap" => member.reader().await_gap(),
        "mailbox" => member.options.mailbox_limit = words.next(),
        "keep-latest" => member.options.keep_latest = Some(words.next()),
        "pacing" => member.options.pacing = words.next(),
        "hold-up-reads" => member.reader().hold_up_reads(Duration::from_millis(words.next())),
        "bloat" => member.bloat_subscription_file()?,
        "stream" => member.stream(words.next()),
        "hush" => member.hush(),
        "drain" => member.reader().drain(),
        "stop-at" => nearcast::stop_at_failpoint(&words.next::<String>(), words.next()),

        "execute" => return Ok(format!("{:?}", member.execute(words.0)?)),
        #[cfg(target_os = "linux")]
        other => return Ok(linux::obey(other, member, words)),
        #[cfg(windows)]
        unknown => panic!("no command is called {unknown}"),
    }
    Ok(String::new())
}
