// Bases, references, hidden members and the standard library's containers.
#include <map>
#include <memory>
#include <string>
#include <vector>

#define APART __attribute__((noinline))

struct Named { long id = 0; int shade = 0; virtual int rank() const { return shade; } virtual ~Named() = default; };
struct Placed { int x = 0, y = 0; };
struct Shared { long count = 0; };
struct Shape : Named, Placed { int shade = 0; int rank() const override { return shade + x; } };
struct Left : virtual Shared { int left = 0; };
struct Both : Left, Placed { long own = 0; };

namespace app {
struct Scene {
    std::vector<Placed> points;
    std::unique_ptr<Shape> focus;
    std::string title;
    static int made;
    APART void add(const Placed &point) { points.push_back(point); made++; }
    APART long total() const {
        long sum = 0;
        for (const Placed &point : points) sum += point.x * point.y;
        return sum + focus->id;
    }
};
int Scene::made;
}

volatile long sink;

APART void paint(Shape &shape, Placed *other) {
    shape.shade = 1;
    shape.Named::shade = 2;
    shape.y = other->x;
}

APART void count(Left *left) {
    left->left = 1;
    left->count++;
}

APART std::string greet(std::string name) {
    std::string text = "hello, " + name;
    text[0] = 'H';
    return text;
}

int main() {
    app::Scene scene;
    scene.focus = std::make_unique<Shape>();
    for (int i = 0; i < 5; i++) scene.add({i, i + 1});
    paint(*scene.focus, &scene.points[2]);
    Both both;
    count(&both);
    scene.title = greet("a name that is too long to be kept inline");
    std::map<int, Placed> places;
    for (int i = 0; i < 4; i++) places[i].y = scene.focus->rank();
    auto bump = [&](int by) APART { both.own += by; scene.points[1].x = by; };
    bump(3);
    sink = scene.total() + both.count + places[2].y;
}
