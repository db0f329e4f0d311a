//! Payloads that are written in place.

use std::{ffi::c_void, mem::MaybeUninit, ptr};

use crate::{
    boundary::{bytes, create, free, given, guard, put},
    client::Client,
    status::Status,
};

/// A payload to fill in place. On local://, nearcast_loan_publish_and_free() hands a large one to its
/// readers with no copy.
///
/// One thread at a time may use it.
pub struct Loan {
    pub(crate) loan: nearcast::Loan,
    pub(crate) client: nearcast::Client,
}

/// Makes a loan of `size` bytes, which at first are those of an earlier message, or zeros. It never waits.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_loan_new(
    client: Option<&Client>,
    size: usize,
    loan: Option<&mut MaybeUninit<Option<Box<Loan>>>>,
) -> Status {
    create(loan, "loan", || {
        let client = &given(client, "client")?.0;
        Ok(Loan { loan: client.loan(size)?, client: client.clone() })
    })
}

/// Where to write the payload, aligned to 8 bytes. NULL if `loan` is NULL or empty.
///
/// Do not use the pointer once the loan has been freed, or this has been called again.
/// After a fork, this gives a private copy, which can be changed and published.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_loan_data(loan: Option<&mut Loan>) -> *mut c_void {
    loan.filter(|loan| !loan.loan.is_empty()).map_or(ptr::null_mut(), |loan| loan.loan.as_mut_ptr().cast())
}

/// Like nearcast_publish(), on the client that made the loan. It publishes a copy, so the loan may be
/// changed and published again. It must still be freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_loan_publish(
    loan: Option<&Loan>,
    channel: *const c_void,
    channel_len: usize,
    receivers: Option<&mut MaybeUninit<u64>>,
) -> Status {
    guard(|| {
        let Loan { loan, client } = given(loan, "loan")?;
        // SAFETY: the header.
        let channel = unsafe { bytes(channel, channel_len, "channel") }?;
        client.publish(channel, &**loan).map(|count| put(receivers, count))
    })
}

/// Publishes the loan itself, with no copy where the bus allows. The loan is freed, even on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nearcast_loan_publish_and_free(
    loan: Option<Box<Loan>>,
    channel: *const c_void,
    channel_len: usize,
    receivers: Option<&mut MaybeUninit<u64>>,
) -> Status {
    guard(|| {
        let Loan { loan, client } = *given(loan, "loan")?;
        // SAFETY: the header.
        let channel = unsafe { bytes(channel, channel_len, "channel") }?;
        client.publish_loan(channel, loan).map(|count| put(receivers, count))
    })
}

/// Frees a loan, whether or not it was published.
#[unsafe(no_mangle)]
pub extern "C" fn nearcast_loan_free(loan: Option<Box<Loan>>) {
    free(loan);
}
