//! Writes a reply with the maps and nils that its command has in Redis.

use super::output::Output;
pub(super) use crate::commands::Shape;
use crate::{Reply, commands::reply_part::ReplyPart};

impl Output {
    pub fn shaped(&mut self, reply: Reply, shape: Shape) -> &mut Self {
        let mut items = match (reply, shape) {
            (Reply::Array(items), _) if shape != Shape::Plain => items,
            (Reply::Nil, Shape::Entries | Shape::Streams) if !self.is_resp3 => return self.raw(b"*-1\r\n"),
            (reply, _) => return self.reply(reply),
        };
        if let Some(part) = ReplyPart::take_from(&mut items) {
            self.part(part)
        } else if self.is_resp3 && shape.is_map() {
            let output = self.map(if shape == Shape::Streams { items.len() } else { items.len() / 2 });
            shape
                .pairs(items)
                .fold(output, |output, (name, value, shape)| output.reply(name).shaped(value, shape))
        } else {
            let output = self.array(items.len());
            (0..).zip(items).fold(output, |output, (index, item)| output.shaped(item, shape.of_item(index)))
        }
    }
}
