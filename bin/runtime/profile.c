/* Writes the totals as a gmon.out in GNU's dialect, and the modules in the syntax of
 * /proc/PID/maps. */
#include "recorder.h"

#include <string.h>

#define GMON_VERSION 1U
#define GMON_SPARE_BYTES 12U
#define HISTOGRAM_TAG 0U
#define ARC_TAG 1U

/* Only stretches of code that have samples get a histogram, so each is short. */
#define BIN_BYTES 2U
#define HISTOGRAM_BINS 64U
#define HISTOGRAM_BYTES ((uintptr_t)HISTOGRAM_BINS * BIN_BYTES)

#define DECIMAL 10U
#define HEX 16U
#define MOST_DIGITS 20U
#define NAME_SIZE 48U
#define BUFFER_SIZE 16384U

/* ---- Text, without stdio. */

/* Returns the digits of `number`, which it writes at the end of `digits`. */
static const char *format_number(char digits[MOST_DIGITS + 1], uintptr_t number, unsigned base) {
    char *first = &digits[MOST_DIGITS];
    *first = '\0';
    do {
        *--first = "0123456789abcdef"[number % base];
        number /= base;
    } while (number != 0);
    return first;
}

static void append(char name[NAME_SIZE], const char *text) {
    size_t length = strlen(name);
    while (*text != '\0' && length + 1 < NAME_SIZE) {
        name[length++] = *text++;
    }
    name[length] = '\0';
}

/* ---- The open file, buffered. */

static unsigned char buffer[BUFFER_SIZE];
static size_t buffered;
static bool has_failed;

static void flush(void) {
    has_failed = has_failed || !system_write_file(buffer, buffered);
    buffered = 0;
}

static void put_bytes(const void *bytes, size_t size) {
    for (size_t index = 0; index < size; index++) {
        if (buffered == BUFFER_SIZE) {
            flush();
        }
        buffer[buffered++] = ((const unsigned char *)bytes)[index];
    }
}

static void put_text(const char *text) {
    put_bytes(text, strlen(text));
}

static void put_number(uintptr_t number, unsigned base) {
    char digits[MOST_DIGITS + 1] = {0};
    put_text(format_number(digits, number, base));
}

static void put_tag(uint8_t tag) {
    put_bytes(&tag, sizeof tag);
}

static void put_u32(uint32_t number) {
    put_bytes(&number, sizeof number);
}

static void put_address(uintptr_t address) {
    put_bytes(&address, sizeof address);
}

/* ---- gmon.PID.out */

static uint32_t samples_per_second;

static uint64_t time_at(uintptr_t address) {
    struct table *totals = counts_totals();
    return totals ? table_find(totals, SAMPLE, address)->count : 0;
}

/* Writes the histogram that starts at `low`, and again for as long as a bin is too small for its
 * samples. Readers add such records up. */
static void put_histogram(uintptr_t low, uint64_t samples[HISTOGRAM_BINS]) {
    static const char unit_and_abbreviation[] = "seconds\0\0\0\0\0\0\0\0s";
    bool has_more = true;
    while (has_more) {
        put_tag(HISTOGRAM_TAG);
        put_address(low);
        put_address(low + HISTOGRAM_BYTES);
        put_u32(HISTOGRAM_BINS);
        put_u32(samples_per_second);
        put_bytes(unit_and_abbreviation, sizeof unit_and_abbreviation - 1);
        has_more = false;
        for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++) {
            uint16_t part = samples[bin] < UINT16_MAX ? (uint16_t)samples[bin] : UINT16_MAX;
            put_bytes(&part, sizeof part);
            samples[bin] -= part;
            has_more = has_more || samples[bin] != 0;
        }
    }
}

static bool is_first_in_histogram(uintptr_t address) {
    uintptr_t first = address - address % HISTOGRAM_BYTES;
    while (first < address && time_at(first) == 0) {
        first += BIN_BYTES;
    }
    return first == address;
}

static void put_histograms(const struct table *totals) {
    uint64_t period = quotient(NANOSECONDS_PER_SECOND, samples_per_second);
    /* Time that is short of a whole sample goes to the next bin, so that the sum stays true. */
    uint64_t carried = period / 2;
    uint64_t samples[HISTOGRAM_BINS] = {0};
    bool has_histogram = false;
    for (size_t index = 0; index < table_length(totals); index++) {
        const struct slot *slot = &totals->slots[index];
        if (slot->count == 0 || slot->from != SAMPLE || !is_first_in_histogram(slot->to)) {
            continue;
        }
        uintptr_t low = slot->to - slot->to % HISTOGRAM_BYTES;
        for (size_t bin = 0; bin < HISTOGRAM_BINS; bin++) {
            carried += time_at(low + bin * BIN_BYTES);
            samples[bin] = quotient(carried, period);
            carried -= samples[bin] * period;
        }
        put_histogram(low, samples);
        has_histogram = true;
    }
    /* Only a histogram can state the rate. */
    if (!has_histogram) {
        put_histogram(NOT_SAMPLED_ADDRESS, samples);
    }
}

/* Writes an arc, in several records if its count needs more than 32 bits. */
static void put_arc(const struct slot *slot) {
    for (uint64_t calls = slot->count; calls != 0;) {
        uint32_t part = calls < UINT32_MAX ? (uint32_t)calls : UINT32_MAX;
        put_tag(ARC_TAG);
        put_address(slot->from);
        put_address(slot->to);
        put_u32(part);
        calls -= part;
    }
}

static void put_gmon(void) {
    static const char spare[GMON_SPARE_BYTES];
    const struct table *totals = counts_totals();
    put_text("gmon");
    put_u32(GMON_VERSION);
    put_bytes(spare, sizeof spare);
    put_histograms(totals);
    for (size_t index = 0; index < table_length(totals); index++) {
        if (totals->slots[index].from != SAMPLE) {
            put_arc(&totals->slots[index]);
        }
    }
}

/* ---- gmon.PID.maps */

static void put_mapping(uintptr_t start, const struct mapping *mapping, bool was_replaced) {
    put_number(start, HEX);
    put_text("-");
    put_number(start + mapping->size, HEX);
    put_text(" r-xp ");
    put_number(mapping->file_offset, HEX);
    put_text(" 00:00 ");
    put_number(mapping->version, DECIMAL);
    put_text(" ");
    put_text(mapping->path);
    put_text(was_replaced ? " (deleted)\n" : "\n");
}

static void put_maps(void) {
    if (time_at(NOT_SAMPLED_ADDRESS) != 0) {
        struct mapping stand_in = {.size = GENERATED_CODE_ADDRESS - NOT_SAMPLED_ADDRESS,
                                   .path = "[not sampled]"};
        put_mapping(NOT_SAMPLED_ADDRESS, &stand_in, false);
    }
    for (const struct module *module = modules_first(); module; module = module->next) {
        put_mapping(module->profile_start, &module->mapping, modules_was_replaced(module));
    }
}

/* ---- The names. */

/* `gmon.PID`, or empty until the first files are written. */
static char stem[NAME_SIZE];

static const char *file_name(char name[NAME_SIZE], const char *extension) {
    name[0] = '\0';
    append(name, stem);
    append(name, extension);
    return name;
}

/* The name may be taken: by the program that this process was before an exec, or by an earlier
 * process with the same number. Then it becomes `gmon.PID.2`, and so on. */
static void choose_stem(void) {
    char digits[MOST_DIGITS + 1] = {0};
    char name[NAME_SIZE];
    unsigned attempt = 0;
    do {
        stem[0] = '\0';
        append(stem, "gmon.");
        append(stem, format_number(digits, system_process_id(), DECIMAL));
        if (++attempt > 1) {
            append(stem, ".");
            append(stem, format_number(digits, attempt, DECIMAL));
        }
    } while (system_file_exists(file_name(name, ".out")));
}

/* Writes a file whole or not at all. */
static bool write_file(const char *extension, void (*put_contents)(void)) {
    char temporary[NAME_SIZE];
    char name[NAME_SIZE];
    system_remove_file(file_name(temporary, ".tmp"));
    if (!system_create_file(temporary)) {
        return false;
    }
    buffered = 0;
    has_failed = false;
    put_contents();
    flush();
    if (system_close_file() && !has_failed &&
        system_rename_file(temporary, file_name(name, extension))) {
        return true;
    }
    system_remove_file(temporary);
    return false;
}

void profile_write(uint32_t rate) {
    samples_per_second = rate;
    if (stem[0] == '\0') {
        choose_stem();
    }
    if (counts_ran_out_of_memory()) {
        system_complain("gmonfix: the recorder ran out of memory, so its counts are too low\n");
    }
    /* The maps come first, so that whoever finds a profile can read it. */
    if (!write_file(".maps", put_maps) || !write_file(".out", put_gmon)) {
        system_complain("gmonfix: cannot write ");
        system_complain(stem);
        system_complain(".out; the disk is full, or this process may not write to the folder, or "
                        "it has reached its limit of open files or of file size\n");
    }
}

void profile_forget_name(void) {
    stem[0] = '\0';
}
