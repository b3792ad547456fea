struct pair { int a; char b; };

struct pair both;
int other = 4;
_Thread_local int far_thread = 2;

int helper(int x) {
    char room[300];
    room[0] = x;
    both.b = room[0];
    return far_thread;
}
