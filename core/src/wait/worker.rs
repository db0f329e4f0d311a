//! Runs work that blocks, for a driver that must not.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{self, Receiver, Sender},
    },
};

use super::{
    notifier::Notifier,
    sleep::{once, unless},
    timer::LONGEST_IDLE,
};
use crate::{
    Error, ErrorKind, Result,
    sys::{Generation, Lock, Thread},
};

type Job = Box<dyn FnOnce() + Send>;

/// One thread, which does jobs in order. It ends when it has been idle for a while, or this is dropped.
#[derive(Default)]
pub(crate) struct Worker {
    /// `None` while there is no thread.
    jobs: Arc<Lock<Option<Sender<Job>>>>,
    unfinished: Arc<AtomicUsize>,
}

impl Worker {
    /// Dropping the call lets the job go on.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let (notifier, generation) = (Notifier::new(), Generation::now());
        let (finished, unfinished, (sender, outcome)) =
            (notifier.listen(), self.unfinished.clone(), mpsc::channel());
        self.send(Box::new(move || {
            let value = catch_unwind(AssertUnwindSafe(job));
            unfinished.fetch_sub(1, SeqCst);
            let _ = value.map(|value| sender.send(value));
            notifier.notify();
        }))?;
        // A forked child has no such thread.
        let value =
            unless(once(|| !generation.is_current()), finished).await.and_then(|()| outcome.try_recv().ok());
        value.ok_or_else(|| Error::new(ErrorKind::Closed, "the work did not finish"))
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.unfinished.load(SeqCst) > 0
    }

    fn send(&self, job: Job) -> Result<()> {
        let mut jobs = self.jobs.lock();
        if jobs.is_none() {
            let ((sender, receiver), place) = (mpsc::channel(), Arc::downgrade(&self.jobs));
            Thread::spawn("nearcast-work", move || work(&receiver, &place))?;
            *jobs = Some(sender);
        }
        self.unfinished.fetch_add(1, SeqCst);
        jobs.iter().zip([job]).for_each(|(sender, job)| _ = sender.send(job));
        Ok(())
    }
}

fn work(jobs: &Receiver<Job>, place: &Weak<Lock<Option<Sender<Job>>>>) {
    // Under the lock, a job is either found here or goes to a new thread.
    let last_job = || {
        let place = place.upgrade()?;
        let mut sender = place.lock();
        jobs.try_recv().inspect_err(|_| *sender = None).ok()
    };
    while let Some(job) = jobs.recv_timeout(LONGEST_IDLE).ok().or_else(last_job) {
        job();
    }
}
