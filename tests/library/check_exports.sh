#!/usr/bin/env bash
# Usage: check_exports.sh LIBRARY SOURCE_FOLDER
# cmake/exports.map lists exactly what the public headers declare and the library exports.
set -euo pipefail
listed=$(sed -n 's/^ *\(mlc_[a-z0-9_]*\);$/\1/p' "$2/cmake/exports.map" | sort)
declared=$(cat "$2"/include/mlcore/*.h | tr '\n' ' ' | grep -o 'MLC_API [^(;#]*(' |
    grep -o 'mlc_[a-z0-9_]*($' | tr -d '(' | sort)
exported=$(nm -D --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort)

diff -U0 --label cmake/exports.map --label 'the headers' <(echo "$listed") <(echo "$declared")
diff -U0 --label cmake/exports.map --label 'the library' <(echo "$listed") <(echo "$exported")
