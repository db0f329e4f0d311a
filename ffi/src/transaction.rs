//! `MULTI`, `EXEC` and `DISCARD` in a pipeline. The bus gets a transaction whole, at its `EXEC`.

use nearcast::{Error, ErrorKind, Reply, Request, Result};

/// The commands since `MULTI`, if there was one.
#[derive(Default)]
pub struct Transaction(Option<Vec<Vec<Vec<u8>>>>);

pub enum Outcome {
    Run(Request),
    Answer(Result<Reply>),
}

impl Transaction {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn handle(&mut self, words: Vec<Vec<u8>>) -> Outcome {
        let is = |name: &str| matches!(&words[..], [only] if only.eq_ignore_ascii_case(name.as_bytes()));
        let status = |text: &str| Outcome::Answer(Ok(Reply::Status(text.to_owned())));
        let error = |text: &str| Outcome::Answer(Err(Error::new(ErrorKind::Response, text)));
        if is("MULTI") {
            if self.is_open() {
                return error("ERR MULTI calls can not be nested");
            }
            self.0 = Some(Vec::new());
            status("OK")
        } else if is("EXEC") {
            self.0.take().map_or_else(
                || error("ERR EXEC without MULTI"),
                |all| Outcome::Run(Request::transaction(all)),
            )
        } else if is("DISCARD") {
            self.0.take().map_or_else(|| error("ERR DISCARD without MULTI"), |_| status("OK"))
        } else if let Some(commands) = &mut self.0 {
            commands.push(words);
            status("QUEUED")
        } else {
            Outcome::Run(Request::from(words))
        }
    }
}
