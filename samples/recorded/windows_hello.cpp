// Uses much of the C++ library, and loses nothing unless it has an argument.
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

struct Base {
    virtual ~Base() = default;
};
struct Other {
    virtual ~Other() = default;
};
struct Both : Base, Other {};

static std::map<int, std::string> names{{1, std::string(100, 'x')}};
Other *volatile later_base;
std::string *volatile array;

__attribute__((noinline)) void lose() {
    array = new std::string; // loses one
}

int main(int count, char **) {
    try {
        throw std::runtime_error("hello, world");
    } catch (const std::exception &error) {
        std::cout << error.what() << std::endl;
    }
    if (count > 1) {
        lose();
    }
    later_base = new Both;
    array = new std::string[3];
}
