# Writes `count` C++ classes with bases, members, bitfields, anonymous unions and member functions.
function below(limit) { seed = (seed * 16807) % 2147483647; return seed % limit }
BEGIN {
  seed = 1
  scalars = split("char,short,int,long long,double,bool,const char *,unsigned", scalar, ",")
  for (n = 0; n < count; n++) {
    printf "namespace part%d { struct record%d", n / 100, n
    if (n % 100 > 9 && below(4) == 0) printf " : record%d", n - n % 100 + below(10)
    print " {"
    for (m = 2 + below(10); m > 0; m--) {
      sort = below(20)
      if (sort == 0) printf "union { int whole%d; struct { short low%d, high%d; }; };\n", m, m, m
      else if (sort == 1) printf "unsigned flags%d : %d;\n", m, 1 + below(12)
      else if (sort < 5) printf "record%d *link%d;\n", n - below(1 + n % 100), m
      else printf "%s member%d%s;\n", scalar[1 + below(scalars)], m, sort == 5 ? "[6]" : ""
    }
    for (m = below(6); m > 0; m--) printf "int method%d(%s);\n", m, scalar[1 + below(scalars)]
    printf "} *instance%d; }\n", n
  }
}
