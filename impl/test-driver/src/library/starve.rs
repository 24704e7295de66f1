//! On request, launches lock out `cublasCreate` until they pause, as a crowd of them does on a GPU.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// About as long as a real create takes. A starved one looks again this often.
const CREATE_TIME: Duration = Duration::from_micros(100);

/// The microseconds without a launch that let a create through; zero turns starving off.
static PAUSE: AtomicU64 = AtomicU64::new(0);

struct Launches {
    running: usize,
    last_end: Option<Instant>,
    /// Pauses that have ended. A create that was not scheduled during one still gets through.
    pauses: u64,
}

impl Launches {
    fn lock() -> MutexGuard<'static, Self> {
        static LAUNCHES: Mutex<Launches> =
            Mutex::new(Launches { running: 0, last_end: None, pauses: 0 });
        LAUNCHES.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn have_paused(&self) -> bool {
        let pause = Duration::from_micros(PAUSE.load(SeqCst));
        self.running == 0 && self.last_end.is_none_or(|end| end.elapsed() >= pause)
    }
}

/// One launch, from its start until its work is done.
pub struct Launching(());

impl Launching {
    /// `None` while starving is off.
    pub fn begin() -> Option<Self> {
        (PAUSE.load(SeqCst) > 0).then(|| {
            let mut launches = Launches::lock();
            launches.pauses += u64::from(launches.have_paused());
            launches.running += 1;
            Self(())
        })
    }
}

impl Drop for Launching {
    fn drop(&mut self) {
        let mut launches = Launches::lock();
        launches.running -= 1;
        launches.last_end = Some(Instant::now());
    }
}

pub fn set_pause(micros: u64) {
    PAUSE.store(micros, SeqCst);
}

/// Holds up a create until launches pause. Creates go one at a time, so that in a cold pool the
/// first threads to get a handle starve the rest.
pub fn wait_for_pause() {
    static TURN: Mutex<()> = Mutex::new(());
    if PAUSE.load(SeqCst) == 0 {
        return;
    }
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = Launches::lock().pauses;
    while PAUSE.load(SeqCst) > 0 {
        thread::sleep(CREATE_TIME);
        let launches = Launches::lock();
        if launches.pauses > earlier || launches.have_paused() {
            return;
        }
    }
}
