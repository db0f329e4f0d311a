//! The first line of a value in RESP.

/// The type of the value that `bytes` start with, the rest of its first line, and what follows.
#[inline]
pub fn line(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (&kind, rest) = bytes.split_first()?;
    let end = rest.iter().position(|&byte| byte == b'\r')?;
    Some((kind, &rest[..end], rest.get(end + 2..)?))
}

/// A number that is not negative.
#[inline]
pub fn number(digits: &[u8]) -> Option<usize> {
    let append =
        |sum: usize, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as usize);
    digits.iter().try_fold(0, append)
}
