// One unit of a program with many types: 1,024 records that every unit shares, and 256 of its own.
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)

#define ONE(name) \
    struct name { \
        char tag; long count; struct name *next; unsigned mode : 3; short lengths[3]; \
        union { double ratio; void *data; } as; \
    } *JOIN(name##_in_, UNIT);
#define X4(name) ONE(name##a) ONE(name##b) ONE(name##c) ONE(name##d)
#define X16(name) X4(name##a) X4(name##b) X4(name##c) X4(name##d)
#define X64(name) X16(name##a) X16(name##b) X16(name##c) X16(name##d)
#define X256(name) X64(name##a) X64(name##b) X64(name##c) X64(name##d)
#define EXPANDED(name) X256(name)

X256(shared_a) X256(shared_b) X256(shared_c) X256(shared_d)
EXPANDED(JOIN(own_, UNIT))
