//! What a command answers.

/// The answer to a command, shaped as Redis shapes it in RESP2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// No value.
    Nil,
    /// A whole number.
    Integer(i64),
    /// A short status, such as `OK` or `PONG`.
    Status(String),
    /// A string of bytes.
    Bulk(Vec<u8>),
    /// A list of replies.
    Array(Vec<Reply>),
    /// One command's error inside a transaction's array. Any other error is an `Err`.
    Error(String),
}

impl Reply {
    pub(crate) fn count(count: u64) -> Self {
        Reply::Integer(count as i64)
    }
}
