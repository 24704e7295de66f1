/* Handle settings that only some versions of a library have. This serves the headers beside it, and
 * is not for direct use.
 *
 * Their functions are named through weak references, which are null where the library lacks them. So
 * a program builds with any toolkit's headers, and runs with any version of the library. */

#ifndef LEASEHOLD_SETTINGS_H
#define LEASEHOLD_SETTINGS_H

#include <stdint.h>

/* Defines `leasehold_<prefix><name>_(handle, is_new)`, for the setting of that type with the functions
 * `<prefix>Get<name>` and `<prefix>Set<name>`. It returns 0, or the vendor's status.
 *
 * Given a new handle it records the default, which an environment variable may have changed. Given
 * another, it restores that. It tries zero first, which for some settings means "follow another
 * setting": writing back the value that the getter reported would end that.
 *
 * The accesses are relaxed because every thread stores the same value, and the pool orders a handle's
 * create before its leases. */
#define LEASEHOLD_SETTING_(prefix, name, type)                                                     \
    static int leasehold_##prefix##Get##name##_(void *, type *)                                    \
        __attribute__((weakref(#prefix "Get" #name)));                                             \
    static int leasehold_##prefix##Set##name##_(void *, type)                                      \
        __attribute__((weakref(#prefix "Set" #name)));                                             \
    static inline int32_t leasehold_##prefix##name##_(void *handle, int is_new) {                  \
        static type recorded;                                                                      \
        int (*const get)(void *, type *) = leasehold_##prefix##Get##name##_;                       \
        int (*const set)(void *, type) = leasehold_##prefix##Set##name##_;                         \
        type value = 0;                                                                            \
        type wanted = __atomic_load_n(&recorded, __ATOMIC_RELAXED);                                \
        if (!get || !set || get(handle, &value) != 0 || value == wanted) return 0;                 \
        if (is_new) {                                                                              \
            __atomic_store_n(&recorded, value, __ATOMIC_RELAXED);                                  \
            return 0;                                                                              \
        }                                                                                          \
        if (set(handle, 0) == 0 && get(handle, &value) == 0 && value == wanted) return 0;          \
        return set(handle, wanted);                                                                \
    }

#endif
