//! The one error type.

use std::{fmt, io, path::Path, sync::Arc};

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. The [`Error`]'s text names the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The address cannot be parsed, or this build lacks its back end.
    Address,
    /// An argument or option is not acceptable.
    Argument,
    /// A name or payload is over its limit.
    TooLarge,
    /// The operating system refused: a folder that cannot be used, no space, no descriptors.
    Io,
    /// The bus's files are damaged, or have another format version.
    Format,
    /// The bus has as many processes as it can hold.
    Full,
    /// The server cannot be reached, or the link to it broke.
    Connection,
    /// The server refused the credentials.
    Authentication,
    /// The time allowed ran out.
    Timeout,
    /// A command was refused. The text is Redis's error reply, starting with its code.
    Response,
    /// The subscriber was closed.
    Closed,
    /// A blocked receive was interrupted on request.
    Interrupted,
    /// A service has no responder, so the request was not handled.
    NoResponder,
    /// A responder failed a request, dropped it, lost it or died.
    Responder,
}

#[cfg(feature = "keyspace")]
const UNDONE: &str = "ERR the script was stopped and undone: ";

/// A failure, with a [kind](Error::kind) to match on and a text for people.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String, Option<Arc<io::Error>>)>);

impl Error {
    /// Makes an error of `kind` that displays as `message`.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into(), None)))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The text that `Display` shows.
    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Whether it is a server's reply that means "not now", as while it starts, runs a long script or fails over.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    pub(crate) fn is_passing(&self) -> bool {
        let text = self.message().trim_start_matches("EXECABORT Transaction discarded because of: ");
        self.kind() == ErrorKind::Response
            && matches!(
                text.split(' ').next(),
                Some(
                    "LOADING" | "BUSY" | "TRYAGAIN" | "CLUSTERDOWN" | "MASTERDOWN" | "READONLY" | "UNBLOCKED"
                )
            )
    }

    pub(crate) fn caused_by(mut self, source: io::Error) -> Self {
        self.0.2 = Some(Arc::new(source));
        self
    }

    pub(crate) fn io(action: &str, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        Self::new(ErrorKind::Io, format!("cannot {action}: {cause}")).caused_by(cause)
    }

    pub(crate) fn file(action: &str, path: &Path, cause: impl Into<io::Error>) -> Self {
        Self::io(&format!("{action} {}", path.display()), cause)
    }

    pub(crate) fn response(text: impl Into<String>) -> Self {
        Self::new(ErrorKind::Response, text)
    }

    /// The reply to a script that was stopped. Unlike other replies, it fails the transaction.
    #[cfg(feature = "scripts")]
    pub(crate) fn undone(cause: &str) -> Self {
        Self::response(format!("{UNDONE}{cause}"))
    }

    #[cfg(feature = "keyspace")]
    pub(crate) fn is_undone(&self) -> bool {
        self.message().starts_with(UNDONE)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the subscriber is closed")
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.kind(), self.message())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.message())
    }
}

/// The source, if there is one, is the [`io::Error`] that the system gave.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.2.as_deref().map(|source| source as _)
    }
}

/// Errors are equal if their kinds and texts are.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind(), self.message()) == (other.kind(), other.message())
    }
}

impl Eq for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reply_with_one_of_the_whole_codes_is_passing() {
        let is_passing = |text| Error::response(text).is_passing();
        assert!(is_passing("BUSY Redis is busy running a script."));
        assert!(is_passing("EXECABORT Transaction discarded because of: LOADING Redis is loading"));
        assert!(!is_passing("BUSYGROUP Consumer Group name already exists"));
        assert!(!is_passing("EXECABORT Transaction discarded because of: NOPERM no permissions"));
        assert!(!Error::new(ErrorKind::Argument, "BUSY is no option").is_passing());
    }
}
