namespace a {
int elsewhere = 90, unseen = 91;
static int later = 92;
}
