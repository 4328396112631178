//! Tells a user's own code from that of allocators, standard libraries, CPython and the kernel.

mod allocators;
mod functions;
mod modules;
mod sources;

pub(crate) use allocators::{AllocatorRole, allocator_role, is_allocator_library, wrapper_name};
pub(crate) use functions::is_standard_function;
#[cfg(feature = "leaks")]
pub(crate) use functions::is_start_up_function;
pub(super) use functions::{is_outermost_function, is_runtimes_own_name, is_system_entry};
pub(crate) use modules::is_loader;
pub(super) use modules::is_system_module;
pub(crate) use modules::{is_part_of_windows, is_standard_module};
pub(crate) use sources::is_standard_source;
pub(super) use sources::{may_be_python_source, may_be_standard_source};

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

/// Whether `word` is one of `words`, which have blanks between them.
fn is_among(words: &str, word: &str) -> bool {
    // Most words are not, which one search shows soonest.
    words.contains(word) && words.split(' ').any(|known| known == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_allocators_ways_in_are_known_under_any_prefix() {
        for name in [
            "void* fallbackNewImpl<false>(unsigned long)",
            "void* fallback_impl<true>(unsigned long)",
            "operator new[](unsigned long, std::align_val_t)",
            "je_malloc_default",
            "calloc.part.0",
            "__rustc::__rust_alloc_zeroed",
            "<tikv_jemallocator::Jemalloc as core::alloc::global::GlobalAlloc>::alloc",
        ] {
            assert_eq!(allocator_role(name), Some(AllocatorRole::Entry), "{name}");
        }
        for name in [
            "duckdb_je_prof_backtrace",
            "tcmalloc::allocate_full_cpp_throw_oom(unsigned long)",
        ] {
            assert_eq!(
                allocator_role(name),
                Some(AllocatorRole::Internal),
                "{name}"
            );
        }
        for name in [
            "new",
            "zmalloc",
            "Pool::operator new(unsigned long)",
            "a::malloc(int)",
        ] {
            assert_eq!(allocator_role(name), None, "{name}");
        }
    }

    #[test]
    fn wrappers_of_malloc_are_known_by_their_names() {
        for (name, expected) in [
            ("ngx_alloc", Some("ngx_alloc")),
            ("ztrymalloc_usable.part.0", Some("ztrymalloc_usable")),
            ("void* pool::Alloc<int>(unsigned long)", Some("pool::Alloc")),
            ("load(std::vector<int, std::allocator<int> >)", None),
            ("allocate_buffers", None),
            ("libmymalloc.so+0x10", None),
        ] {
            assert_eq!(wrapper_name(name).as_deref(), expected, "{name}");
        }
    }

    #[test]
    fn names_that_only_look_standard_are_the_users() {
        for (name, symbol, is_standard) in [
            (
                "void std::vector<A>::_M_realloc_insert<A>(A&&)",
                "_ZNSt6vector",
                true,
            ),
            ("std::vector<int> load(int)", "_Z4loadi", false),
            ("core::Engine::start()", "_ZN4core6Engine5startEv", false),
            ("alloc::raw_vec::finish_grow", "_RNv", true),
            ("core::ptr::drop_in_place", "core::ptr::drop_in_place", true),
            ("core::Engine::start", "core::Engine::start", false),
            ("glob", "glob@@GLIBC_2.27", true),
            ("runtime.growslice", "runtime.growslice", true),
            ("main.grow", "main.grow", false),
            ("PyList_New", "PyList_New", true),
            ("PyInit_mine", "PyInit_mine", false),
            (
                "<alloc::vec::Vec<app::A> as core::clone::Clone>::clone",
                "_RNv",
                true,
            ),
            ("<app::A as core::clone::Clone>::clone", "_RNv", false),
            ("<alloc::string::String as app::Load>::load", "_RNv", false),
        ] {
            assert_eq!(
                is_standard_function(name, Some(symbol), None),
                is_standard,
                "{name}"
            );
        }
        for (module, is_standard) in [
            ("libc.so.6", true),
            ("libc-2.17.so", true),
            ("ld-linux-x86-64.so.2", true),
            ("libstdc++.so.6.0.30", true),
            ("libc-client.so", false),
            ("libcurl.so.4", false),
            ("ld.gold", false),
        ] {
            assert_eq!(is_standard_module(module), is_standard, "{module}");
        }
        for (file, is_standard) in [
            ("stl_vector.h", true),
            ("stl_loader.cpp", false),
            ("stl_loader.h", false),
            ("./csu/../sysdeps/nptl/libc_start_call_main.h", true),
            ("/home/me/app/sysdeps/linux.c", false),
        ] {
            assert_eq!(is_standard_source(file), is_standard, "{file}");
        }
    }
}
