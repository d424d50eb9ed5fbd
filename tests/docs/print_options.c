/* Prints the library's option tables, for docs/make_options.py. */
#include <mlcore/library.h>
#include <stdio.h>

int main(void) {
    char *json;
    if (mlc_library_options_json(&json, NULL))
        return 1;
    puts(json);
    mlc_free(json);
    return 0;
}
