//! What a binary's symbols and imports show of how it is profiled.

use std::sync::{Arc, OnceLock};

use crate::address::StaticAddress;
use crate::image::{Container, Image, Linkage, Symbol};

/// The facts about one binary that locating and checking its profiles need. They come from one
/// pass over its symbols, of which there may be millions.
#[derive(Debug)]
pub(super) struct BinaryFacts {
    pub image: Arc<Image>,
    pub linkage: Linkage,
    /// The symbols at which start-up code begins the histogram.
    pub range_starts: Vec<StaticAddress>,
    /// The symbols at which start-up code ends the histogram.
    pub range_ends: Vec<StaticAddress>,
    /// Whether the start-up code of `-pg` is linked in, which always profiles that range.
    pub has_pg_startup: bool,
    /// Whether it defines or imports the function that starts a profiling runtime.
    pub has_monstartup: bool,
    /// Whether it defines or imports a hook such as `mcount`. Linkers add one only if it is called.
    pub has_hook: bool,
    /// The hooks that it defines.
    pub hooks: Vec<StaticAddress>,
    pub main: Option<StaticAddress>,
    /// Whether it has `_ftext`, at which the PSP SDK begins the histogram.
    pub has_ftext: bool,
    pub is_cygwin: bool,
    /// Whether it defines or imports `fork` or `daemon`.
    pub can_fork: bool,
    /// The functions that start threads, among those that it defines or imports.
    pub thread_starters: Vec<ThreadStarter>,
    /// The name of the one that its own code calls, once that has been looked for.
    pub thread_starter_called: OnceLock<Option<String>>,
}

/// A function that starts a thread.
#[derive(Debug)]
pub(super) struct ThreadStarter {
    pub name: String,
    /// Where the function or the pointer to it is, if the runtime libraries bring it along whether
    /// or not the program uses it. `None` if its presence alone shows that it is used.
    pub needs_reference_to: Option<StaticAddress>,
}

/// The starts of the names of library functions that start threads, and how to show each.
const THREAD_STARTERS: [(&str, &str); 20] = [
    ("pthread_create", "pthread_create"),
    ("thrd_create", "thrd_create"),
    ("_ZNSt6thread15_M_start_thread", "std::thread"),
    ("_ZN5boost6thread21start_thread", "boost::thread"),
    ("_ZN7QThread5start", "QThread::start"),
    ("_ZN11QThreadPool5start", "QThreadPool::start"),
    ("_ZN3tbb6detail2r15spawn", "TBB"),
    ("GOMP_parallel", "OpenMP"),
    ("__kmpc_fork_call", "OpenMP"),
    ("GOMP_teams", "OpenMP"),
    ("__kmpc_fork_teams", "OpenMP"),
    ("system__tasking__stages__create_task", "Ada tasks"),
    ("system__tasking__restricted__stages__create", "Ada tasks"),
    ("g_thread_new", "g_thread_new"),
    ("g_thread_try_new", "g_thread_try_new"),
    ("g_thread_pool_new", "g_thread_pool_new"),
    ("apr_thread_create", "apr_thread_create"),
    ("uv_queue_work", "uv_queue_work"),
    ("SDL_CreateThread", "SDL_CreateThread"),
    ("uv_thread_create", "uv_thread_create"),
];

/// Windows's own. MinGW's profiler and its thread library import the first three too.
const WINDOWS_THREAD_STARTERS: [&str; 6] = [
    "CreateThread",
    "_beginthread",
    "_beginthreadex",
    "QueueUserWorkItem",
    "SubmitThreadpoolWork",
    "TrySubmitThreadpoolCallback",
];

const CYGWIN_DLLS: [&[u8]; 2] = [b"cygwin1.dll", b"msys-2.0.dll"];

impl BinaryFacts {
    /// Gathers the facts from the symbols and the imports of `image`.
    pub(super) fn of(image: &Arc<Image>) -> Self {
        let mut facts = Self {
            image: Arc::clone(image),
            linkage: image.linkage(),
            range_starts: Vec::new(),
            range_ends: Vec::new(),
            has_pg_startup: false,
            has_monstartup: false,
            has_hook: false,
            hooks: Vec::new(),
            main: None,
            has_ftext: false,
            is_cygwin: false,
            can_fork: false,
            thread_starters: Vec::new(),
            thread_starter_called: OnceLock::new(),
        };
        for symbol in image.symbols() {
            match symbol.address() {
                Some(address) => facts.record_defined_symbol(symbol, address),
                // Libraries refer weakly to functions that the program may never use.
                None if symbol.letter() == 'U' => facts.record_import(symbol.undecorated()),
                None => {}
            }
        }
        facts.record_dll_imports(image);
        facts
    }

    /// Whether no loader maps it, as with firmware and statically linked programs. It is false for
    /// an `nm` listing, which cannot tell.
    pub(super) fn is_standalone(&self) -> bool {
        !self.image.is_paged && !self.image.is_listing()
    }

    /// Notes a symbol that the binary defines at `address`, if it marks an end of the profiled
    /// range, the profiling runtime, a hook, `main`, Cygwin or the PSP SDK, `fork` or a thread
    /// starter. Win32's names have one more underscore than those of other targets.
    fn record_defined_symbol(&mut self, symbol: Symbol<'_>, address: StaticAddress) {
        match symbol.name() {
            "__eprol" | "_eprol" | "eprol" => {
                self.range_starts.push(address);
                self.has_pg_startup = true;
            }
            "__executable_start" | "__ehdr_start" => self.range_starts.push(address),
            "etext" | "_etext" | "__etext" => self.range_ends.push(address),
            "__gmon_start__" => self.has_pg_startup |= symbol.letter() == 'T',
            "monstartup" | "_monstartup" | "__monstartup" => self.has_monstartup = true,
            "main" | "_main" => self.main = Some(address),
            "_ftext" => self.has_ftext = true,
            "cygwin_crt0" | "_cygwin_crt0" | "msys_crt0" => self.is_cygwin = true,
            "fork" | "_fork" => self.can_fork = true,
            "pthread_create" | "_pthread_create" | "GOMP_parallel" | "_GOMP_parallel" => {
                self.record_linked_thread_starter(symbol, address)
            }
            name if is_hook(name) => {
                self.has_hook = true;
                self.hooks.push(address);
            }
            name if is_std_thread_start(name) => {
                self.record_linked_thread_starter(symbol, address);
            }
            _ => {}
        }
    }

    /// Records a function that starts threads and is linked into the binary. MinGW's C++ library
    /// links all of its thread library into every program, so there it counts only if the program
    /// refers to it.
    fn record_linked_thread_starter(&mut self, symbol: Symbol<'_>, address: StaticAddress) {
        let is_mingw = self.image.container == Container::Pe;
        if let Some(name) = thread_starter_name(symbol.undecorated()) {
            self.thread_starters.push(ThreadStarter {
                name: name.to_owned(),
                needs_reference_to: is_mingw.then_some(address),
            });
        }
    }

    /// Notes whether the imported function `name` is a hook or `monstartup`, forks, or starts
    /// threads.
    fn record_import(&mut self, name: &str) {
        self.has_hook |= is_hook(name);
        self.has_monstartup |= name.trim_start_matches('_') == "monstartup";
        self.can_fork |= matches!(name, "fork" | "_Fork" | "daemon" | "forkpty");
        if let Some(name) = thread_starter_name(name) {
            self.thread_starters.push(ThreadStarter {
                name: name.to_owned(),
                needs_reference_to: None,
            });
        }
    }

    /// Notes the hooks, forks and thread starters that a PE binary imports, and whether it uses
    /// Cygwin's DLL. Windows's own thread starters count only if the program's code refers to them.
    fn record_dll_imports(&mut self, image: &Image) {
        for import in image.dll_imports() {
            let name = String::from_utf8_lossy(import.name);
            self.is_cygwin |= CYGWIN_DLLS
                .iter()
                .any(|dll| import.dll.eq_ignore_ascii_case(dll));
            self.record_import(&name);
            if WINDOWS_THREAD_STARTERS.contains(&&*name) {
                self.thread_starters.push(ThreadStarter {
                    name: name.into_owned(),
                    needs_reference_to: Some(import.pointer),
                });
            }
        }
    }
}

/// Whether `name` is what `-pg` makes each function call, on some target.
fn is_hook(name: &str) -> bool {
    matches!(
        name,
        "mcount" | "_mcount" | "__mcount" | ".mcount" | "__fentry__" | "__gnu_mcount_nc"
    )
}

/// Whether `name` is the mangled name of the function by which `std::thread` starts a thread.
fn is_std_thread_start(name: &str) -> bool {
    name.trim_start_matches('_')
        .starts_with("ZNSt6thread15_M_start_thread")
}

/// Returns what to call the function `name` in a message, if it starts threads.
fn thread_starter_name(name: &str) -> Option<&'static str> {
    THREAD_STARTERS
        .iter()
        .find(|(start, _)| name.starts_with(start))
        .map(|&(_, shown)| shown)
}
