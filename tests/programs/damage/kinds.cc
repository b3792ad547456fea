// One of each kind of class of C++. It needs no header.
namespace hotel {
struct empty {};
struct person { virtual int age() const { return id; } int id : 9; char initial; static int count; };
struct payer : virtual person, empty { short bill; };
struct sleeper : virtual person { [[no_unique_address]] empty none; char room; };
template <class T, int N> struct row { T items[N]; enum class side : char { left = -1, right } side; };
int person::count = 2;
}

struct guest final : hotel::payer, hotel::sleeper {
    int age() const override { return bill + nights.items[room]; }
    hotel::row<long, 3> nights;
    short hotel::payer::*field = &hotel::payer::bill;
    int (hotel::person::*method)() const = &hotel::person::age;
    union { decltype(nullptr) null; float ratio; };
} guest;

thread_local int own = 3;
constexpr hotel::row<char, 2> fixed = {{'a', 'b'}};

int start(hotel::person &who, hotel::row<long, 3> copy)
{
    auto add = [&](int more) { return copy.items[own] += more; };
    try {
        return add(who.age()) + (guest.*guest.method)();
    } catch (int code) {
        return fixed.items[code];
    }
}
