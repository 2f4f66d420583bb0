/* The entry point on Windows, which gives the command its arguments and its streams in UTF-8. */
#include "../command.h"

#include <fcntl.h>
#include <io.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static UINT console_code_page; /* to put back, since the console outlives the process */

static void restore_console(void) {
    fflush(NULL);
    if (console_code_page)
        SetConsoleOutputCP(console_code_page);
}

/* The streams carry the same bytes as on other systems. A console needs each character in one write. */
static void prepare_streams(void) {
    static char error_buffer[BUFSIZ], output_buffer[BUFSIZ];
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    _setmode(_fileno(stdin), _O_BINARY);
    setvbuf(stdout, output_buffer, _IOFBF, sizeof output_buffer);
    setvbuf(stderr, error_buffer, _IOFBF, sizeof error_buffer);
    console_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    atexit(restore_console);
}

static char *narrow(const wchar_t *word) {
    int bytes = WideCharToMultiByte(CP_UTF8, 0, word, -1, NULL, 0, NULL, NULL);
    char *text = calloc((size_t)bytes + 1, 1);
    if (text)
        WideCharToMultiByte(CP_UTF8, 0, word, -1, text, bytes, NULL, NULL);
    return text;
}

int wmain(int count, wchar_t **wide_words);

int wmain(int count, wchar_t **wide_words) {
    static char **words; /* for as long as the process lasts, like those of main */
    prepare_streams();
    bool converted = (words = calloc((size_t)count + 1, sizeof *words)) != NULL;
    for (int i = 0; converted && i < count; i++)
        converted = (words[i] = narrow(wide_words[i])) != NULL;
    if (converted)
        return command_main(count, words);
    fputs("lowtide: out of memory\n", stderr);
    return EXIT_FAILURE;
}
