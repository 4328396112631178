//! The processor time of threads and processes.
//!
//! Windows charges that time by whole ticks of 16 ms, to whichever thread is running then. A thread's
//! count of cycles is exact, so it is used where the system has one. Wine has none.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{FILETIME, HANDLE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetProcessTimes, GetThreadTimes, WaitForSingleObject,
};
use windows_sys::Win32::System::WindowsProgramming::QueryThreadCycleTime;

/// The cycles that a thread is charged for a second of running, as measured on one of our own.
static CYCLES_PER_SECOND: LazyLock<Option<f64>> = LazyLock::new(|| {
    const TRIES: usize = 5;
    const SPIN: Duration = Duration::from_micros(500);
    // SAFETY: the call takes nothing, and its handle need not be closed.
    let own = unsafe { GetCurrentThread() };
    let measure = || {
        let (start, cycles) = (Instant::now(), cycles_of(own)?);
        while start.elapsed() < SPIN {}
        Some(cycles_of(own)?.checked_sub(cycles)? as f64 / start.elapsed().as_secs_f64())
    };
    // A try during which this thread lost its processor gives less.
    let most = (0..TRIES).filter_map(|_| measure()).reduce(f64::max);
    most.filter(|&cycles| cycles > 0.0)
});

pub(super) fn cpu_time_of_thread(thread: &OwnedHandle) -> Option<Duration> {
    let thread = thread.as_raw_handle();
    if let Some(per_second) = *CYCLES_PER_SECOND {
        return Some(Duration::from_secs_f64(
            cycles_of(thread)? as f64 / per_second,
        ));
    }
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the call writes only to the four times.
    let is_read = unsafe { GetThreadTimes(thread, &mut start, &mut end, &mut kernel, &mut user) };
    (is_read != 0).then(|| duration(kernel) + duration(user))
}

/// When `process` started, since 1601, and its processor time.
pub(super) fn times_of_process(process: &OwnedHandle) -> Option<(Duration, Duration)> {
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    let process = process.as_raw_handle();
    // SAFETY: the call writes only to the four times.
    let is_read = unsafe { GetProcessTimes(process, &mut start, &mut end, &mut kernel, &mut user) };
    (is_read != 0).then(|| (duration(start), duration(kernel) + duration(user)))
}

/// Whether the thread or the process has ended.
pub(super) fn has_ended(handle: &OwnedHandle) -> bool {
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(handle.as_raw_handle(), 0) == WAIT_OBJECT_0 }
}

/// Windows counts time in units of 100 ns.
pub(super) fn from_units(units: u64) -> Duration {
    Duration::from_micros(units / 10)
}

fn duration(time: FILETIME) -> Duration {
    from_units(u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime))
}

fn cycles_of(thread: HANDLE) -> Option<u64> {
    let mut cycles = 0;
    // SAFETY: the call writes only to `cycles`.
    (unsafe { QueryThreadCycleTime(thread, &mut cycles) } != 0).then_some(cycles)
}
