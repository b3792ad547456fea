#include "show.h"

struct Pair { int first, second; };
struct Holder { int &held; };
struct Owner { int value; Owner(int value) : value(value) {} Owner(const Owner &other) : value(other.value) {} };

int spoil(int *a, int *b, int *c) { return *a + *b + *c; }

int through(Pair &pair, int *&pointer, int &&moved, int (&row)[2]) {
    SHOW(pair.second) SHOW(*pointer) SHOW(moved) SHOW(row[1]) SHOW(*&moved)
    return 0;
}

int copied(Owner owner) {
    return owner.value;
}

int realigned(int number) {
    alignas(64) int wide = number;
    return wide;
}

int main() {
    int sum = 0, base = 7, decoy[4] = {1234, 1234, 1234, 1234};
    auto add = [&](int x) {
        SHOW(sum)
        sum += x;
    };
    auto plus = [base](int x) {
        return x + base;
    };
    add(2);
    add(3);
    spoil(decoy, decoy, decoy);
    plus(1);
    spoil(decoy, decoy, decoy);
    copied(Owner(8));
    realigned(9);
    Pair pair{1, 2};
    int *pointer = &base, row[2] = {3, 4};
    through(pair, pointer, 6, row);
    Holder holder{base};
    int &alias = sum;
    SHOW(holder.held) SHOW(alias)
}
