//! Commands that read or change part of a value, or count in it. The key keeps its deadline.

use rustc_apfloat::{Float, Round, Status, ieee::X87DoubleExtended as LongDouble};

use crate::{
    Error, Reply, Result,
    commands::syntax::integer,
    keyspace::{Key, Keys},
    limits,
};

/// Redis refuses a longer number unread.
const LONGEST_FLOAT: usize = 5 << 10;

fn rewrite(keys: &mut Keys<'_>, key: &mut Key<'_>, value: &[u8], event: &str) -> Result<()> {
    keys.write(key, value, key.deadline())?;
    keys.notify(b'$', event, key)
}

pub fn length(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let key = keys.find_to_read(&words[0])?;
    Ok(Reply::count(keys.value(&key)?.unwrap_or_default().len() as u64))
}

pub fn get_range(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let (first, last, mut key) = (integer(&words[1])?, integer(&words[2])?, keys.find_to_read(&words[0])?);
    keys.touch(&mut key)?;
    let value = keys.value(&key)?.filter(|_| first >= 0 || last >= first).unwrap_or_default();
    let place = |index: i64| if index < 0 { index + value.len() as i64 } else { index }.max(0) as usize;
    let part = value.get(place(first)..value.len().min(place(last) + 1)).unwrap_or_default();
    keys.budget.charge(1, part.len()).map(|()| Reply::Bulk(part.to_vec()))
}

pub fn append(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let key = keys.find(&words[0])?;
    let end = keys.value(&key)?.unwrap_or_default().len();
    overwrite(keys, key, end, &words[1], "append")
}

pub fn set_range(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let offset =
        usize::try_from(integer(&words[1])?).map_err(|_| Error::response("ERR offset is out of range"))?;
    let key = keys.find(&words[0])?;
    if words[2].is_empty() {
        return Ok(Reply::count(keys.value(&key)?.unwrap_or_default().len() as u64));
    }
    overwrite(keys, key, offset, &words[2], "setrange")
}

fn overwrite(
    keys: &mut Keys<'_>,
    mut key: Key<'_>,
    offset: usize,
    bytes: &[u8],
    event: &str,
) -> Result<Reply> {
    let old = keys.value(&key)?.unwrap_or_default();
    let length = old.len().max(offset + bytes.len());
    limits::check_value_length(length)?;
    let mut value = vec![0; length];
    value[..old.len()].copy_from_slice(old);
    value[offset..][..bytes.len()].copy_from_slice(bytes);
    rewrite(keys, &mut key, &value, event).map(|()| Reply::count(length as u64))
}

pub fn decrby(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let amount = integer(&words[1])?.checked_neg();
    add(keys, &words[0], amount.ok_or_else(|| Error::response("ERR decrement would overflow"))?)
}

pub fn add(keys: &mut Keys<'_>, name: &[u8], amount: i64) -> Result<Reply> {
    let mut key = keys.find(name)?;
    let sum = keys.value(&key)?.map_or(Ok(0), integer)?.checked_add(amount);
    let sum = sum.ok_or_else(|| Error::response("ERR increment or decrement would overflow"))?;
    rewrite(keys, &mut key, sum.to_string().as_bytes(), "incrby").map(|()| Reply::Integer(sum))
}

/// It adds in 80 bits, as Redis does on x86. In 64, 0.1 and 0.2 would not make 0.3.
pub fn add_float(keys: &mut Keys<'_>, words: &[Vec<u8>]) -> Result<Reply> {
    let mut key = keys.find(&words[0])?;
    let sum = (keys.value(&key)?.map_or(Ok(LongDouble::ZERO), float)? + float(&words[1])?).value;
    if !sum.is_finite() {
        return Err(Error::response("ERR increment would produce NaN or Infinity"));
    }
    let text = float_text(sum).into_bytes();
    rewrite(keys, &mut key, &text, "incrbyfloat").map(|()| Reply::Bulk(text))
}

fn float(text: &[u8]) -> Result<LongDouble> {
    // Rust's own parser has C's grammar. The other takes more, such as `1e`.
    let text = str::from_utf8(text).ok().filter(|text| text.len() < LONGEST_FLOAT);
    let number = text.and_then(|text| match text.parse::<f64>().ok()? {
        rough if rough.is_nan() => None,
        _ if text.ends_with(char::is_alphabetic) => Some(LongDouble::INFINITY),
        _ => {
            let read = LongDouble::from_str_r(text, Round::NearestTiesToEven).ok()?;
            (!read.status.intersects(Status::OVERFLOW | Status::UNDERFLOW)).then_some(read.value)
        }
    });
    number.ok_or_else(|| Error::response("ERR value is not a valid float"))
}

/// To 17 places, with no zeros at the end.
fn float_text(number: LongDouble) -> String {
    const SCALE: u128 = 10u128.pow(17);
    let (digits, shift) = (number.to_bits() as u64, 63 - number.ilogb().max(-100));
    if shift <= 0 {
        return format!("{number:LONGEST_FLOAT$.LONGEST_FLOAT$}");
    }
    // Rounds a tie to the even digit.
    let exact = u128::from(digits) * SCALE;
    let scaled =
        if shift < 127 { (exact + (1 << (shift - 1)) - 1 + (exact >> shift & 1)) >> shift } else { 0 };
    let sign = if number.is_negative() && scaled != 0 { "-" } else { "" };
    let text = format!("{sign}{}.{:017}", scaled / SCALE, scaled % SCALE);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}
