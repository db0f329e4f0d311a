//! Redis's rules for arguments, which the keyspace and the listener share.

use super::wrong_arity;
use crate::{Error, Result};

/// As in Redis, `arity` is the number of words with the name, or minus the least number.
pub(crate) fn check_arity(name: &str, arity: i32, words: usize) -> Result<()> {
    let least = arity.unsigned_abs() as usize;
    if words == least || (arity < 0 && words > least) { Ok(()) } else { Err(wrong_arity(name.as_bytes())) }
}

pub(crate) fn syntax_error() -> Error {
    Error::response("ERR syntax error")
}

pub(crate) fn config_failed(name: &str, cause: &str) -> Error {
    Error::response(format!("ERR CONFIG SET failed (possibly related to argument '{name}') - {cause}"))
}

/// A size such as `100mb`.
pub(crate) fn memory_size(text: &[u8]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let unit: u64 = match &*unit.to_ascii_lowercase() {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"m" => 1_000_000,
        b"g" => 1_000_000_000,
        b"kb" => 1 << 10,
        b"mb" => 1 << 20,
        b"gb" => 1 << 30,
        _ => return None,
    };
    let number = digits
        .iter()
        .fold(0u64, |number, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()));
    Some(number.saturating_mul(unit))
}
