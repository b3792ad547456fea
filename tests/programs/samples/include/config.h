struct config {
    long id, flags;
#ifdef DEADLINE
    long deadline;
#endif
    long port, retries, timeout, limit;
    int level, mode;
};

struct server { config settings; };
struct cache_private { int hits; };
namespace net { struct route { int hops; }; }
