#include <atomic>
#include <iostream>
#include <string>

namespace geo {
struct Shape { virtual int area() const { return 1; } int id = 7; static int count; };
int Shape::count = 2;
struct Box : Shape { constexpr Box() {} int side = 3; };
Box box;
template <class T> struct Pool { static inline T slots[4] = {1}; };
int next() { static int n = 1; return n++ + Pool<long>::slots[0]; }
}

const std::string greeting = "a greeting that is too long to be stored inline";
std::atomic<int> hits{4};
int &ref = geo::Shape::count;

int main() { std::cout << geo::next(); }
