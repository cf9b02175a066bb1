/* Preloaded, this makes the wall clock run 100,000 times as fast. Code that reads that clock
 * during a run, in a library too, then behaves differently and changes the run's digest. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

#define SPEED_UP 100000
#define NANOS_PER_SECOND 1000000000

static int (*real_gettime)(clockid_t, struct timespec *);
static struct timespec started[2];

__attribute__((constructor)) static void start(void) {
    if (real_gettime) return;
    real_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_gettime(CLOCK_REALTIME, &started[0]);
    real_gettime(CLOCK_MONOTONIC, &started[1]);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    start();
    int status = real_gettime(clock, now);
    if (status != 0 || (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)) return status;
    const struct timespec *from = &started[clock == CLOCK_MONOTONIC];
    __int128 passed = (__int128)(now->tv_sec - from->tv_sec) * NANOS_PER_SECOND;
    passed += now->tv_nsec - from->tv_nsec;
    __int128 nanos = from->tv_nsec + passed * SPEED_UP;
    now->tv_sec = from->tv_sec + (time_t)(nanos / NANOS_PER_SECOND);
    now->tv_nsec = (long)(nanos % NANOS_PER_SECOND);
    return 0;
}
