/* host [GLOBAL_LIBRARY PLUGIN]: calls `use` in the plugin, or else its own. */

#include <dlfcn.h>
#include <stdint.h>

__attribute__((weak)) int use(void);

int main(int count, char **arguments) {
    void *plugin = 0;
    if (count == 1) return use();
    if (!dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL)) return 2;
    plugin = dlopen(arguments[2], RTLD_NOW | RTLD_LOCAL);
    return plugin ? ((int (*)(void))(uintptr_t)dlsym(plugin, "use"))() : 2;
}
