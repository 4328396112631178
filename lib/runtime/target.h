/* What the call counter and the heap hook need of the compiler, on each system. */
#ifndef GMONFIX_TARGET_H
#define GMONFIX_TARGET_H

#ifdef __linux__
#define _GNU_SOURCE 1
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && (defined(__x86_64__) || defined(__i386__))
#define EXPORTED __declspec(dllexport)
#define INTERNAL
#elif defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
#define EXPORTED __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden")))
#else
#error "this is for Linux on x86-64 and AArch64, and for MinGW on Win32 and Win64"
#endif

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
/* Whether `variable` was `expected`, and so has become `value`. */
#define REPLACE(variable, expected, value)                                                         \
    __sync_bool_compare_and_swap(&(variable), expected, value)

#endif
