//! A member's answer to an inspector. Each line is a word, some numbers and a percent-encoded name.

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use crate::{
    Backlog,
    snapshot::{Report, SlowReader, Traffic},
};

impl Report {
    pub fn encode(&self) -> String {
        let mut text = String::new();
        let mut line = |word: &str, numbers: &[u64], name: &[u8]| {
            let numbers: String = numbers.iter().map(|number| format!("{number} ")).collect();
            text += &format!("{word} {numbers}{}\n", percent_encode(name, NON_ALPHANUMERIC));
        };
        let Self { at_us, backlogs, rates } = self;
        line("member", &[*at_us, backlogs.subscribers, backlogs.lost, backlogs.replaced], b"");
        if let Some(total) = rates.total {
            line("total", &[total.messages, total.bytes], b"");
        }
        for reader in &backlogs.behind {
            let (backlog, was_overrun) = (reader.backlog, reader.was_overrun.into());
            let numbers = [
                backlog.messages,
                backlog.bytes,
                reader.lost,
                was_overrun,
                reader.subscriptions,
                reader.bucket.into(),
            ];
            line("reader", &numbers, &reader.first_name);
        }
        for (sharded, name, traffic) in &rates.channels {
            line("channel", &[u64::from(*sharded), traffic.messages, traffic.bytes], name);
        }
        text
    }

    /// Lines of another shape are passed over, so that later versions can add some.
    pub fn decode(text: &str) -> Self {
        let mut report = Self::default();
        for (start, name) in text.lines().filter_map(|line| line.rsplit_once(' ')) {
            let name = percent_encoding::percent_decode_str(name).collect();
            let (word, numbers) = start.split_once(' ').unwrap_or_default();
            let numbers: Vec<u64> = numbers.split(' ').map_while(|number| number.parse().ok()).collect();
            match (word, &numbers[..]) {
                ("member", &[at_us, subscribers, lost, replaced]) => {
                    let backlogs = &mut report.backlogs;
                    (report.at_us, backlogs.subscribers, backlogs.lost, backlogs.replaced) =
                        (at_us, subscribers, lost, replaced);
                }
                ("total", &[messages, bytes]) => report.rates.total = Some(Traffic { messages, bytes }),
                ("reader", &[messages, bytes, lost, was_overrun, subscriptions, bucket]) => {
                    let (backlog, was_overrun) = (Backlog { messages, bytes }, was_overrun != 0);
                    report.backlogs.behind.push(SlowReader {
                        bucket: bucket as u8,
                        backlog,
                        lost,
                        was_overrun,
                        subscriptions,
                        first_name: name,
                    });
                }
                ("channel", &[sharded, messages, bytes]) => {
                    report.rates.channels.push((sharded != 0, name, Traffic { messages, bytes }));
                }
                _ => {}
            }
        }
        report
    }
}
