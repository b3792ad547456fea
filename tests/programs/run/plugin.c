/* A program, and with -DPLUGIN the library that it loads twice. */
#include <dlfcn.h>

#ifdef PLUGIN
__attribute__((constructor)) static void start(void) {}
void visit(int *visits) { ++*visits; }
#else
int visits;

int main(void)
{
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen("./plugin.so", RTLD_LAZY);
        ((void (*)(int *))dlsym(plugin, "visit"))(&visits);
        dlclose(plugin);
    }
}
#endif
