/* Asks gmonfix. Any number of threads, signal handlers and processes may do so at the same time. */
#include "heap.h"

_Static_assert(sizeof(struct request) == REQUEST_SIZE, "gmonfix knows this size");

/* Takes a request that nobody has, and returns its index, or REQUEST_COUNT if gmonfix is gone. */
static uint32_t take_request(struct shared *shared) {
    uint32_t process = system_process_id();
    do {
        for (uint32_t index = 0; index < REQUEST_COUNT; index++) {
            if (LOAD(shared->owners[index]) == 0 && REPLACE(shared->owners[index], 0, process)) {
                return index;
            }
        }
        system_yield();
    } while (system_wait(shared, 0));
    return REQUEST_COUNT;
}

struct request *request_ask(enum question question, const uint64_t arguments[REQUEST_ARGUMENTS]) {
    struct shared *shared = POINTER(hook.shared);
    uint32_t index = take_request(shared);
    if (index < REQUEST_COUNT) {
        struct request *request = &shared->requests[index];
        request->question = question;
        request->program = hook.program;
        for (size_t position = 0; position < REQUEST_ARGUMENTS; position++) {
            request->arguments[position] = arguments[position];
        }
        STORE(shared->states[index], ASKED);
        __atomic_add_fetch(&shared->bell, 1, __ATOMIC_SEQ_CST);
        system_ring(shared);
        while (LOAD(shared->states[index]) == ASKED && system_wait(shared, index)) {
        }
        if (LOAD(shared->states[index]) == ANSWERED) {
            return request;
        }
    }
    STORE(hook.is_on, false);
    return NULL;
}

void request_end(struct request *request) {
    struct shared *shared = POINTER(hook.shared);
    ptrdiff_t index = request - shared->requests;
    STORE(shared->states[index], IDLE);
    STORE(shared->owners[index], 0);
}

uint64_t request_number(enum question question, uint64_t first, uint64_t second) {
    struct request *request = request_ask(question, (uint64_t[REQUEST_ARGUMENTS]){first, second});
    if (!request) {
        return 0;
    }
    uint64_t answer = request->answer;
    request_end(request);
    return answer;
}
