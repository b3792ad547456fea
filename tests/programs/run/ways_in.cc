// Exceptions, templates and threads. `visits` is added to in own code only.
#include <algorithm>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

volatile int visits;

static void visit() { visits = visits + 1; }

struct Guard {
    ~Guard() { visit(); }
};

template <class T> __attribute__((noinline)) T checked(const std::vector<T> &values, size_t index)
{
    Guard guard;
    return values.at(index);
}

int main()
{
    std::vector<int> values(1000, 7);
    auto row = std::make_unique<long[]>(5);
    try {
        row[0] = checked(values, 5000);
    } catch (const std::out_of_range &) {
        visit();
    }
    std::find_if(values.begin(), values.end(), [](int) { return visit(), true; });
    std::thread(visit).join();
    std::printf("visits %d\n", visits);
}
