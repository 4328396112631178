// A server whose users and log grow with each line of its input, while `scratch` stays as it is.
// It prints "ready", and then "alive" after each line.
#include <cstdio>
#include <cstdlib>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <sys/prctl.h>
#include <thread>
#include <unistd.h>
#include <vector>

struct User {
    std::string name;
    std::vector<char> avatar;
};
struct Server {
    std::map<std::string, std::unique_ptr<User>> users;
    std::vector<std::string> log;
    char *scratch;
};
Server *g_server;
thread_local void *volatile buffer;

__attribute__((noinline)) void lose() { void *volatile lost = new std::vector<double>(100); }

void serve(int requests) {
    while (requests--) {
        auto user = std::make_unique<User>(User{std::string(60, 'x'), std::vector<char>(2000)});
        g_server->users["user-number-" + std::to_string(g_server->log.size()) + "-abcdefgh"] = std::move(user);
        g_server->log.push_back(std::string(100, 'l'));
        lose();
    }
}

int main() {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int size : {1000, 2000}) {
        std::promise<void> started;
        auto has_started = started.get_future();
        std::thread([size, started = std::move(started)]() mutable {
            buffer = malloc(size);
            started.set_value();
            for (;;) pause();
        }).detach();
        has_started.wait();
    }
    g_server = new Server{};
    g_server->scratch = (char *)malloc(900000);
    serve(200), puts("ready"), fflush(stdout);
    for (char byte; read(0, &byte, 1) == 1;) serve(300), puts("alive"), fflush(stdout);
}
