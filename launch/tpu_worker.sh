#!/usr/bin/env bash
# tpu.sh copies this to every worker of a TPU, and calls it there.
#
#   tpu_worker.sh run JOB COMMAND...   Start the command unless JOB has been started before, and follow it to its end.
#   tpu_worker.sh stop JOB             Send it SIGTERM, and give it time to save.
#
# gcloud repeats a command after a dropped connection. So a job outlives its connection, and a repeated `run` only
# follows it. A worker runs one job at a time, so that a second trainer never meets the first.
set -euo pipefail

# These tell a job's end from a fault of gcloud, which exits with 1 or 2, or of ssh, which exits with 255.
readonly job_failed=70 job_interrupted=75
readonly stopped_by_sigterm=143 saving_s=120

readonly verb=$1 job=laser-jobs/$2
shift 2

# Run the command, in the session that `run` has made for it. Descriptor 9 holds the job's lock until this returns.
work() {
  trap : TERM # The signal is meant for the command, whose status must still be written down.
  echo $$ >"$job/pid"
  exec 8>laser-jobs/turn
  if ! flock --nonblock 8; then
    echo "Waiting for an earlier job on this worker to end."
    flock 8
  fi
  local status=0
  "$@" 8>&- 9>&- || status=$?
  echo "$status" >"$job/status"
}

run() {
  local first_line=-20 # A repeated call shows only the end of the log.
  mkdir -p "$job"
  touch "$job/log"
  exec 9>"$job/running"
  if flock --nonblock 9 && mkdir "$job/started" 2>/dev/null; then
    setsid bash "$0" work "${job##*/}" "$@" </dev/null >>"$job/log" 2>&1 &
    first_line=+1
  fi
  exec 9>&-

  flock "$job/running" true & # This ends when the job does.
  tail "--lines=$first_line" --follow --sleep-interval=0.1 "--pid=$!" "$job/log"
  case $(cat "$job/status" 2>/dev/null) in
    0) exit 0 ;;
    '' | "$stopped_by_sigterm") exit "$job_interrupted" ;; # The worker has restarted, or is shutting down.
    *) exit "$job_failed" ;;
  esac
}

stop() {
  if [[ -e $job/pid ]] && ! flock --nonblock "$job/running" true; then
    kill -TERM -- "-$(cat "$job/pid")"
    flock "--wait=$saving_s" "$job/running" true
  fi
}

case $verb in
  run) run "$@" ;;
  stop) stop ;;
  work) work "$@" ;;
  *) echo "Error: $verb is neither run nor stop." >&2; exit 2 ;;
esac
