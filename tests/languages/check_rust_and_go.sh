#!/bin/sh
# Usage: check_rust_and_go.sh LIBRARY_FOLDER
# Lints, builds and runs the Rust and Go examples.
set -eu
library=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
export LD_LIBRARY_PATH="$library" CGO_CFLAGS="-I$PWD/include" CGO_LDFLAGS="-L$library"

rustfmt --check examples/rust/main.rs
rustc --edition 2021 -D warnings examples/rust/main.rs -L "$library" -o "$work/rust"

gofmt examples/go/main.go | diff examples/go/main.go -
go vet examples/go/main.go
go build -o "$work/go" examples/go/main.go

for language in rust go; do
    "$work/$language" "$work/$language.safetensors" | tee "$work/printed"
    grep -qx 'predicted 321.0 and 6.0' "$work/printed"
    grep -q '^refused: .*3.*2' "$work/printed"
done
