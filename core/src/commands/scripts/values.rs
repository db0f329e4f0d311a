//! Redis's conversions between Lua's values and replies.

use mlua::{Lua, LuaString, Result, Table, Value};

use super::meter::{self, Limit};
use crate::{
    Reply,
    commands::{Shape, reply_part::ReplyPart},
};

/// Every client takes a reply apart by recursion.
const DEEPEST_REPLY: usize = 128;

pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_number().or(value.as_integer().map(|whole| whole as f64))
}

/// A number as Redis writes it, with the fewest digits that give it back.
fn number_text(number: f64) -> String {
    let scientific = format!("{number:e}").to_lowercase();
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific };
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let zeros = exponent + 1 - digits.bytes().filter(u8::is_ascii_digit).count() as i32;
    if number.fract() == 0.0 && number.abs() <= 2f64.powi(62) {
        (number as i64).to_string()
    } else if (-6..8).contains(&zeros) || zeros < 0 && exponent.abs() < 4 {
        number.to_string()
    } else {
        format!("{digits}e{exponent:+}")
    }
}

fn copy(text: &LuaString) -> Result<Vec<u8>> {
    let bytes = text.as_bytes();
    meter::charge(bytes.len()).map(|()| bytes.to_vec())
}

/// A command's word. `None` for a value that cannot be one.
pub(super) fn word(value: &Value) -> Result<Option<Vec<u8>>> {
    value
        .as_string()
        .map(copy)
        .or_else(|| number(value).map(|number| Ok(number_text(number).into())))
        .transpose()
}

/// The text of a status or an error, which is one line.
pub(super) fn line(text: &LuaString) -> Result<String> {
    let bytes = copy(text)?;
    let text = String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default());
    Ok(text.replace(['\r', '\n'], " "))
}

pub(super) fn error_line(text: &LuaString) -> Result<String> {
    let line_breaks = text.as_bytes().iter().rev().take_while(|byte| b"\r\n".contains(byte)).count();
    line(text).map(|line| line[..line.len().saturating_sub(line_breaks)].to_owned())
}

fn tagged(lua: &Lua, tag: &str, value: impl mlua::IntoLua) -> Result<Value> {
    lua.create_table_from([(tag, value)]).map(Value::Table)
}

/// A command's reply for the script. The shape is `None` unless the script has asked for RESP3.
pub(super) fn to_lua(lua: &Lua, reply: Reply, shape: Option<Shape>) -> Result<Value> {
    Ok(match reply {
        Reply::Nil => shape.map_or(Value::Boolean(false), |_| Value::Nil),
        Reply::Integer(number) => Value::Number(number as f64),
        Reply::Status(text) => tagged(lua, "ok", text)?,
        Reply::Error(text) => tagged(lua, "err", text)?,
        Reply::Bulk(bytes) => Value::String(lua.create_string(bytes)?),
        Reply::Array(items) => match shape {
            Some(shape) if shape.is_map() => {
                let table = lua.create_table()?;
                for (name, value, shape) in shape.pairs(items) {
                    table.raw_set(to_lua(lua, name, None)?, to_lua(lua, value, Some(shape))?)?;
                }
                tagged(lua, "map", table)?
            }
            _ => {
                let table = lua.create_table_with_capacity(items.len(), 0)?;
                for (index, item) in items.into_iter().enumerate() {
                    table.raw_seti(index + 1, to_lua(lua, item, shape.map(|shape| shape.of_item(index)))?)?;
                }
                Value::Table(table)
            }
        },
    })
}

/// Turns what a script returns into its reply.
pub(super) struct Replier {
    /// Whether the script has asked for RESP3, in which it can return booleans.
    pub is_resp3: bool,
    /// The listener is told the types that only RESP3 has.
    pub is_for_listener: bool,
}

impl Replier {
    pub fn reply(&self, value: Value, depth: usize) -> Result<Reply> {
        meter::charge(0)?;
        Ok(match value {
            Value::String(text) => Reply::Bulk(copy(&text)?),
            Value::Boolean(flag) if self.is_resp3 => self.typed(b'#', Reply::Integer(flag.into())),
            Value::Boolean(true) => Reply::Integer(1),
            Value::Table(_) if depth == DEEPEST_REPLY => return Err(meter::stop(Limit::Depth)),
            Value::Table(table) => self.table(&table, depth + 1)?,
            // Redis on x86 gives the least integer for any number that does not fit.
            other => number(&other).map_or(Reply::Nil, |number| {
                Reply::Integer(if number < 2f64.powi(63) { number as i64 } else { i64::MIN })
            }),
        })
    }

    fn table(&self, table: &Table, depth: usize) -> Result<Reply> {
        let mut items = Vec::new();
        if let Value::String(text) = table.raw_get("err")? {
            Ok(Reply::Error(error_line(&text)?))
        } else if let Value::String(text) = table.raw_get("ok")? {
            Ok(Reply::Status(line(&text)?))
        } else if let Some(number) = number(&table.raw_get("double")?) {
            Ok(self.typed(b',', Reply::Bulk(number_text(number).into())))
        } else if let Value::String(digits) = table.raw_get("big_number")? {
            Ok(self.typed(b'(', Reply::Bulk(line(&digits)?.into())))
        } else if let Value::Table(verbatim) = table.raw_get("verbatim_string")?
            && let (Value::String(format), Value::String(text)) =
                (verbatim.raw_get("format")?, verbatim.raw_get("string")?)
        {
            let format = line(&format)?.into_bytes().into_iter().chain(*b"   ").take(3).chain([b':']);
            let format: Vec<_> = format.filter(|_| self.is_for_listener).collect();
            Ok(self.typed(b'=', Reply::Bulk([format, copy(&text)?].concat())))
        } else if let Value::Table(map) = table.raw_get("map")? {
            map.for_each(|name, value| {
                items.extend([self.reply(name, depth)?, self.reply(value, depth)?]);
                Ok(())
            })?;
            Ok(self.typed(b'%', Reply::Array(items)))
        } else if let Value::Table(set) = table.raw_get("set")? {
            set.for_each(|member, _: Value| self.reply(member, depth).map(|member| items.push(member)))?;
            Ok(self.typed(b'~', Reply::Array(items)))
        } else {
            table
                .sequence_values()
                .map(|item| self.reply(item?, depth))
                .collect::<Result<_>>()
                .map(Reply::Array)
        }
    }

    fn typed(&self, kind: u8, reply: Reply) -> Reply {
        if self.is_for_listener { ReplyPart::Typed { kind, reply }.into_reply() } else { reply }
    }
}
