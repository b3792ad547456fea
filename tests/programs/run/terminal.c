/* terminal KEY COMMAND...: runs a command as a shell's job, and presses Ctrl-KEY once it has said "up".
   A job that stops is brought back, and given an empty line. */
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int shell(char **command)
{
    signal(SIGTTOU, SIG_IGN);
    int status, job = fork();
    if (job == 0) {
        setpgid(0, 0);
        tcsetpgrp(0, getpid());
        for (int number = 1; number < 32; number++)
            signal(number, SIG_DFL);
        return execv(command[0], command);
    }
    while (waitpid(job, &status, WUNTRACED) == job && WIFSTOPPED(status)) {
        puts("[stopped]");
        kill(-job, SIGCONT);
    }
    printf("[status %d]\n", WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return 0;
}

int main(int count, char **words)
{
    int terminal;
    if (forkpty(&terminal, 0, 0, 0) == 0)
        return shell(words + 2);
    alarm(120);
    char line[400], key = words[1][0] & 31;
    for (FILE *screen = fdopen(terminal, "r"); fgets(line, sizeof line, screen); fputs(line, stdout)) {
        if (strstr(line, "up\r"))
            write(terminal, &key, 1);
        if (strstr(line, "[stopped]"))
            write(terminal, "\n", 1);
    }
}
