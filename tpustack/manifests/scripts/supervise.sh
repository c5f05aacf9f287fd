#!/bin/sh
# Runs a job's command, as `argv PROGRAM ARGS...` or as `script TEXT`, and exits with its code.
# Kubernetes sends SIGTERM only to this process, and kills the others when it exits. So this passes the signal to
# every process of the command, and stays until the last has finished its checkpoint. It needs only a POSIX shell.

trap 'tpustack_stopping=1' TERM INT

if [ "$1" = argv ]; then
  shift
elif command -v bash >/dev/null; then
  set -- bash -c -- "$2"
else
  set -- /bin/sh -c -- "$2"
fi
(trap - INT QUIT; exec "$@") &
# No variable is set before this line, where it could overwrite one of the user's.
command_pid=$!

[ -n "${tpustack_stopping-}" ] || wait "$command_pid"
status=$?
[ -n "${tpustack_stopping-}" ] || exit "$status"
trap '' TERM INT

# Sets state, parent and session. The name before them may hold spaces and brackets.
read_process() {
  { read -r line <"/proc/$1/stat"; } 2>/dev/null || return
  # shellcheck disable=SC2086
  set -- ${line##*) }
  state=$1 parent=$2 session=$4
}

# Adds to `family` our descendants, and the orphans in our session. `alive` is those that still run.
family=" $$ "
find_family() {
  while :; do
    known=$family alive=''
    for entry in /proc/[0-9]*; do
      pid=${entry#/proc/}
      { [ "$pid" != $$ ] && read_process "$pid" && [ "$state" != Z ]; } || continue
      case $family in
        *" $pid "*) ;;
        *" $parent "*) family="$family$pid " ;;
        *) if [ "$session" = $$ ]; then family="$family$pid "; else continue; fi ;;
      esac
      alive="$alive $pid"
    done
    [ "$known" != "$family" ] || return 0
  done
}

# In `train | tee log`, tee dies at once, and train would then die of SIGPIPE at its next print.
# This keeps the pipe open, and passes on what comes through it after its reader has gone.
drain_after() {
  while read_process "$1" && [ "$state" != Z ]; do sleep 0.1; done
  while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done <&3
}

find_family
for pid in $alive; do
  # `command` keeps a failed redirection from ending this shell.
  if [ -p "/proc/$pid/fd/0" ] && { command exec 3<"/proc/$pid/fd/0"; } 2>/dev/null; then
    drain_after "$pid" &
    exec 3<&-
  fi
done
# shellcheck disable=SC2086
kill -TERM $alive 2>/dev/null
while find_family && [ -n "$alive" ]; do sleep 0.1; done

# A command that checkpoints and exits 0 has not finished its work: success here would end the job for good.
exit 143
