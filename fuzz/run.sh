#!/usr/bin/env bash
# Fuzzes the parsers, with the Cython layer under AddressSanitizer.
#
#   fuzz/run.sh [SECONDS [TARGET...]]
#
# Needs Linux, clang with its runtime libraries, and the dependency groups `test`, `peers` and
# `fuzz`. Everything is built and kept in $FUZZ_DIR, so a second run goes on from the first.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
work=${FUZZ_DIR:-$root/build/fuzz}
seconds=${1:-600}
targets=("${@:2}")

mkdir -p "$work/package"
cd "$root"
every_target=$("$python" -m fuzz.seeds "$work/inputs")
((${#targets[@]})) || read -ra targets <<<"$every_target"

cp -rp fuzz setup.py pyproject.toml README.md LICENSE protos "$work/package"
tar -c --exclude='*.so' --exclude=__pycache__ --exclude=static tb_tpu_profile | tar -x -C "$work/package"
cd "$work/package"
CC=clang LDSHARED="clang -shared" CFLAGS="-fsanitize=address,fuzzer-no-link" \
  "$python" setup.py -q build_schemas build_ext --inplace

runtime=$("$python" -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so

fuzz() {
  local found=$work/found/$1
  mkdir -p "$found"
  # Python and Arrow must use malloc, or the sanitizer cannot see where their buffers end.
  LD_PRELOAD=$runtime PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system OPENBLAS_NUM_THREADS=1 \
    ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32:allocator_may_return_null=1 \
    nice -n "${NICE:-10}" "$python" -m fuzz "$1" "$found" "$work/inputs/$1" \
    -max_total_time="$seconds" -max_len=50000 -timeout=60 -rss_limit_mb=3000 \
    -print_funcs=0 -print_final_stats=1 -artifact_prefix="$found/" >"$work/$1.log" 2>&1 || true
  echo "$1: $(grep -a number_of_executed_units "$work/$1.log" | awk '{print $2}') executions," \
    "$(find "$found" -type f ! -name '*.txt' | wc -l) failures in $found"
}

for target in "${targets[@]}"; do fuzz "$target" & done
wait
! find "$work/found" -type f | grep -q .
