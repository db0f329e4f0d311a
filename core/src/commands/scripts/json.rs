//! `cjson.encode` and `cjson.decode`, with cjson's rules and errors. Strings are bytes, which need not be UTF-8.

use mlua::{Error, Lua, Result, Table, Value};

use super::{meter, values::number};

const DEEPEST: usize = 1000;
/// A list may have more holes than values only up to this length.
const SPARSE_LENGTH: usize = 10;
/// Each byte that has a short escape, and its letter.
const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (8, b'b'),
    (12, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
];

pub(super) fn encode(lua: &Lua, value: Value) -> Result<Value> {
    let mut encoder = Encoder { lua, json: Vec::new(), open_tables: Vec::new() };
    encoder.value(value, 1)?;
    lua.create_string(encoder.json).map(Value::String)
}

pub(super) fn decode(lua: &Lua, json: &[u8]) -> Result<Value> {
    let mut decoder = Decoder { lua, json, at: 0, token_at: 0 };
    let first = decoder.next()?;
    let value = decoder.value(first, 1)?;
    match decoder.next()? {
        Token::End => Ok(value),
        other => Err(decoder.unexpected("the end", &other)),
    }
}

fn cannot_serialise(value: &Value, cause: &str) -> Error {
    let kind = if value.is_integer() { "number" } else { value.type_name() };
    Error::runtime(format!("Cannot serialise {kind}: {cause}"))
}

struct Encoder<'a> {
    lua: &'a Lua,
    json: Vec<u8>,
    open_tables: Vec<Table>,
}

impl Encoder<'_> {
    fn value(&mut self, value: Value, depth: usize) -> Result<()> {
        meter::check_size(self.json.len())?;
        match value {
            Value::Nil | Value::LightUserData(_) => self.json.extend(b"null"),
            Value::Boolean(flag) => self.json.extend(if flag { "true" } else { "false" }.bytes()),
            Value::Number(number) if !number.is_finite() => {
                return Err(cannot_serialise(&value, "must not be NaN or Inf"));
            }
            Value::Integer(_) | Value::Number(_) => {
                self.json
                    .extend(self.lua.coerce_string(value)?.iter().flat_map(|text| text.as_bytes().to_vec()));
            }
            Value::String(text) => self.string(&text.as_bytes())?,
            // A table that holds itself would use up the script's stack before it was that deep.
            Value::Table(table) if depth > DEEPEST || self.open_tables.contains(&table) => {
                return Err(Error::runtime(format!("Cannot serialise, excessive nesting ({})", DEEPEST + 1)));
            }
            Value::Table(table) => {
                self.open_tables.push(table.clone());
                self.table(&table, depth + 1)?;
                self.open_tables.pop();
            }
            other => return Err(cannot_serialise(&other, "type not supported")),
        }
        Ok(())
    }

    fn string(&mut self, text: &[u8]) -> Result<()> {
        self.json.push(b'"');
        for piece in text.chunks(4096) {
            meter::check_size(self.json.len())?;
            for &byte in piece {
                match ESCAPES.iter().find(|&&(escaped, _)| escaped == byte) {
                    Some(&(_, letter)) => self.json.extend([b'\\', letter]),
                    None if byte.is_ascii_control() => self.json.extend(format!("\\u{byte:04x}").bytes()),
                    None => self.json.push(byte),
                }
            }
        }
        self.json.push(b'"');
        Ok(())
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        let (mut length, mut count, mut is_list) = (0, 0, true);
        table.for_each(|key: Value, _: Value| {
            let index = number(&key).filter(|&index| index >= 1.0 && index.fract() == 0.0);
            (length, count) = (length.max(index.unwrap_or(0.0) as usize), count + 1);
            is_list &= index.is_some();
            meter::check()
        })?;
        let (start, brackets) = (self.json.len(), if is_list && count > 0 { b"[]" } else { b"{}" });
        if !is_list {
            table.for_each(|key: Value, value: Value| {
                let refusal = || cannot_serialise(&key, "table key must be a number or string");
                self.json.push(b',');
                self.string(&self.lua.coerce_string(key.clone())?.ok_or_else(refusal)?.as_bytes())?;
                self.json.push(b':');
                self.value(value, depth)
            })?;
        } else if length > SPARSE_LENGTH.max(2 * count) {
            return Err(Error::runtime("Cannot serialise table: excessively sparse array"));
        } else {
            for index in 1..=length {
                self.json.push(b',');
                self.value(table.raw_get(index)?, depth)?;
            }
        }
        // The opening bracket takes the place of the first comma.
        self.json.resize(self.json.len().max(start + 1), 0);
        self.json[start] = brackets[0];
        self.json.push(brackets[1]);
        Ok(())
    }
}

enum Token {
    Mark(u8),
    Value(Value),
    End,
    Invalid(&'static str),
}

struct Decoder<'a> {
    lua: &'a Lua,
    json: &'a [u8],
    at: usize,
    token_at: usize,
}

impl Decoder<'_> {
    fn value(&mut self, token: Token, depth: usize) -> Result<Value> {
        let (closing, ending) = match token {
            Token::Value(value) => return Ok(value),
            Token::Mark(b'[' | b'{') if depth > DEEPEST => {
                let at = self.at;
                return Err(Error::runtime(format!(
                    "Found too many nested data structures ({depth}) at character {at}"
                )));
            }
            Token::Mark(b'[') => (b']', "comma or array end"),
            Token::Mark(b'{') => (b'}', "comma or object end"),
            other => return Err(self.unexpected("value", &other)),
        };
        let table = self.lua.create_table()?;
        for index in 1.. {
            let mut token = self.next()?;
            match token {
                Token::Mark(mark) if mark == closing => break,
                Token::Mark(b',') if index > 1 => token = self.next()?,
                _ if index > 1 => return Err(self.unexpected(ending, &token)),
                _ => {}
            }
            let mut key = Value::Integer(index);
            if closing == b'}' {
                let Token::Value(name @ Value::String(_)) = token else {
                    return Err(self.unexpected("object key string", &token));
                };
                (key, token) = match self.next()? {
                    Token::Mark(b':') => (name, self.next()?),
                    other => return Err(self.unexpected("colon", &other)),
                };
            }
            table.raw_set(key, self.value(token, depth + 1)?)?;
        }
        Ok(Value::Table(table))
    }

    fn next(&mut self) -> Result<Token> {
        meter::check()?;
        self.at += self.json[self.at..].iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.token_at = self.at;
        let rest = &self.json[self.at..];
        let word =
            rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let (length, token) = match rest {
            [] | [0, ..] => (0, Token::End),
            [b'"', ..] => return self.string(),
            [mark @ (b'[' | b']' | b'{' | b'}' | b':' | b','), ..] => (1, Token::Mark(*mark)),
            _ if rest.starts_with(b"true") => (4, Token::Value(Value::Boolean(true))),
            _ if rest.starts_with(b"false") => (5, Token::Value(Value::Boolean(false))),
            _ if rest.starts_with(b"null") => (4, Token::Value(Value::NULL)),
            _ => match str::from_utf8(&rest[..word]).ok().and_then(|word| word.parse().ok()) {
                Some(number) => (word, Token::Value(Value::Number(number))),
                None if matches!(rest[0], b'-' | b'+' | b'0'..=b'9') => (0, Token::Invalid("invalid number")),
                None => (0, Token::Invalid("invalid token")),
            },
        };
        self.at += length;
        Ok(token)
    }

    fn string(&mut self) -> Result<Token> {
        let mut text = Vec::new();
        self.at += 1;
        let fault = loop {
            match self.json[self.at..] {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(Token::Value(Value::String(self.lua.create_string(text)?)));
                }
                [] | [0, ..] => break "unexpected end of string",
                [b'\\', b'u', ..] => {
                    let units = (self.at..).step_by(6).map_while(|at| code_unit(self.json.get(at..at + 6)?));
                    let Some(Ok(character)) = char::decode_utf16(units).next() else {
                        break "invalid unicode escape code";
                    };
                    text.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    self.at += 6 * character.len_utf16();
                }
                [b'\\', ..] => {
                    let escape =
                        ESCAPES.iter().find(|(_, letter)| self.json.get(self.at + 1) == Some(letter));
                    let Some(&(byte, _)) = escape else { break "invalid escape code" };
                    text.push(byte);
                    self.at += 2;
                }
                [byte, ..] => {
                    text.push(byte);
                    self.at += 1;
                }
            }
        };
        self.token_at = self.at;
        Ok(Token::Invalid(fault))
    }

    fn unexpected(&self, expected: &str, found: &Token) -> Error {
        let found = match found {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::Value(Value::String(_)) => "T_STRING",
            Token::Value(Value::Number(_)) => "T_NUMBER",
            Token::Value(Value::Boolean(_)) => "T_BOOLEAN",
            Token::Value(_) => "T_NULL",
            Token::End => "T_END",
            Token::Invalid(fault) => fault,
        };
        Error::runtime(format!("Expected {expected} but found {found} at character {}", self.token_at + 1))
    }
}

/// Reads `\uXXXX`.
fn code_unit(escape: &[u8]) -> Option<u16> {
    let digits = escape.strip_prefix(b"\\u")?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
