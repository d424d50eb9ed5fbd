/* mlcore-bench: picks the command. */
#include "commands.h"
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *help;
    void (*run)(int argc, const char **argv);
} commands[] = {
    {"descent", "compare batch, mini-batch and stochastic gradient descent", command_descent},
    {"optimizers", "compare the update rules", command_optimizers},
    {"speed", "time the standard workloads, or any shape", command_speed},
};

static int usage(FILE *stream, int status) {
    fputs("Usage: mlcore-bench COMMAND [OPTION...]\n\n", stream);
    for (size_t i = 0; i < LENGTH(commands); i++)
        fprintf(stream, "  %-12s%s\n", commands[i].name, commands[i].help);
    fputs("\nmlcore-bench COMMAND --help lists a command's options.\n", stream);
    return status;
}

int main(int argc, const char **argv) {
    if (argc < 2)
        return usage(stderr, EXIT_FAILURE);
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return usage(stdout, EXIT_SUCCESS);
    for (size_t i = 0; i < LENGTH(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            commands[i].run(argc, argv);
            return EXIT_SUCCESS;
        }
    }
    die("unknown command \"%s\"; see mlcore-bench --help", argv[1]);
}
