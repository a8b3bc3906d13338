#!/usr/bin/env bash
# The GPU measurements, in pieces of under ten minutes. Run a piece again until it exits with 0.
#
#   benchmarks/gpu.sh throughput
#   benchmarks/gpu.sh paper ATTACK [CIFAR10]    the CBPF paper's experiment at its own scale
#   benchmarks/gpu.sh fixmatch [CIFAR10]        the semi-supervised paper's, likewise
#   benchmarks/gpu.sh audit [CIFAR10]           a clean audit from cold, compilation included
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
# SIGTERM makes training save first.
piece() { time timeout "${PIECE_SECONDS:-560}" "${PYTHON:-python3}" "$@"; }

case ${1:-} in
  throughput) piece benchmarks/throughput.py --against pytorch_fp32 pytorch_tuned ;;
  paper)
    piece launch.py --config=configs/cifar_cbpf.py --config.attack.name="$2" \
      --config.data.path="${3:-tfds:cifar10}"
    ;;
  fixmatch) piece launch.py --config=configs/cifar_fixmatch.py --config.data.path="${2:-tfds:cifar10}" ;;
  audit)
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    for compiled in cold cached; do
      XDG_CACHE_HOME=$scratch piece launch.py --config=configs/audit.py \
        --config.data.path="${2:-tfds:cifar10}" --workdir="$scratch/$compiled"
    done
    ;;
  *) sed -n '2,7p' "$0" >&2; exit 2 ;;
esac
