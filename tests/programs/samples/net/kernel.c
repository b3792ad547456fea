/* Stands in for the Linux kernel. */
struct task_struct { char state; long registers[400]; } init_task;
unsigned long jiffies;

long tcp_sendmsg(struct task_struct *task) { return task->registers[1] = jiffies; }
int main(void) { return 0; }
