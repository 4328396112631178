//! What the command does when a signal ends it: it leaves no temporary file, and no silence.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::libc::siginfo_t;
use nix::sys::signal::Signal::{SIGBUS, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGXFSZ};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, raise, sigaction};
use nix::unistd::{Pid, pause};

/// The address whose reading raised `SIGBUS`, or zero.
static FAULT: AtomicUsize = AtomicUsize::new(0);

/// Starts the thread that takes the signals. Call it before any other thread starts.
pub(crate) fn watch() {
    let mut watched = SigSet::from(SIGUSR1);
    for signal in [SIGINT, SIGQUIT, SIGTERM, SIGHUP] {
        // `nohup` has us ignore a signal, which must stay so.
        if !matches!(
            set_handler(signal, SigHandler::SigIgn),
            Some(SigHandler::SigIgn)
        ) {
            set_handler(signal, SigHandler::SigDfl);
            watched.add(signal);
        }
    }
    // Past `ulimit -f`, a write should fail and be cleaned up, and not kill the process.
    set_handler(SIGXFSZ, SigHandler::SigIgn);
    let _ = watched.thread_block();
    match std::thread::Builder::new().spawn(move || watched.wait().map(end)) {
        Ok(_) => _ = set_handler(SIGBUS, SigHandler::SigAction(on_bus_error)),
        Err(_) => _ = watched.thread_unblock(),
    }
}

/// Removes unfinished outputs, and ends the process: with an error if an input was cut short under
/// it, and else by `signal`.
fn end(signal: Signal) {
    gmonfix::files::abandon_outputs();
    let fault = FAULT.load(Ordering::SeqCst);
    if fault != 0 {
        let file = file_mapped_at(fault).unwrap_or_else(|| "an input".to_owned());
        crate::console::error(&format!(
            "{file}: it was cut short or became unreadable while it was read; if a program is still writing it, work on a copy"
        ));
        std::process::exit(crate::FAILURE.into());
    }
    // A shell stops a script only if its command really dies of the signal.
    let _ = SigSet::from(signal).thread_unblock();
    let _ = raise(signal);
}

/// The path of the file that this process has mapped at `address`.
fn file_mapped_at(address: usize) -> Option<String> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let path = &line[line.find('/')?..];
        range.contains(&address).then(|| path.to_owned())
    })
}

/// A handler may do next to nothing, so this one wakes the watching thread and waits for the end.
#[expect(unsafe_code)]
extern "C" fn on_bus_error(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, which for this signal has an address.
    FAULT.store(unsafe { (*info).si_addr() } as usize, Ordering::SeqCst);
    let _ = kill(Pid::this(), SIGUSR1);
    loop {
        pause();
    }
}

/// Returns the handler that was replaced.
#[expect(unsafe_code)]
pub(crate) fn set_handler(signal: Signal, handler: SigHandler) -> Option<SigHandler> {
    let action = SigAction::new(handler, SaFlags::empty(), SigSet::empty());
    // SAFETY: the only function that is installed, `on_bus_error`, is async-signal-safe.
    let replaced = unsafe { sigaction(signal, &action) };
    replaced.ok().map(|action| action.handler())
}
