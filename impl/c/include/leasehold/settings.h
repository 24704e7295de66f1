/* Handle settings that only some versions of a library have. This serves the headers beside it, and
 * is not for direct use.
 *
 * Their functions are named through weak references, which are null where the library lacks them. So
 * a program builds with any toolkit's headers, and runs with any version of the library. */

#ifndef LEASEHOLD_SETTINGS_H
#define LEASEHOLD_SETTINGS_H

#include <stdint.h>

/* Defines `leasehold_<prefix><name>_(handle, is_new)`, for a setting of that type whose getter and setter
 * are `leasehold_<prefix>Get<name>_` and `leasehold_<prefix>Set<name>_`. It returns 0, or the vendor's
 * status.
 *
 * Given a new handle it records the default, which an environment variable may have changed. Given
 * another, it restores that. It tries zero first, which for some settings means "follow another
 * setting": writing back the value that the getter reported would end that.
 *
 * Every thread records the same value, and the release and acquire publish it. Nothing is restored if a
 * client has replaced the preset's `create`, and so nothing was recorded. */
#define LEASEHOLD_RESTORER_(prefix, name, type)                                                    \
    static inline int32_t leasehold_##prefix##name##_(void *handle, int is_new) {                  \
        static type recorded;                                                                      \
        static int is_recorded;                                                                    \
        int (*get)(void *, type *) = leasehold_##prefix##Get##name##_;                             \
        int (*set)(void *, type) = leasehold_##prefix##Set##name##_;                               \
        type value = 0, wanted = 0;                                                                \
        if (!get || !set || get(handle, &value) != 0) return 0;                                    \
        if (is_new) {                                                                              \
            __atomic_store_n(&recorded, value, __ATOMIC_RELAXED);                                  \
            __atomic_store_n(&is_recorded, 1, __ATOMIC_RELEASE);                                   \
        }                                                                                          \
        if (!__atomic_load_n(&is_recorded, __ATOMIC_ACQUIRE)) return 0;                            \
        wanted = __atomic_load_n(&recorded, __ATOMIC_RELAXED);                                     \
        if (value == wanted) return 0;                                                             \
        if (set(handle, 0) == 0 && get(handle, &value) == 0 && value == wanted) return 0;          \
        return set(handle, wanted);                                                                \
    }

/* The same, for a setting whose functions `<prefix>Get<name>` and `<prefix>Set<name>` may be missing. */
#define LEASEHOLD_SETTING_(prefix, name, type)                                                     \
    static int leasehold_##prefix##Get##name##_(void *, type *)                                    \
        __attribute__((weakref(#prefix "Get" #name)));                                             \
    static int leasehold_##prefix##Set##name##_(void *, type)                                      \
        __attribute__((weakref(#prefix "Set" #name)));                                             \
    LEASEHOLD_RESTORER_(prefix, name, type)

#endif
