#include "show.h"

int x = 1, y = 2, z = 3, hidden = 4, constant = 5, shared = 6, member = 7, elsewhere = 8, unseen = 9;
int dependent = 10, hoisted = 11, later = 12, captured = 13, inherited = 14;
struct Word { int other; };

namespace b { int y = 20, only = 21, blocked = 22; }
namespace c { int z = 30, own = 31; inline namespace v1 { int versioned = 32; } }
namespace d { int only = 40; using namespace c; }
namespace alias = b;

namespace a {
int x = 50, own = 51;
extern int elsewhere;
using b::y;
namespace { int hidden = 52; }
const int constant = 53;
struct Word { int pad, other; };

void plain() {
    SHOW(x) SHOW(::x) SHOW(y) SHOW(hidden) SHOW(constant) SHOW(a::y) SHOW(alias::only) SHOW(d::z)
    SHOW(elsewhere) SHOW(unseen) SHOW(c::versioned) SHOW(later)
    int blocked = 54, later = 55;
    Word word = {56, 57};
    void *at = &word;
    {
        using namespace d;
        using b::blocked;
        int inner = 58;
        SHOW(blocked) SHOW(only) SHOW(versioned) SHOW(own) SHOW(inner) SHOW(later)
    }
    SHOW(blocked) SHOW(z) SHOW(((Word *)at)->other)
}

struct Base { static int shared; int member = 60, inherited = 61; };
int Base::shared = 62;
struct Derived : Base {
    static int x;
    int member = 63;
    union { int z = 64; };
    void method() {
        SHOW(x) SHOW(shared) SHOW(member) SHOW(Base::member) SHOW(inherited) SHOW(z) SHOW(this->member)
        int captured = 65;
        auto lambda = [captured, this] {
            SHOW(captured) SHOW(member) SHOW(x) SHOW(y)
        };
        captured = 66;
        lambda();
    }
    static void alone() {
        SHOW(x) SHOW(Derived::shared)
    }
};
int Derived::x = 67;

struct Argument { int dependent = 70; };
template <class T> struct Template : T {
    void method() {
        SHOW(dependent)
    }
};

__attribute__((always_inline)) inline void inlined() {
    SHOW(x) SHOW(y)
}
}

void blocks() {
    { static int hoisted = 80; hoisted++; }
    SHOW(hoisted)
    a::inlined();
}

struct Top { int member = 81; };
struct Near : virtual Top { int member = 82; };
struct Far : virtual Top {};
struct Diamond : Near, Far {
    Diamond() {
        SHOW(member) SHOW(Top::member) SHOW(this->member)
    }
} diamond;

namespace plain { struct First { int y; }; struct Second { int y, z; }; }
struct Chosen : plain::First, plain::Second {
    using First::y;
    void method() {
        SHOW(y) SHOW(z) SHOW(Second::y)
    }
};

struct Left { int side = 1; };
struct Right { int side = 2; };
struct Both : Left, Right {} both;

int main() {
    a::plain();
    a::Derived().method();
    a::Derived::alone();
    a::Template<a::Argument>().method();
    blocks();
    Chosen{{83}, {84, 85}}.method();
}
