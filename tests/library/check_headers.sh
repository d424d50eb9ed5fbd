#!/bin/sh
# Usage: check_headers.sh INCLUDE_FOLDER C_COMPILER C++_COMPILER
# Each public header compiles alone, and twice over, without a warning.
set -eu
cd "$1"

# compiles HEADER COMPILER LANGUAGE STANDARD
compiles() {
    printf '#include <%s>\n' "$1" "$1" |
        "$2" -x "$3" -std="$4" -pedantic -Wall -Wextra -Werror -I. -fsyntax-only -
}

for header in mlcore/*; do
    case $header in
    *.h)
        compiles "$header" "$2" c c99
        compiles "$header" "$3" c++ c++11
        ;;
    *) compiles "$header" "$3" c++ c++17 ;;
    esac
done
