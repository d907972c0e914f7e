// Loads the plugin, and calls it from the main thread and from others at once.
//
//     cc -pthread runtime/examples/plugin/host.c -ldl -o target/host
//     target/host target/release/examples/libplugin.so

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

enum { THREADS = 3 };

static uint64_t (*sum_of_squares)(uint32_t);

static void *call(void *sum) {
    *(uint64_t *)sum = sum_of_squares(1000);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: host LIBRARY\n", stderr);
        return 2;
    }
    bool (*has_fibers)(void);
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library || !(sum_of_squares = dlsym(library, "sum_of_squares")) ||
        !(has_fibers = dlsym(library, "has_fibers"))) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }

    // The first call starts the runtime, from a thread that ends while the runtime goes on.
    pthread_t threads[THREADS];
    uint64_t sums[THREADS + 1];
    if (pthread_create(&threads[0], NULL, call, &sums[0]) || pthread_join(threads[0], NULL)) return 1;

    for (int i = 1; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, call, &sums[i])) return 1;
    call(&sums[THREADS]);
    for (int i = 1; i < THREADS; i++) pthread_join(threads[i], NULL);

    for (int i = 0; i <= THREADS; i++) printf("%" PRIu64 "\n", sums[i]);
    puts(has_fibers() ? "fibers" : "threads");
    return 0;
}
