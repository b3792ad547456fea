// The standard library's handles, all alive when the program aborts.
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct Shape {
    virtual ~Shape() {}
    int id = 7;
};

struct Circle : Shape {
    double radius = 2.5;
};

struct Point {
    int x, y;
};

union Cell {
    int whole;
    char low;
};

enum class Colour { Red, Green };

static void finish(const std::vector<int> &numbers)
{
    if (!numbers.empty())
        std::abort();
}

int main()
{
    std::string brief = "short", lengthy = "too long to fit in the string itself";
    std::string_view view = lengthy;
    std::vector<int> numbers = {1, 2, 3};
    std::vector<std::string> words = {"one", "two"};
    std::unique_ptr<Shape> shape = std::make_unique<Circle>();
    std::unique_ptr<Point> nothing;
    std::shared_ptr<Point> shared = std::make_shared<Point>(Point{3, 4}), again = shared;
    std::weak_ptr<Point> weak = shared;
    std::optional<int> some = 5, none;
    std::map<int, int> table = {{1, 10}};
    Point *row = new Point[3]{{1, 2}, {3, 4}, {5, 6}};
    Cell cell = {0x41};
    Colour colour = Colour::Green;
    numbers.reserve(10);
    finish(numbers);
}
