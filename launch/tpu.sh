#!/usr/bin/env bash
# Train on a Cloud TPU VM or pod (v4, v5e, v5p or v6e): create it, install, run on every worker, resume after each
# preemption, and delete it at the end.
#
#   launch/tpu.sh --name=laser --zone=us-west4-a --type=v5litepod-16 --workdir=gs://BUCKET/run \
#       [--data=gs://BUCKET/frames] [--project=ID] [--on-demand] [--keep] [--dry-run] -- --config=detect
#
# --data is copied to every worker and becomes data.path. --keep leaves the TPU running, and billed. A TPU that
# was there already is used, and never deleted unless it has been preempted. Training carries on through a lost
# connection, and Ctrl+C makes it save and stop. --dry-run only prints the commands.
set -euo pipefail

name='' zone='' type='' workdir='' data='' project='' spot=1 keep='' dry_run=''
readonly most_starts=50
readonly most_setup_connections=5     # Until training starts, a TPU that can't be reached is only a cost.
readonly most_training_connections=50 # In gcloud, each connection has ten tries of its own.
readonly retry_s=${LASER_JAX_RETRY_S:-60}
readonly job_failed=70 job_interrupted=75 # The exit statuses of tpu_worker.sh.

fail() { echo "Error: $*" >&2; exit 2; }

while (($#)); do
  case $1 in
    --name=*) name=${1#*=} ;;
    --zone=*) zone=${1#*=} ;;
    --type=*) type=${1#*=} ;;
    --workdir=*) workdir=${1#*=} ;;
    --data=*) data=${1#*=} ;;
    --project=*) project=${1#*=} ;;
    --on-demand) spot='' ;;
    --keep) keep=1 ;;
    --dry-run) dry_run=1 ;;
    --help) sed -n '2,10s/^# \{0,1\}//p' "$0"; exit ;;
    --) shift; break ;;
    *) fail "unknown option $1. The trainer's flags go after --." ;;
  esac
  shift
done
[[ $name && $zone && $type ]] || fail "give --name, --zone and --type. --help has an example."
[[ $workdir == gs://* ]] || fail "--workdir must be a gs:// folder, as a preempted TPU loses its disks."
case $type in
  v4-*) version=tpu-ubuntu2204-base ;;
  v5litepod-*) version=v2-alpha-tpuv5-lite ;;
  v5p-*) version=v2-alpha-tpuv5 ;;
  v6e-*) version=v2-alpha-tpuv6e ;;
  *) fail "--type must be v4-N, v5litepod-N, v5p-N or v6e-N. Newer TPUs have no tpu-vm API." ;;
esac

tpu() {
  local command=(gcloud compute tpus tpu-vm "$@" "--zone=$zone" ${project:+"--project=$project"})
  if [[ $dry_run ]]; then printf '%q ' "${command[@]}"; echo; else "${command[@]}"; fi
}

# The TPU's state, nothing if there is no such TPU, or UNKNOWN if Google Cloud does not answer.
state() { [[ $dry_run ]] || tpu list "--filter=name.basename()=$name" '--format=value(state)' || echo UNKNOWN; }

# Pass the arguments to tpu_worker.sh on every worker. Without keep-alives, a dead connection would be waited on forever.
# shellcheck disable=SC2317,SC2329 # persist calls it.
on_workers() {
  tpu ssh "$name" --worker=all --ssh-flag=-oServerAliveInterval=30 "--command=$(printf '%q ' bash tpu_worker.sh "$@")"
}

# gcloud copies files to a pod only if an agent holds its key. Where none does, this script runs an agent of its own.
load_ssh_key() {
  local key=$HOME/.ssh/google_compute_engine
  if [[ ! -e $key ]]; then
    (umask 077 && mkdir -p "$HOME/.ssh")
    ssh-keygen -t rsa -f "$key"
  fi
  if ! ssh-add -T "$key.pub" 2>/dev/null; then
    eval "$(ssh-agent -s)" >/dev/null
    agent_pid=$SSH_AGENT_PID
    ssh-add "$key" || fail "the SSH key $key could not be added to an agent."
  fi
}

# persist CONNECTIONS COMMAND...: repeat a command for as long as it is only the connection that fails.
# It ends the script if the job has failed or the TPU can't be reached, and returns 1 if the TPU has been interrupted.
persist() {
  local connections=$1 connection status now
  shift
  for ((connection = 1; connection <= connections; connection++)); do
    status=0
    "$@" || status=$?
    ((status != 0)) || return 0
    sleep "$retry_s" # The state lags behind a preemption.
    now=$(state)
    if [[ $now != READY && $now != UNKNOWN ]] || ((status == job_interrupted)); then
      echo "The TPU was interrupted, and is ${now:-gone}. Training will resume from its last checkpoint." >&2
      return 1
    fi
    if [[ $now == READY ]] && ((status == job_failed)); then
      fail "a command failed on a healthy TPU. The cause is above."
    fi
    echo "The connection to the TPU failed ($connection of $connections)." >&2
  done
  [[ $training_job ]] || fail "the TPU can't be reached over SSH. The cause is above."
  keep=1 training_job=''
  fail "the TPU can't be reached over SSH, and may still be training. It is left running, and billed. To delete it:" \
    "gcloud compute tpus tpu-vm delete $name --zone=$zone${project:+ --project=$project}"
}

install='set -e; rm -rf laser-src; mkdir laser-src; tar -xzf laser-src.tgz -C laser-src'
install+='; python3 -m pip install --quiet --user uv; python3 -m uv venv --quiet --allow-existing --python 3.14 laser-env'
install+='; python3 -m uv pip install --quiet --python laser-env --reinstall-package laser-jax "./laser-src[tpu]"'
train=(laser-env/bin/laser-jax "$@" ${data:+--config.data.path=laser-data} --config.distributed "--workdir=$workdir")

# A worker runs a job of one name only once, so each call needs a new prefix for the names.
install_and_train() {
  local prefix=$1
  training_job=''
  persist $most_setup_connections tpu scp "$scratch/laser-src.tgz" "$here/tpu_worker.sh" "$name:" --worker=all || return
  persist $most_setup_connections on_workers run "$prefix-install" bash -c "$install" || return
  if [[ $data ]]; then
    persist $most_setup_connections on_workers run "$prefix-data" gcloud storage rsync --recursive "$data" laser-data || return
  fi
  training_job=$prefix-train
  persist $most_training_connections on_workers run "$training_job" "${train[@]}"
}

# shellcheck disable=SC2317,SC2329 # The trap calls it.
stop_training() {
  if [[ $training_job ]]; then on_workers stop "$training_job" || true; fi
  exit "$1"
}

# shellcheck disable=SC2317,SC2329 # The trap calls it.
clean_up() {
  rm -rf "$scratch"
  if [[ $agent_pid ]]; then ssh-agent -k >/dev/null || true; fi
  if [[ $created && ! $keep ]]; then tpu delete "$name" --quiet; fi
}

here=$(dirname "$0") scratch=$(mktemp -d) created='' training_job='' agent_pid=''
trap clean_up EXIT
trap 'stop_training 130' INT
trap 'stop_training 143' TERM
[[ $dry_run ]] || load_ssh_key
tar -czf "$scratch/laser-src.tgz" -C "$here/.." pyproject.toml README.md laser_jax configs

for ((start = 1; start <= most_starts; start++)); do
  now=$(state)
  if [[ $now == UNKNOWN ]]; then
    ((start > 1)) || fail "gcloud can't list the TPUs in $zone. The cause is above."
    sleep "$retry_s"
    continue
  fi
  if [[ $now == PREEMPTED ]]; then
    tpu delete "$name" --quiet # A preempted TPU can't be started again.
    now='' created=''
  fi
  if [[ ! $now ]]; then
    training_job='' created=1 # Set first, so that Ctrl+C during the minutes that this takes leaves nothing running.
    if ! tpu create "$name" "--accelerator-type=$type" "--version=$version" ${spot:+--spot}; then
      created=''
      ((start > 1)) || fail "the TPU could not be created."
      sleep "$retry_s" # Capacity is often short just after a preemption.
      continue
    fi
  fi
  if install_and_train "$(date +%Y%m%d-%H%M%S)-$$-$start"; then
    exit 0
  fi
done
fail "gave up after $most_starts starts. The same command resumes."
