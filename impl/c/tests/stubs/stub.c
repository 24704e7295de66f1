/* Stands for libcuda.so in the toolkit's `stubs` folder. It fails the process that loads it. */

#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void on_load(void) {
    fputs("The stub libcuda.so was loaded.\n", stderr);
    _Exit(34);
}
