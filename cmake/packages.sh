# The system packages behind each of ./run's commands. Sourced by it.

# packages MANAGER GROUP
packages() {
    case $1:$2 in
    apt:build) echo gcc libc6-dev make cmake pkg-config gfortran \
        libopenblas-pthread-dev liblapacke-dev zlib1g-dev libjansson-dev libpopt-dev ;;
    apt:plots) echo gnuplot-nox ;;
    apt:fashion) echo dataset-fashion-mnist ;;
    apt:test) echo ninja-build g++ libcmocka-dev python3 python3-numpy locales \
        python3-pytest python3-pandas python3-scipy python3-threadpoolctl python3-sklearn ;;
    apt:lint) echo clang-format clang-tidy flake8 mypy git ;;
    apt:packaging) echo dpkg-dev file git ccache python3-venv ;;
    apt:others) echo clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user \
        rustc rustfmt golang-go ;;
    apt:peers) echo libfann-dev ;;
    dnf:build) echo gcc gcc-gfortran make cmake pkgconf openblas-devel openblas-static \
        zlib-devel jansson-devel popt-devel ;;
    dnf:test) echo gcc-c++ libcmocka-devel python3 python3-numpy \
        python3-pytest python3-pandas python3-scipy python3-threadpoolctl python3-scikit-learn ;;
    dnf:peers) echo fann-devel ;;
    brew:build) echo cmake pkgconf openblas jansson popt ;;
    brew:test) echo cmocka python numpy pytest scipy ;;
    conda-forge:build) echo c-compiler fortran-compiler make cmake pkg-config openblas zlib jansson popt ;;
    conda-forge:test) echo cxx-compiler cmocka python numpy pytest pandas scipy scikit-learn ;;
    *:plots) echo gnuplot ;;
    esac
}

# need GROUP...: installs what is missing, or where that is impossible, names it and carries on.
need() {
    local group manager package missing=() root=()
    if command -v apt-get >/dev/null; then
        for package in $(for group; do packages apt "$group"; done); do
            dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
                missing+=("$package")
        done
        [ ${#missing[@]} -gt 0 ] || return 0
        [ "$(id -u)" = 0 ] || root=(sudo)
        echo "Installing ${missing[*]}"
        if "${root[@]}" apt-get update -qq && "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null; then
            return 0
        fi
    fi
    echo "If the build fails, install these packages and run this again:" >&2
    for manager in apt dnf brew conda-forge; do
        echo "  $manager:" $(for group; do packages $manager "$group"; done) >&2
    done
    echo "With brew or conda-forge, first run: cmake -B build -DMLCORE_BLAS=shared" >&2
}
