//! What a [`Reply`] does not say: which of its arrays are maps in RESP3, and which nils are arrays in RESP2.

use super::output::Output;
use crate::{Reply, commands::Command};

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
    pub fn shaped(&mut self, reply: &Reply, shape: Shape) -> &mut Self {
        let items = match (reply, shape) {
            (Reply::Array(items), _) if shape != Shape::Plain => items,
            (Reply::Nil, Shape::Entries | Shape::Streams) if !self.is_resp3 => return self.raw(b"*-1\r\n"),
            _ => return self.reply(reply),
        };
        match shape {
            Shape::Streams if self.is_resp3 => {
                let halves = items
                    .iter()
                    .flat_map(|stream| if let Reply::Array(pair) = stream { &pair[..] } else { &[] });
                halves.fold(self.map(items.len()), |output, half| output.shaped(half, Shape::Entries))
            }
            Shape::Description => {
                items.as_chunks().0.iter().fold(self.map(items.len() / 2), |output, [name, value]| {
                    let is_nested =
                        matches!(name, Reply::Bulk(name) if name == b"groups" || name == b"consumers");
                    output
                        .reply(name)
                        .shaped(value, if is_nested { Shape::Descriptions } else { Shape::Plain })
                })
            }
            _ => items.iter().enumerate().fold(self.array(items.len()), |output, (index, item)| {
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
