#!/usr/bin/env bash
# Builds the CPU library under AddressSanitizer and UBSan, and runs the parity suite and the property tests with it.
#
#   kernels/tests/sanitize.sh [PYTHON]
#
# PYTHON needs torch, NumPy, pytest and Hypothesis, but no detops. The compiler is $CXX, or g++.
set -euo pipefail

python=$(realpath --no-symlinks "$(command -v "${1:-python3}")")
cxx=${CXX:-g++}
kernels=$(realpath "$(dirname "$0")/..")
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
cd "$site"

torch=$("$python" -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])')
sanitizers=(-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
cp -r "$kernels/csrc" .
find csrc -name '*.cpp' -print0 |
  xargs -0 -I {} -P "$(nproc)" "$cxx" -c -std=c++17 -O1 -g1 -fPIC -ffp-contract=off "${sanitizers[@]}" \
    -D_GLIBCXX_ASSERTIONS -DTORCH_TARGET_VERSION=0x020a000000000000 -I csrc -isystem "$torch/include" {} -o {}.o
mapfile -t objects < <(find csrc -name '*.o')
cp -r "$kernels/detops" "$kernels/cuda_functions" .
"$cxx" -shared "${sanitizers[@]}" "${objects[@]}" -L "$torch/lib" -ltorch_cpu -o detops/_cpu.abi3.so

# The C++ runtime must be there when the sanitizer starts, or it cannot follow exceptions. Python itself leaks.
LD_PRELOAD="$("$cxx" -print-file-name=libasan.so) $("$cxx" -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 PYTHONPATH="$site" \
  "$python" -m pytest -q -m "not gpu" --capture=sys -p no:cacheprovider \
  "$kernels/parity" "$kernels"/tests/test_*properties.py "$kernels/tests/test_bad_input.py"
