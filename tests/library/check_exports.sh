#!/bin/sh
# Usage: check_exports.sh LIBRARY HEADER_FOLDER
# The library exports exactly the functions that the public headers declare, all named mlc_*.
set -eu
exported=$(nm -D --defined-only "$1" | awk '{print $3}' | sort)
declared=$(sed -n 's/^MLC_API[^(]*[ *]\(mlc_[a-z0-9_]*\)(.*/\1/p' "$2"/*.h | sort)
if [ -z "$declared" ] || [ "$exported" != "$declared" ]; then
    echo "Exported or declared, but not both:"
    printf '%s\n%s\n' "$exported" "$declared" | sort | uniq -u
    exit 1
fi
