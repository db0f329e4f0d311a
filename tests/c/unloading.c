/* dlclose leaves the shared library in place, since its threads and fork handlers still use it. */
#include <assert.h>
#include <dlfcn.h>

int main(int argc, char **argv) {
    assert(argc == 2);
    assert(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    assert(dlclose(dlopen(argv[1], RTLD_NOW)) == 0);
    assert(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    return 0;
}
