//! The source files of standard libraries and of CPython. Valgrind prints a file without its folders,
//! so many are known by their names alone.

use super::is_among;

/// The files of libstdc++ and libc++ through which programs allocate, but for those with a name that a
/// program may well have.
const CPP_FILES: &str = "\
    alloc_traits.h allocate_at_least.h allocated_ptr.h allocator_traits.h basic_file.cc basic_ios.h \
    basic_ios.tcc basic_string.h basic_string.tcc char_traits.h construct_at.h cow_string.h \
    deque.tcc eh_alloc.cc eh_globals.cc forward_list.tcc fs_dir.cc fs_path.cc fs_path.h fstream.tcc \
    gthr-default.h hashtable_policy.h ios_init.cc istream.tcc list.tcc locale_init.cc \
    new_allocator.h new_op.cc new_opa.cc new_opnt.cc new_opv.cc ostream.tcc ostream_insert.h \
    predefined_ops.h ranges_algo.h ranges_algobase.h ranges_uninitialized.h regex.tcc \
    regex_automaton.h regex_automaton.tcc regex_compiler.h regex_compiler.tcc regex_executor.h \
    regex_executor.tcc shared_ptr.h shared_ptr_base.h sstream.tcc std_function.h std_thread.h \
    stl_algo.h stl_algobase.h stl_bvector.h stl_construct.h stl_deque.h stl_function.h stl_heap.h \
    stl_iterator.h stl_iterator_base_funcs.h stl_list.h stl_map.h stl_multimap.h stl_multiset.h \
    stl_numeric.h stl_pair.h stl_queue.h stl_set.h stl_stack.h stl_tempbuf.h stl_tree.h \
    stl_uninitialized.h stl_vector.h streambuf.tcc uninitialized_algorithms.h unique_ptr.h \
    unordered_map.h unordered_set.h valarray_array.h vector.tcc";

/// The files of glibc through which programs allocate, without their extensions. A program's own
/// `getline.c` would stand in for glibc's.
const GLIBC_STEMS: &str = "\
    XXX-lookup allocate_once allocatestack asprintf backtracesyms bindtextdom canonicalize \
    cxa_atexit cxa_thread_atexit_impl dcigettext dl-cache dl-catch dl-close dl-deps \
    dl-error-skeleton dl-exception dl-find_object dl-init dl-libc dl-load dl-lookup dl-minimal \
    dl-misc dl-object dl-open dl-runtime dl-sysdep dl-tls dl-trampoline dl-version dlerror dlopen \
    fdopendir filedoalloc fileops finddomain findlocale fmemopen gconv_cache gconv_conf gconv_db \
    gconv_dl gconv_open genops getXXbyYY getXXbyYY_r getaddrinfo getcwd getdelim getdirname getline \
    iconv_open iofdopen iofgets iofopen iofopncook iofread iofwrite iogetdelim iogetline iopopen \
    ioputs l10nflist libc-start libc_start_call_main loadarchive loadlocale loadmsgcat localealias \
    mbsrtowcs_l memstream msort newlocale nss_action nss_action_parse nss_database nss_module nsswitch opendir \
    pthread_create pthread_getattr_np pthread_once putenv regcomp regex_internal regexec res_init \
    resolv_conf resolv_context rtld rtld-malloc scandir scandir-tail setenv setlocale strdup \
    strerror_l strndup textdomain tsearch tzfile tzset unwind-link vasprintf vfprintf \
    vfprintf-internal wcsdup wcsmbsload wfiledoalloc wgenops wordexp";

/// CPython's files, without their extensions, but for those with a name that a program may well have.
const PYTHON_STEMS: &str = "\
    bltinmodule bytearrayobject bytesobject cellobject ceval classobject codeobject descrobject \
    dictobject enumobject floatobject frameobject funcobject gcmodule generated_cases genobject \
    getargs importdl iterobject listobject longobject memoryobject methodobject modsupport \
    moduleobject obmalloc odictobject pegen posixmodule pyarena pylifecycle pystate pythonrun \
    rangeobject setobject sliceobject structseq sysmodule tupleobject typeobject unicodeobject \
    weakrefobject";

/// Guesses from its folders or its bare name whether a source file belongs to a standard library, a
/// sanitizer, jemalloc or CPython.
pub(crate) fn is_standard_source(path: &str) -> bool {
    /// Folders of libstdc++, libc++, glibc, the sanitizers, Rust's library and the crates that it is
    /// built from.
    const FOLDERS: [&str; 29] = [
        "include/c++/",
        "/libstdc++-v3/",
        "/libcxx/include/",
        "/libcxx/src/",
        "/libgcc/",
        "/libsanitizer/",
        "/compiler-rt/",
        "/lib/gcc/",
        "/lib/clang/",
        "-gnu/bits/",
        "/usr/include/bits/",
        "/rustc/",
        "/rust/deps/",
        "library/core/src/",
        "library/alloc/src/",
        "library/std/src/",
        "library/stdarch/",
        "/hashbrown-",
        "jemallocator-",
        "/jemalloc/src/",
        "/include/python2",
        "/include/python3",
        "/VC/Tools/MSVC/",
        "/vctools/crt/",
        "minkernel/crts/",
        "/mingw-w64-crt/",
        "/libgfortran/",
        "/src/libcore/",
        "/src/liballoc/",
    ];
    let path = path.replace('\\', "/");
    FOLDERS.iter().any(|folder| path.contains(folder))
        || is_among(CPP_FILES, &path)
        || is_glibc_file(&path)
        || is_python_file(&path)
}

/// Whether `path` is only the name of a file, which the C++ or the Rust library has, and which a program
/// may have too.
pub(crate) fn may_be_standard_source(path: &str) -> bool {
    const FILES: &str = "\
        alloc.rs allocator.h backtrace.rs borrow.rs boxed.rs bufreader.rs bufwriter.rs c_str.rs clone.rs \
        collect.rs convert.rs entry.rs fmt.rs forward_list.h function.h function.rs hashtable.h \
        in_place_collect.rs invoke.h iterator.rs linewriter.rs linked_list.rs local.rs macros.rs map.rs \
        mod.rs move.h node.rs once.rs once_lock.rs option.rs os_str.rs panic.rs panicking.rs path.rs \
        range.rs raw.rs raw_vec.rs rc.rs regex.h result.rs rt.rs set.rs slice.rs spec_extend.rs \
        spec_from_elem.rs spec_from_iter.rs spec_from_iter_nested.rs stdio.rs str.rs string.rs sync.rs \
        vec.rs vector.h";
    // The headers that C++ programs include have no extension.
    is_among(FILES, path) || !path.is_empty() && !path.contains(['.', '/', '\\'])
}

/// Whether `path` is only the name of a file that CPython has, though a program may have it too.
pub(crate) fn may_be_python_source(path: &str) -> bool {
    const STEMS: &str = "\
        _abc _bisectmodule _codecsmodule _collectionsmodule _csv _datetimemodule _elementtree \
        _functoolsmodule _heapqmodule _iomodule _json _localemodule _operator _pickle _randommodule \
        _sre _stat _struct _threadmodule _warnings _weakref abstract action_helpers arraymodule asdl \
        assemble ast ast_opt atexitmodule binascii boolobject bufferedio bytes_methods bytesio call \
        capsule codecs codegen compile complexobject context deepfreeze dynload_shlib errors \
        exceptions fileio fileobject fileutils flowgraph formatter_unicode frame future gc \
        genericaliasobject getpath import initconfig instrumentation intrinsics itertoolsmodule join \
        marshal mathmodule namespaceobject object parser partition pathconfig peg_api preconfig \
        pytime selectmodule signalmodule socketmodule specialize split sre sre_lib string_parser \
        stringio symtable textio thread thread_pthread timemodule tokenizer traceback transmogrify \
        unicode_format unionobject zlibmodule";
    matches!(path.split_once('.'), Some((stem, "c" | "h" | "c.h")) if is_among(STEMS, stem))
}

/// Whether `path` is one of glibc's files: its name alone, or with its folder, as the sanitizers print it.
/// Any file under `sysdeps/` counts too.
fn is_glibc_file(path: &str) -> bool {
    const FOLDERS: &str = "csu dirent dlfcn elf iconv intl io libio locale misc nptl nss posix resolv \
        stdio-common stdlib string time wcsmbs";
    let path = path.trim_start_matches("./");
    // glibc builds each of its folders from inside it, and reaches the code for one system from there.
    if path.starts_with("sysdeps/") || path.contains("../sysdeps/") {
        return true;
    }
    let Some((path, "c" | "h")) = path.trim_start_matches("../").rsplit_once('.') else {
        return false;
    };
    match path.split_once('/') {
        Some((folder, stem)) => is_among(FOLDERS, folder) && is_among(GLIBC_STEMS, stem),
        None => is_among(GLIBC_STEMS, path),
    }
}

/// Whether `path` is one of CPython's files: its name alone, or in one of the folders that CPython has.
fn is_python_file(path: &str) -> bool {
    let mut parts = path.rsplit('/');
    let name = parts.next().unwrap_or(path);
    let is_in_its_folder = parts
        .next()
        .is_none_or(|folder| is_among("Objects Python Modules Parser clinic", folder));
    let is_its_name = matches!(name.split_once('.'), Some((stem, "c" | "h" | "c.h")) if is_among(PYTHON_STEMS, stem));
    name.starts_with("pycore_") || is_in_its_folder && is_its_name
}
