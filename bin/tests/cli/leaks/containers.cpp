// Keeps 100 entries in each kind of container, all of which are in a local variable. It prints "ready".
#include <sys/prctl.h>
#include <unistd.h>

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

struct Entry {
    long hits = 0;
    std::string body;
    Entry() { body.reserve(900); }
};

struct Stores {
    std::unordered_map<int, Entry> hashed;
    std::map<std::string, Entry> sorted;
    std::list<Entry> linked;
    std::vector<Entry> packed;
    std::deque<Entry> queued;
    std::vector<std::unique_ptr<Entry>> owned;
    std::unordered_map<int, std::shared_ptr<Entry>> counted;
};

int main() {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    Stores stores;
    stores.packed.reserve(100), stores.owned.reserve(100), stores.hashed.reserve(100), stores.counted.reserve(100);
    stores.queued.resize(100);
    // These leave pointers to the first entry in the spare room of later strings.
    stores.linked.emplace_back();
    for (auto &old : std::vector<std::vector<void *>>(50, std::vector<void *>(112, &stores.linked.back()))) (void)old;
    for (int key = 0; key < 100; key++) {
        stores.hashed[key], stores.sorted[std::to_string(key)];
        if (key > 0) stores.linked.emplace_back();
        stores.packed.emplace_back();
        stores.owned.push_back(std::make_unique<Entry>());
        stores.counted[key] = std::make_shared<Entry>();
    }
    return write(1, "ready\n", 6) + pause();
}
