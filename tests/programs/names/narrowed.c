static int level = 5;

__attribute__((noinline)) void lift(void) { level = 9; }
__attribute__((noinline)) void lower(void) { level = 5; }
__attribute__((noinline)) int get(void) { return level; }

int main(void) {
    lift();
    int high = get();
    lower();
    return high + get() - 14;
}
