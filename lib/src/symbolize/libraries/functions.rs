//! The names of the functions that are no part of a user's program.

use super::{AllocatorRole, allocator_role, is_among, starts_with_any};
use crate::profile::names;

/// Whether a function's name shows that it belongs to a standard library, an allocator or CPython.
///
/// `file` is its source file, if that is known. Names that a program could have as well count only
/// where there is none. A PLT stub counts as such a function.
pub(crate) fn is_standard_function(name: &str, symbol: Option<&str>, file: Option<&str>) -> bool {
    const CPP_SCOPES: [&str; 4] = ["std::", "__gnu_cxx::", "__cxxabiv1::", "__gnu_debug::"];
    /// Start-up code and the functions of the C library that cost most, for when it is linked in or the file
    /// names no modules.
    const C_FUNCTIONS: &str = "\
        WinMainCRTStartup _int_free _int_malloc _int_realloc _setargv _start asprintf call_init \
        clock_gettime clone clone3 epoll_wait fclose fdopen fflush fgets fopen fopen64 fprintf fputs \
        fread free fwrite getdelim getline gettimeofday ioctl mainCRTStartup malloc_consolidate \
        memchr memcmp memcpy memmove memset mmap msort_with_tmp munmap nanosleep opendir poll pread \
        printf pthread_cond_wait pthread_create pthread_mutex_lock pthread_mutex_unlock puts pwrite \
        qsort qsort_r read readv realpath recv recvfrom recvmsg send sendmsg sendto setenv snprintf \
        sprintf start_thread strchr strcmp strcpy strdup strlen strncmp strndup strstr syscall \
        sysmalloc tsearch vasprintf vfprintf vsnprintf wcsdup write writev";
    const C_STARTS: [&str; 8] = [
        "__interceptor_",
        "__libc_",
        "__cxa_",
        "__gthread_",
        "__mingw_",
        "__scrt_",
        "_M_",
        "_S_",
    ];
    if matches!(
        allocator_role(name),
        Some(AllocatorRole::Entry | AllocatorRole::Internal)
    ) {
        return true;
    }
    let is_cpp = name.contains("::")
        && !name.starts_with('<')
        && starts_with_any(&names::qualified(name), &CPP_SCOPES);
    // A stub is on the way to a library, and its cost belongs to the line that called it.
    if is_cpp
        || is_runtimes_own_name(name, symbol)
        || starts_with_any(name, &C_STARTS)
        || name.ends_with("@plt")
        || name == "(below main)"
    {
        return true;
    }
    if let Some(file) = file {
        let is_go = file.ends_with(".go") || file.ends_with(".s");
        return file.ends_with(".rs") && is_rust_standard(name) || is_go && is_go_standard(name);
    }
    // C reserves the names that start with two underscores for its library.
    let is_c = is_among(C_FUNCTIONS, name) || name.starts_with("__") && !name.contains("_MOD_");
    is_c || is_go_standard(name) || may_be_rust(name, symbol) && is_rust_standard(name)
}

/// Whether only glibc or CPython has a function of this name, so that all of its source file is theirs.
pub(crate) fn is_runtimes_own_name(name: &str, symbol: Option<&str>) -> bool {
    const STARTS: [&str; 11] = [
        "_GLOBAL__sub_I_eh_alloc",
        "_IO_",
        "_dl_",
        "_nl_",
        "_nss_",
        "__nss_",
        "__gconv",
        "__GI_",
        "_Py",
        "Py_",
        "pymain_",
    ];
    /// The parts of CPython's interface. Extensions often start their own names with `Py` too.
    const PYTHON_FAMILIES: &str = "AST Arg ByteArray Bytes CFunction CMethod Capsule Cell Code Codec \
        Complex Config Descr Dict Err Eval Float Frame Function GILState Gen Import Iter List Long \
        Mapping Marshal Mem MemoryView Method Module Number OS Object Run Sequence Set Slice \
        StructSequence Sys Thread ThreadState Tuple Type Unicode Vectorcall Weakref";
    let family = name.strip_prefix("Py").and_then(|it| it.split_once('_'));
    starts_with_any(name, &STARTS)
        || family.is_some_and(|(family, _)| is_among(PYTHON_FAMILIES, family))
        || symbol.is_some_and(|it| it.starts_with("__GI_") || it.contains("@GLIBC_"))
}

/// Whether nothing that the function of this name calls is the user's, as where Linux or glibc's streams are
/// entered.
pub(crate) fn is_system_entry(name: &str) -> bool {
    const STARTS: [&str; 14] = [
        "_IO_",
        "__libc_malloc",
        "__libc_free",
        "entry_SYSCALL_",
        "entry_SYSENTER_",
        "asm_exc_",
        "asm_sysvec_",
        "asm_common_interrupt",
        "el0t_64_",
        "el0_sync",
        "ret_from_fork",
        "system_call_fastpath",
        "apic_timer_interrupt",
        "secondary_startup_64",
    ];
    starts_with_any(name, &STARTS) || matches!(name, "system_call" | "page_fault")
}

/// Whether nothing of the user's calls the function of this name.
pub(crate) fn is_outermost_function(name: &str) -> bool {
    const NAMES: &str = "main _start _dl_init clone __clone clone3 runtime.main runtime.goexit";
    is_start_up_function(name) || is_among(NAMES, name)
}

/// Whether a function may be Rust's. A C++ program may have a namespace `core` of its own, so where no
/// symbol shows the language, the path must go on as one in Rust's library does.
fn may_be_rust(name: &str, symbol: Option<&str>) -> bool {
    const MODULES: &str = "alloc any array ascii borrow boxed cell char clone cmp collections convert core_arch \
        default error f32 f64 ffi fmt future hash hint intrinsics iter mem num ops option panic \
        panicking pin ptr raw_vec rc result slice str string sync task time tuple unicode vec";
    match symbol {
        Some(symbol) if symbol.starts_with("_Z") => symbol.contains("17h"),
        Some(symbol) if symbol.starts_with("_R") => true,
        _ if name.ends_with(')') => false,
        _ => match name.strip_prefix("core::").or(name.strip_prefix("alloc::")) {
            Some(path) => is_among(MODULES, path.split("::").next().unwrap_or(path)),
            None => true,
        },
    }
}

/// Whether a name is like `PACKAGE.Function` or `PACKAGE/inner.Function`, for a package of Go's library.
fn is_go_standard(name: &str) -> bool {
    const PACKAGES: &str = "archive bufio bytes compress container context crypto database encoding \
        errors fmt go hash html internal io log maps math mime net os path reflect regexp runtime \
        slices sort strconv strings sync syscall text time unicode";
    let Some((path, function)) = name.split_once('.') else {
        return false;
    };
    // A nameless frame is called after its module, which may be `net.so+0x10`.
    is_among(PACKAGES, path.split('/').next().unwrap_or(path))
        && !function.contains(['+', ' ', ':'])
}

/// Whether a function is where a runtime calls `main` or a thread's function. Every stack ends alike
/// from there on.
pub(crate) fn is_start_up_function(name: &str) -> bool {
    name == "start_thread"
        || name.starts_with("__libc_start_")
        || name.contains("::__rust_begin_short_backtrace")
}

/// Whether a Rust path is in the standard library. `<T as Trait>::f` is if both the type and the
/// trait are, since only then can no other crate have written it.
fn is_rust_standard(name: &str) -> bool {
    const CRATES: [&str; 5] = ["std::", "core::", "alloc::", "hashbrown::", "__rustc::"];
    let Some(implementation) = name.strip_prefix('<') else {
        return starts_with_any(name, &CRATES);
    };
    let (the_type, the_trait) = implementation
        .rsplit_once(" as ")
        .unwrap_or((implementation, "core::"));
    let the_type = the_type
        .trim_start_matches(['&', '[', '(', '*'])
        .trim_start_matches("mut ");
    let path = the_type.split(['<', '>']).next().unwrap_or(the_type);
    // A type with no path is a primitive or a parameter.
    (starts_with_any(path, &CRATES) || !path.contains("::")) && starts_with_any(the_trait, &CRATES)
}
