/* Handle settings that only some versions of a library have. This serves the headers beside it, and
 * is not for direct use.
 *
 * Their functions are looked up at run time, so a program builds with any toolkit's headers, and runs
 * with any version of the library. */

#ifndef LEASEHOLD_SETTINGS_H
#define LEASEHOLD_SETTINGS_H

#include <dlfcn.h>
#include <stdint.h>

/* Dl_info, which <dlfcn.h> has only with _GNU_SOURCE. */
typedef struct leasehold_place_ {
    const char *file;
    void *base;
    const char *symbol;
    void *address;
} leasehold_place_;

/* Weak references, so that a program need not link libdl. Leasehold itself loads it. */
static int leasehold_dladdr_(uintptr_t, leasehold_place_ *) __attribute__((weakref("dladdr")));
static void *leasehold_dlopen_(const char *, int) __attribute__((weakref("dlopen")));
static void *leasehold_dlsym_(void *, const char *) __attribute__((weakref("dlsym")));
static int leasehold_dlclose_(void *) __attribute__((weakref("dlclose")));

/* Returns the address of the function `name` in the library that has the function `anchor`, or 0.
 *
 * `weak` is a weak reference to it. Only that finds a function that is linked statically. But if the
 * library lacked the function at link time, the loader binds the reference to any version of the library
 * that has it, and that version would be given this one's handles. */
static inline uintptr_t leasehold_find_(uintptr_t anchor, const char *name, uintptr_t weak) {
    leasehold_place_ own, bound;
    void *library = 0;
    uintptr_t found = 0;
    if (!leasehold_dladdr_ || !leasehold_dlopen_ || !leasehold_dlsym_ || !leasehold_dlclose_) return weak;
    if (!leasehold_dladdr_(anchor, &own)) return weak;
    if (weak && leasehold_dladdr_(weak, &bound) && bound.base == own.base) return weak;
    library = leasehold_dlopen_(own.file, RTLD_LAZY | RTLD_NOLOAD);
    /* The anchor is in the program itself, whose libraries the loader searches first. */
    if (!library) return weak;
    found = (uintptr_t)leasehold_dlsym_(library, name);
    leasehold_dlclose_(library);
    return found;
}

/* Runs `find`, unless a run has finished. Threads that race all find the same, and none waits for another.
 * A preset does this before any lease, because a look-up needs the loader's lock: the thread that has
 * that lock may be waiting for a handle's create. */
static inline void leasehold_find_once_(int *is_done, void (*find)(void)) {
    if (__atomic_load_n(is_done, __ATOMIC_ACQUIRE)) return;
    find();
    __atomic_store_n(is_done, 1, __ATOMIC_RELEASE);
}

/* Defines `leasehold_<prefix><name>_(handle, is_new)`, for a setting of that type with this getter and
 * setter, which may be null. It returns 0, or the vendor's status.
 *
 * Given a new handle it records the default, which an environment variable may have changed. Given
 * another, it restores that. It tries zero first, which for some settings means "follow another
 * setting": writing back the value that the getter reported would end that.
 *
 * Every thread records the same value, and the release and acquire publish it. Nothing is restored if a
 * client has replaced the preset's `create`, and so nothing was recorded. */
#define LEASEHOLD_RESTORER_(prefix, name, type, getter, setter)                                    \
    static inline int32_t leasehold_##prefix##name##_(void *handle, int is_new) {                  \
        static type recorded;                                                                      \
        static int is_recorded;                                                                    \
        int (*get)(void *, type *) = (int (*)(void *, type *))(getter);                            \
        int (*set)(void *, type) = (int (*)(void *, type))(setter);                                \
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

/* The same, for a setting whose functions `<prefix>Get<name>` and `<prefix>Set<name>` may be missing. It
 * does nothing until `leasehold_find_<prefix><name>_(anchor)` has looked for them. */
#define LEASEHOLD_SETTING_(prefix, name, type)                                                     \
    static int leasehold_##prefix##Get##name##_(void *, type *)                                    \
        __attribute__((weakref(#prefix "Get" #name)));                                             \
    static int leasehold_##prefix##Set##name##_(void *, type)                                      \
        __attribute__((weakref(#prefix "Set" #name)));                                             \
    static uintptr_t leasehold_##prefix##name##_getter_, leasehold_##prefix##name##_setter_;       \
    static inline void leasehold_find_##prefix##name##_(uintptr_t anchor) {                        \
        const uintptr_t get = leasehold_find_(anchor, #prefix "Get" #name,                         \
                                              (uintptr_t)leasehold_##prefix##Get##name##_);        \
        const uintptr_t set = leasehold_find_(anchor, #prefix "Set" #name,                         \
                                              (uintptr_t)leasehold_##prefix##Set##name##_);        \
        __atomic_store_n(&leasehold_##prefix##name##_getter_, get, __ATOMIC_RELAXED);              \
        __atomic_store_n(&leasehold_##prefix##name##_setter_, set, __ATOMIC_RELAXED);              \
    }                                                                                              \
    LEASEHOLD_RESTORER_(prefix, name, type,                                                        \
                        __atomic_load_n(&leasehold_##prefix##name##_getter_, __ATOMIC_RELAXED),    \
                        __atomic_load_n(&leasehold_##prefix##name##_setter_, __ATOMIC_RELAXED))

#endif
