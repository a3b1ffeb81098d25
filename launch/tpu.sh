#!/usr/bin/env bash
# Train on a Cloud TPU VM or pod (v4, v5e, v5p or v6e): create it, install, run on every worker, resume after each
# preemption, and delete it at the end.
#
#   launch/tpu.sh --name=laser --zone=us-west4-a --type=v5litepod-16 --workdir=gs://BUCKET/run \
#       [--data=gs://BUCKET/frames] [--project=ID] [--on-demand] [--keep] [--dry-run] -- --config=detect
#
# --data is copied to every worker and becomes data.path. --keep leaves the TPU running, and billed. A TPU that
# was there already is used, and never deleted unless it has been preempted. --dry-run only prints the commands.
set -euo pipefail

name='' zone='' type='' workdir='' data='' project='' spot=1 keep='' dry_run=''
readonly most_attempts=50 retry_s=${LASER_JAX_RETRY_S:-60}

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
    --help) sed -n '2,9s/^# \{0,1\}//p' "$0"; exit ;;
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
on_workers() { tpu ssh "$name" --worker=all "--command=$1"; }
state() { [[ $dry_run ]] || tpu list "--filter=name.basename()=$name" '--format=value(state)'; }

install='set -e; rm -rf laser-src; mkdir laser-src; tar -xzf laser-src.tgz -C laser-src'
install+='; python3 -m pip install --quiet --user uv; python3 -m uv venv --quiet --allow-existing --python 3.12 laser-env'
install+='; python3 -m uv pip install --quiet --python laser-env --reinstall-package laser-jax "./laser-src[tpu]"'
copy_data=$(printf '%q ' gcloud storage rsync --recursive "$data" laser-data)
train=$(printf '%q ' laser-env/bin/laser-jax "$@" ${data:+--config.data.path=laser-data} --config.distributed "--workdir=$workdir")

scratch=$(mktemp -d) created=''
# shellcheck disable=SC2317,SC2329 # The trap calls it.
clean_up() {
  rm -rf "$scratch"
  if [[ $created && ! $keep ]]; then tpu delete "$name" --quiet; fi
}
trap clean_up EXIT
tar -czf "$scratch/laser-src.tgz" -C "$(dirname "$0")/.." pyproject.toml README.md laser_jax configs

for ((attempt = 1; attempt <= most_attempts; attempt++)); do
  now=$(state)
  if [[ $now == PREEMPTED ]]; then
    tpu delete "$name" --quiet # A preempted TPU can't be started again.
    now='' created=''
  fi
  if [[ ! $now ]]; then
    created=1 # Set first, so that Ctrl+C during the minutes that this takes leaves nothing running.
    if ! tpu create "$name" "--accelerator-type=$type" "--version=$version" ${spot:+--spot}; then
      created=''
      ((attempt > 1)) || fail "the TPU could not be created."
      sleep "$retry_s" # Capacity is often short just after a preemption.
      continue
    fi
  fi
  if tpu scp "$scratch/laser-src.tgz" "$name:laser-src.tgz" --worker=all && on_workers "$install" &&
    { [[ ! $data ]] || on_workers "$copy_data"; } && on_workers "$train"; then
    exit 0
  fi
  sleep "$retry_s" # The state lags behind a preemption.
  now=$(state)
  [[ $now != READY ]] || fail "training failed on a healthy TPU. The cause is above."
  echo "The TPU is ${now:-gone}. Training will resume from its last checkpoint." >&2
done
fail "gave up after $most_attempts attempts. The same command resumes."
