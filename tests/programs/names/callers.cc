#include <algorithm>
#include <iostream>
using namespace std;

int total = 100;

struct Counter {
    int size() { return 1; }
    int twice(int v) {
        return v * 2 * size();
    }
};

int main() {
    int pad[64], row[2] = {1, 2};
    pad[60] = count(row, row + 2, 1);
    int count = 4, size = 40;
    count += Counter().twice(size);
    int total = count;
    total += 1;
}
