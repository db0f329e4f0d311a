//! What a [`Reply`] does not say: which of its arrays are maps in RESP3, and which nils are arrays in RESP2.

use super::output::Output;
use crate::{
    Reply,
    commands::{Command, reply_part::ReplyPart},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Plain,
    /// Every nil in it stands for an array.
    Entries,
    /// Each stream's name with its entries.
    Streams,
    /// That of `XPENDING`, whose last nil stands for an array.
    Pending,
    /// Names and values.
    Description,
    Descriptions,
}

impl Shape {
    pub fn of(command: &Command) -> Self {
        match command.name {
            "xrange" | "xrevrange" => Self::Entries,
            "xread" | "xreadgroup" => Self::Streams,
            "xpending" => Self::Pending,
            "xinfo|stream" => Self::Description,
            "xinfo|groups" | "xinfo|consumers" => Self::Descriptions,
            _ => Self::Plain,
        }
    }
}

impl Output {
    pub fn shaped(&mut self, reply: Reply, shape: Shape) -> &mut Self {
        let mut items = match (reply, shape) {
            (Reply::Array(items), _) if shape != Shape::Plain => items,
            (Reply::Nil, Shape::Entries | Shape::Streams) if !self.is_resp3 => return self.raw(b"*-1\r\n"),
            (reply, _) => return self.reply(reply),
        };
        if let Some(part) = ReplyPart::take_from(&mut items) {
            return self.part(part);
        }
        let (length, mut items) = (items.len(), items.into_iter());
        match shape {
            Shape::Streams if self.is_resp3 => {
                let halves =
                    items.flat_map(|stream| if let Reply::Array(pair) = stream { pair } else { Vec::new() });
                halves.fold(self.map(length), |output, half| output.shaped(half, Shape::Entries))
            }
            Shape::Description => {
                let pairs = std::iter::from_fn(|| items.next().zip(items.next()));
                pairs.fold(self.map(length / 2), |output, (name, value)| {
                    let is_nested =
                        matches!(&name, Reply::Bulk(name) if name == b"groups" || name == b"consumers");
                    output
                        .reply(name)
                        .shaped(value, if is_nested { Shape::Descriptions } else { Shape::Plain })
                })
            }
            _ => items.enumerate().fold(self.array(length), |output, (index, item)| {
                output.shaped(
                    item,
                    match shape {
                        Shape::Descriptions => Shape::Description,
                        Shape::Pending if index != 3 => Shape::Plain,
                        _ => Shape::Entries,
                    },
                )
            }),
        }
    }
}
