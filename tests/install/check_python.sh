#!/usr/bin/env bash
# Installs the Python package without an index, from a wheel and from git, and uses it each time.
# Usage: check_python.sh PYTHON, an interpreter that has NumPy, pip and venv. Git gives only what
# is committed.
set -euo pipefail
python=$1
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset MLCORE_LIBRARY PYTHONPATH LD_LIBRARY_PATH
export PIP_NO_INDEX=1 PIP_NO_CACHE_DIR=1 PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
cd "$scratch"
cp "$root/tests/install/use_package.py" .

# check ENVIRONMENT REQUIREMENT
check() {
    "$1/bin/pip" install "$2"
    "$1/bin/python" use_package.py
    "$1/bin/pip" uninstall --yes mlcore
    if find "$1" -name '*mlcore*' | grep .; then
        echo "Uninstalling left those behind." && exit 1
    fi
}

# refused CAUSE VARIABLE=VALUE: the build fails, and says why and what to install.
refused() {
    if env "$2" builder/bin/pip wheel --no-deps "$root" >log 2>&1 ||
        ! grep -q "$1" log || ! grep -q 'apt-get install .*libjansson-dev' log; then
        cat log && echo "With $2, the build should have said: $1" && exit 1
    fi
}

for environment in builder from-wheel from-git; do
    "$python" -m venv --system-site-packages $environment
done

refused 'cmake is not on the PATH' PATH="$scratch"
refused 'Could NOT find ZLIB' \
    CMAKE_ARGS="-DCMAKE_FIND_ROOT_PATH=$scratch -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"

# The wheel is made from the source archive, which shows that to be whole too.
(cd "$root" && PYTHONPATH=bindings/python "$python" -Bc "import backend; backend.build_sdist('$scratch')")
builder/bin/pip wheel --no-deps mlcore-*.tar.gz
check from-wheel mlcore-*-py3-none-*.whl
check from-git "git+file://$root"
