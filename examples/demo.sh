#!/bin/sh
# What `make demo` runs: the dev stack and one job, from start to clean-up, on this machine.
set -eu

step() {
  printf '\n$ %s\n' "$*" >&2
  "$@"
}

# A directory of its own, so that a sandbox that you have running is left alone.
TPUSTACK_SANDBOX=$(mktemp -d)
export TPUSTACK_SANDBOX
unset TPUSTACK_TEAM
trap 'step tpustack sandbox down; rm -rf "$TPUSTACK_SANDBOX"' EXIT
trap 'exit 130' HUP INT TERM

step tpustack plan Pulumi.dev.yaml
step tpustack sandbox up Pulumi.dev.yaml
eval "$(tpustack sandbox env)"
step tpustack submit --name hello --num-slices 2 --script-dir examples/hello --wait --timeout 5m -- python train.py
step tpustack logs hello --all
step tpustack jobs
