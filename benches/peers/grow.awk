# Writes a C program that has `count` of one thing, the `dimension`, and little of any other.
# WORD is left to the compiler's command line, so that two builds differ everywhere.
function each(line,   n, text) {
  for (n = 0; n < count; n++) {
    text = line
    gsub(/@/, n, text)
    gsub(/~/, n + 1, text)
    print text
  }
}
BEGIN {
  print "struct item { char tag; WORD first; struct item *next;"
  if (dimension == "members") each("char mark@; WORD member@;")
  print "} state;"
  if (dimension == "types") each("struct type~ { char tag; WORD value; struct type@ *before; short last; };")
  if (dimension == "statics") each("WORD static@ = ~; const char *text@ = \"text @\";")
  if (dimension == "enumerators") { print "enum kind {"; each("kind@ = @ * sizeof(WORD),"); print "} kind;" }
  if (dimension == "functions") each("WORD leaf@(struct item *at) { WORD kept[4] = {@}; return at->first + kept[0]; }")
  if (dimension == "namesakes") each("int own@(void) { static struct own { WORD values[~]; char tag; } *own; return own->tag; }")
  if (dimension == "depth") {
    printf "WORD level%d(struct item *at) { return at->first; }\n", count
    each("WORD level@(struct item *);")
    each("WORD level@(struct item *at) { WORD kept[4] = {@}; return level~(at) + kept[0]; }")
  }
  print "WORD work(struct item *at, int choice) { WORD sum = at->first;"
  if (dimension == "members") each("at->member@ = at->mark@;")
  if (dimension == "statics") each("sum += static@ + *text@;")
  if (dimension == "functions") each("sum += leaf@(at);")
  if (dimension == "depth") print "sum += level0(at);"
  if (dimension == "blocks") each("if (at->tag > choice + @) sum += at->first; else while (choice > ~) choice -= at->next->tag;")
  if (dimension == "cases") { print "switch (choice) {"; each("case @: sum += at->first + @; break;"); print "}" }
  if (dimension == "locals") { each("volatile WORD local@ = sum + @;"); each("sum += local@;") }
  if (dimension == "scopes") each("{ volatile WORD inner[2] = {sum, @}; sum += inner[choice]; }")
  # gcc gives all of these one slot.
  if (dimension == "sharers") each("{ volatile WORD inner[16]; inner[1] = @; sum += inner[choice]; }")
  print "return sum; }"
  print "int main(void) { return work(&state, 0) == -1; }"
}
