/* One of many units, which shares a type with the others and has a type, a static and a function of its own. */
struct item { char tag; WORD first; struct item *next; };
struct own_0UNIT { char tag; WORD value; struct item *item; short last; } own_0UNIT;

WORD work_0UNIT(struct item *at)
{
    WORD kept[4] = {own_0UNIT.value};
    return at->first + kept[0];
}
