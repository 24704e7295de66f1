/* Uses the preset as Leasehold does, and prints how many of two changed settings it restores. */

#include <leasehold/cublas.h>

#include <stdio.h>

int use(void) {
    const leasehold_library *library = leasehold_cublas();
    void *handle = NULL;
    int *settings = NULL;
    if (library->create(&handle)) return 1;
    settings = (int *)handle;
    settings[0] = settings[1] = 2;
    if (library->prepare(handle, NULL, 1)) return 1;
    printf("%d\n", !settings[0] + !settings[1]);
    return library->destroy(handle);
}
