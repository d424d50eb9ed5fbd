/* The commands. Each takes the program's whole argv, and returns only if it succeeds. */
#ifndef BENCH_COMMANDS_H
#define BENCH_COMMANDS_H

void command_descent(int argc, const char **argv);
void command_optimizers(int argc, const char **argv);
void command_speed(int argc, const char **argv);

#endif
