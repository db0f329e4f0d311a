//! What a [`Reply`] does not say: which of its arrays are maps in RESP3, and which nils are arrays in RESP2.

use super::Command;
use crate::Reply;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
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

    /// Whether RESP3 has its array as a map.
    pub fn is_map(self) -> bool {
        matches!(self, Self::Streams | Self::Description)
    }

    /// A map's names and values, each with the value's shape.
    pub fn pairs(self, items: Vec<Reply>) -> impl Iterator<Item = (Reply, Reply, Self)> {
        let mut items = items.into_iter();
        std::iter::from_fn(move || match items.next()? {
            Reply::Array(stream) => {
                <[_; 2]>::try_from(stream).ok().map(|[name, entries]| (name, entries, Self::Entries))
            }
            name => {
                let is_nested =
                    matches!(&name, Reply::Bulk(name) if name == b"groups" || name == b"consumers");
                Some((name, items.next()?, if is_nested { Self::Descriptions } else { Self::Plain }))
            }
        })
    }

    /// The shape of one item of its array.
    pub fn of_item(self, index: usize) -> Self {
        match self {
            Self::Descriptions => Self::Description,
            Self::Entries | Self::Streams => Self::Entries,
            Self::Pending if index == 3 => Self::Entries,
            _ => Self::Plain,
        }
    }
}
