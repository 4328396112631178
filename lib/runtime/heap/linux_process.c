/* Takes the place of the functions by which a process ends, waits for a child, unloads a library or
 * enters a sandbox. Each call is passed on. */
#include "linux.h"

#ifdef __linux__

#include <dlfcn.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The C library declares these with `...`, whose arguments are passed in the same way. */
typedef int prctl_function(int, long, long, long, long);
typedef long syscall_function(long, long, long, long, long, long, long);

static struct {
    void (*_exit)(int);
    void (*__cxa_finalize)(void *);
    pid_t (*wait4)(pid_t, int *, int, struct rusage *);
    pid_t (*waitpid)(pid_t, int *, int);
    int (*waitid)(idtype_t, id_t, siginfo_t *, int);
    prctl_function *prctl;
    syscall_function *syscall;
} next;

#define FIND(function) next.function = dlsym(RTLD_NEXT, #function)

void linux_find_process_functions(void) {
    FIND(syscall);
    FIND(prctl);
    FIND(_exit);
    FIND(__cxa_finalize);
    FIND(wait4);
    FIND(waitpid);
    FIND(waitid);
}

static bool is_scanned(void) {
    return LOAD(hook.is_on) && ((struct shared *)POINTER(hook.shared))->waits_at_end;
}

EXPORTED void _exit(int status) {
    has_allocator();
    if (is_scanned() && linux_is_borrowing_memory()) {
        request_number(ASK_EMPTY_END, 0, 0);
    } else {
        hook_ending();
    }
    next._exit(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status) {
    _exit(status);
}

/* Each binary calls this as it is unloaded. The loader holds its lock meanwhile, so no other binary
 * can have taken its addresses yet. */
EXPORTED void __cxa_finalize(void *binary) {
    has_allocator();
    next.__cxa_finalize(binary);
    hook_unloading((uintptr_t)binary);
}

/* Tells gmonfix of a child that has ended, which may have run without the hook and too briefly to
 * be seen. Returns `child`, and gives the program its `status` if it has asked for that. */
static pid_t waited_for(pid_t child, int status, int *programs_status) {
    if (child > 0 && programs_status) {
        *programs_status = status;
    }
    if (child > 0 && (WIFEXITED(status) || WIFSIGNALED(status)) && is_scanned()) {
        request_number(ASK_CHILD_ENDED, (uint64_t)child, (uint32_t)status);
    }
    return child;
}

EXPORTED pid_t waitpid(pid_t which, int *programs_status, int options) {
    has_allocator();
    int status = 0;
    pid_t child = next.waitpid(which, &status, options);
    return waited_for(child, status, programs_status);
}

EXPORTED pid_t wait4(pid_t which, int *programs_status, int options, struct rusage *usage) {
    has_allocator();
    int status = 0;
    pid_t child = next.wait4(which, &status, options, usage);
    return waited_for(child, status, programs_status);
}

EXPORTED pid_t wait(int *status) {
    return waitpid(-1, status, 0);
}

EXPORTED pid_t wait3(int *status, int options, struct rusage *usage) {
    return wait4(-1, status, options, usage);
}

EXPORTED int waitid(idtype_t kind, id_t which, siginfo_t *child, int options) {
    has_allocator();
    int result = next.waitid(kind, which, child, options);
    if (result == 0 && child && child->si_code >= CLD_EXITED && child->si_code <= CLD_DUMPED) {
        waited_for(child->si_pid, child->si_code == CLD_EXITED ? 0 : child->si_status, NULL);
    }
    return result;
}

/* Whether a request for this seccomp `mode` can succeed. Libraries make others, to see what the
 * kernel has. */
static bool can_start_sandbox(long mode, long flags, long filter) {
    return mode == SECCOMP_MODE_STRICT ? flags == 0 : mode == SECCOMP_MODE_FILTER && filter != 0;
}

EXPORTED int prctl(int option, long second, long third, long fourth, long fifth) {
    has_allocator();
    if (option == PR_SET_SECCOMP && can_start_sandbox(second, 0, third)) {
        linux_enter_sandbox();
    }
    return next.prctl(option, second, third, fourth, fifth);
}

/* libseccomp makes its calls through this. So does an allocator that is being started. */
EXPORTED long pass_syscall(long number, long first, long second, long third, long fourth,
                           long fifth, long sixth) __asm__("syscall");

long pass_syscall(long number, long first, long second, long third, long fourth, long fifth,
                  long sixth) {
    if (!next.syscall) {
        FIND(syscall);
    }
    /* The call `seccomp` counts the modes from zero. */
    if ((number == SYS_seccomp && can_start_sandbox(first + 1, second, third)) ||
        (number == SYS_prctl && first == PR_SET_SECCOMP && can_start_sandbox(second, 0, third))) {
        linux_enter_sandbox();
    }
    return next.syscall(number, first, second, third, fourth, fifth, sixth);
}

#endif
