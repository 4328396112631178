#include <stdlib.h>
#include <string.h>

char *copy_token(const char *text, size_t length) {
    char *token = malloc(length + 1);
    memcpy(token, text, length);
    return token;
}

static size_t next_token(const char *text) {
    size_t length = strcspn(text, " ");
    copy_token(text, length);
    return length + (text[length] == ' ');
}

static inline __attribute__((always_inline)) void read_line(const char *line) {
    while (*line) line += next_token(line);
}

void run_plugin(void) {
    read_line("three leaked words");
}
