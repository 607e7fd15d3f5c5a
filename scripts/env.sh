# shellcheck shell=bash
# Shared by the scripts: where things are.

PROF_ROOT=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
PROF_TOOLS=${PROF_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/prof-tools}
export PROF_ROOT PROF_TOOLS PATH=$PATH:$PROF_TOOLS/bin:/usr/sbin

# Prints the first CUDA toolkit that has CUPTI's range profiler.
cuda_root() {
  local root folder
  for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda "$PROF_TOOLS/cuda" "$PROF_TOOLS"/cuda/lib/python*/site-packages/nvidia/cu13; do
    for folder in include extras/CUPTI/include "targets/$(uname -m)-linux/include"; do
      if [[ -n $root && -e $root/$folder/cupti_range_profiler.h ]]; then
        echo "$root"
        return
      fi
    done
  done
  return 1
}
