//! Says why a folder cannot hold a bus.

use std::{fmt::Display, io, path::Path};

use crate::{Error, ErrorKind};

pub(super) fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Io, format!("cannot use the bus folder {}: {cause}", path.display()))
}

/// Names what is in the way: a file, or a folder of which `why_denied` has something to say.
pub(super) fn cannot_open(
    path: &Path,
    cause: io::Error,
    why_denied: impl FnOnce(&Path) -> Option<String>,
) -> Error {
    match path.ancestors().find(|above| above.exists()) {
        Some(file) if !file.is_dir() => {
            // Systems differ in the error that they give for this.
            let is_named = cause.kind() == io::ErrorKind::NotADirectory;
            let cause = if is_named { cause } else { io::Error::new(io::ErrorKind::NotADirectory, cause) };
            unusable(path, format_args!("{} is not a folder", file.display())).caused_by(cause)
        }
        Some(folder) if cause.kind() == io::ErrorKind::PermissionDenied => {
            let reason = why_denied(folder).map(|reason| format!("; at {}, {reason}", folder.display()));
            unusable(path, format_args!("{cause}{}", reason.unwrap_or_default())).caused_by(cause)
        }
        _ => unusable(path, &cause).caused_by(cause),
    }
}

pub(super) fn belongs_to(owner: impl Display, user: impl Display) -> String {
    format!("its owner is {owner}, and this process runs as {user}")
}
