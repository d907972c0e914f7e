// Each function calls `migrate` where the C++ runtime has state for the calling thread.

#include <atomic>
#include <exception>
#include <string>

using Callback = void (*)();

namespace {

struct MigratesInUnwinding {
    Callback migrate;
    int &in_flight;
    ~MigratesInUnwinding() {
        migrate();
        in_flight = std::uncaught_exceptions();
    }
};

std::atomic<int> destroyed;

struct Local {
    int value = -1;
    ~Local() { destroyed++; }
};

thread_local Local local;

}

// Returns `value`, or a negative number that tells what went wrong.
extern "C" int throw_and_rethrow(int value, Callback migrate) {
    if (std::uncaught_exceptions() != 0 || std::current_exception()) return -1;
    int in_flight = 0;
    try {
        try {
            MigratesInUnwinding guard{migrate, in_flight};
            throw std::to_string(value);
        } catch (...) {
            migrate();
            throw;
        }
    } catch (const std::string &text) {
        return in_flight == 1 ? std::stoi(text) : -2;
    }
}

extern "C" int keep_in_thread_local(int value, Callback migrate) {
    int &own = local.value;
    own = value;
    migrate();
    return &own == &local.value ? own : -1;
}

extern "C" int thread_locals_destroyed() { return destroyed; }
