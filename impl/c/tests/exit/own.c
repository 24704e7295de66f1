/* A user's own library. Like cuBLAS it registers exit handlers as it works, and it aborts if a call meets them. */

#define _POSIX_C_SOURCE 200809L

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int in_flight, has_ended;

static void sleep_for(long milliseconds) {
    const struct timespec time = {0, milliseconds * 1000000};
    nanosleep(&time, NULL);
}

static void die(void) {
    fputs("own library: a call met the exit handlers\n", stderr);
    abort();
}

static void tear_down(void) {
    if (__atomic_exchange_n(&has_ended, 1, __ATOMIC_SEQ_CST)) return;
    /* It stays for a while, so that a racing worker runs into it. */
    sleep_for(10);
    if (__atomic_load_n(&in_flight, __ATOMIC_SEQ_CST)) die();
}

void own_work(void) {
    __atomic_add_fetch(&in_flight, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&has_ended, __ATOMIC_SEQ_CST)) die();
    atexit(tear_down);
    sleep_for(2);
    __atomic_sub_fetch(&in_flight, 1, __ATOMIC_SEQ_CST);
}

int32_t own_create(void **handle) {
    own_work();
    *handle = &in_flight;
    return 0;
}
