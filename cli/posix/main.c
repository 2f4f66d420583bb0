/* The entry point on POSIX systems. */
#include "../command.h"

int main(int count, char **words) {
    return command_main(count, words);
}
