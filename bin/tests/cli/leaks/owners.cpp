// A healthy server whose memory is all in use: owners [fragment]
//
// It prints the address of one user's name and "ready". For each line of its input it then adds
// 1,000 entries to its cache, and prints "alive". Build it with -O0 -g.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <map>
#include <string>
#include <unordered_map>

struct User {
    User *next;
    char *name;
};

struct Plugin {
    virtual ~Plugin() {}
    char *buffer = static_cast<char *>(calloc(1, 50000));
};

struct Server {
    std::unordered_map<int, std::string> cache;
    User *users[4];
};

// The iterator comes first, so that the first root to reach the map's nodes is the wrong one.
std::map<int, int>::iterator last_hit;
std::map<int, int> sessions;
Server *server;
void *plugin;
void *survivors[10000];

void fill_cache(int count) {
    for (int i = 0; i < count; i++) {
        int key = server->cache.size();
        server->cache[key] = std::string(300 + key % 700, 'x');
    }
}

void start() {
    for (int i = 0; i < 5000; i++) sessions[i] = i;
    last_hit = sessions.find(5);
    server = new Server();
    for (int i = 0; i < 400; i++) server->users[i % 4] = new User{server->users[i % 4], static_cast<char *>(calloc(1, 100))};
    plugin = new Plugin();
    // A table that grew would free its old buckets. A string that inherited them could end inside an
    // old pointer, and so make one that leads into `sessions`.
    server->cache.reserve(5000);
    fill_cache(3000);
    dprintf(1, "%p\n", server->users[2]->next->name);
}

// Frees 99 blocks of every 100, so that no part of the heap can be returned to the system.
void fragment() {
    for (void *&block : survivors) block = memset(malloc(4000), 1, 4000);
    for (int i = 0; i < 10000; i++)
        if (i % 100 != 99) free(survivors[i]), survivors[i] = nullptr;
}

// Clears the stack that calls have used, and passes harmless values through the registers.
void scrub() {
    char area[16384];
    memset(area, 0, sizeof area);
    for (size_t size = 1; size < 512; size += size / 2 + 1) memmove(area, area + 1024, size);
}

int main(int argc, char **) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    start();
    if (argc > 1) fragment();
    scrub();
    dprintf(1, "ready\n");
    for (char byte; read(0, &byte, 1) == 1;) fill_cache(1000), scrub(), dprintf(1, "alive\n");
    _exit(0);
}
