//! Shares work between the calling thread and a pool's.
//!
//! A parallel iterator sleeps until the pool has run all of it, and on a busy host a thread can take
//! milliseconds to get a core. Here the caller starts at once, and waits only for helpers that have begun.

use std::any::Any;
use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// Sleeping and waking cost about this much, so a shorter wait spins.
const SPIN: Duration = Duration::from_micros(50);

thread_local! {
    /// With none, helpers come from the current rayon pool.
    static CREW: RefCell<Option<Crew>> = const { RefCell::new(None) };
}

/// A fixed number of threads, of which the caller is one.
#[derive(Clone)]
pub struct Crew {
    helpers: Option<Arc<ThreadPool>>,
}

impl Crew {
    /// Starts all but the caller.
    pub fn new(threads: NonZeroUsize) -> Result<Self, ThreadPoolBuildError> {
        let pool = |count: NonZeroUsize| ThreadPoolBuilder::new().num_threads(count.get()).build();
        let helpers = NonZeroUsize::new(threads.get() - 1).map(pool);
        Ok(Self {
            helpers: helpers.transpose()?.map(Arc::new),
        })
    }

    /// How many they are.
    pub fn threads(&self) -> usize {
        1 + (self.helpers.as_deref()).map_or(0, ThreadPool::current_num_threads)
    }

    /// Has all that `work` shares go to these threads.
    pub fn employ<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<Crew>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CREW.set(self.0.take());
            }
        }
        let _restore = Restore(CREW.replace(Some(self.clone())));
        work()
    }
}

/// How many threads may share work, the caller included.
pub fn count() -> usize {
    CREW.with_borrow(|crew| {
        crew.as_ref()
            .map_or_else(rayon::current_num_threads, Crew::threads)
    })
}

/// Calls `work` on each item, from whichever thread is free first.
pub fn share<I>(items: I, work: impl Fn(I::Item) + Sync)
where
    I: ExactSizeIterator + Send,
{
    let threads = match items.len() {
        0 | 1 => 1,
        length => length.min(count()),
    };
    if threads == 1 {
        return items.for_each(work);
    }
    let items = Mutex::new(items);
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    with_helpers(threads - 1, &|| std::iter::from_fn(next).for_each(&work));
}

type Task<'a> = &'a (dyn Fn() + Sync);

struct Offer {
    /// A helper holds this for reading while it works. It is None once the caller has left.
    task: RwLock<Option<Task<'static>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Offer {
    fn take_up(&self) {
        if let Ok(held) = self.task.try_read()
            && let Some(task) = *held
            && let Err(panic) = catch_unwind(AssertUnwindSafe(task))
        {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

/// Ends an offer, once those who took it up are done.
struct Withdrawal<'a>(&'a Offer);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let (task, start) = (&self.0.task, Instant::now());
        while task.try_write().is_err() && start.elapsed() < SPIN {
            std::hint::spin_loop();
        }
        *task.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Runs `task` here, and on each helper that starts in time.
fn with_helpers(helpers: usize, task: Task) {
    // SAFETY: helpers reach it only under the lock, and `Withdrawal` takes it out before this function
    // returns or unwinds.
    let lent = unsafe { std::mem::transmute::<Task, Task<'static>>(task) };
    let offer = Arc::new(Offer {
        task: RwLock::new(Some(lent)),
        panic: Mutex::new(None),
    });
    let withdrawal = Withdrawal(&offer);
    let crew = CREW.with_borrow(Clone::clone);
    for _ in 0..helpers {
        let offer = offer.clone();
        match &crew {
            None => rayon::spawn(move || offer.take_up()),
            Some(crew) => {
                let own = crew.clone();
                let pool = crew.helpers.as_ref().expect("it has several threads");
                pool.spawn(move || own.employ(|| offer.take_up()));
            }
        }
    }
    task();
    drop(withdrawal);
    let mut panic = offer.panic.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(panic) = panic.take() {
        resume_unwind(panic);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, mpsc};

    use super::*;

    fn pair() -> Crew {
        Crew::new(NonZeroUsize::new(2).unwrap()).unwrap()
    }

    #[test]
    fn work_ends_although_no_helper_gets_a_turn() {
        let (crew, (_release, wait)) = (pair(), mpsc::channel::<()>());
        (crew.helpers.as_ref().unwrap()).spawn(move || _ = wait.recv());
        let mut values = [0; 5];
        crew.employ(|| share(values.iter_mut().enumerate(), |(at, it)| *it = at));
        assert_eq!(values, [0, 1, 2, 3, 4]);
    }

    #[test]
    fn a_helper_that_has_begun_is_waited_for_and_its_panic_is_the_callers() {
        let (caller, both) = (std::thread::current().id(), Barrier::new(2));
        let work = |_| {
            both.wait();
            if std::thread::current().id() != caller {
                std::thread::sleep(Duration::from_millis(20));
                resume_unwind(Box::new(count()));
            }
        };
        let panic = catch_unwind(AssertUnwindSafe(|| pair().employ(|| share(0..2, work))));
        assert_eq!(panic.unwrap_err().downcast_ref(), Some(&2usize));
    }
}
