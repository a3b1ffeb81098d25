#!/usr/bin/env bash
# Train on Slurm with one task a GPU. Submit it from an environment that has laser-jax[cuda] installed:
#
#   sbatch launch/slurm.sbatch --config=detect --config.data.path=/shared/frames --workdir=/shared/run
#
# To change the size, keep the two counts equal: sbatch --nodes=2 --gres=gpu:8 --ntasks-per-node=8 ...
# The job saves when it is preempted or cancelled. Near its time limit it saves and queues itself again.
# DRY_RUN=1 bash launch/slurm.sbatch ... prints the command.
#
#SBATCH --job-name=laser-jax
#SBATCH --nodes=1
#SBATCH --gres=gpu:4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Every task sees all of its node's GPUs, and JAX takes the one numbered SLURM_LOCALID. --gpus-per-task would hide it.
command=(srun "--cpus-per-task=${SLURM_CPUS_PER_TASK:-8}" python -m laser_jax.main "$@" --config.distributed)
if [[ ${DRY_RUN:-} ]]; then
  printf '%q ' "${command[@]}"
  echo
  exit
fi

requeue=''
trap 'requeue=1; scancel --signal=TERM "$SLURM_JOB_ID" || true' USR1 # This signals the tasks, and not this script.

# To preempt or cancel a job, Slurm sends SIGTERM to the tasks, which save, and to this script. The script has to
# outlive the tasks, as Slurm kills what is left of a job when its script ends. Requeuing is then up to Slurm.
trap 'requeue=' TERM

# srun answers SIGTERM by killing its tasks. Job control gives it a process group of its own, out of the signal's way.
set -m
"${command[@]}" &
srun_pid=$!
set +m

status=0
wait "$srun_pid" || status=$?
while kill -0 "$srun_pid" 2>/dev/null; do # A trapped signal cuts a wait short.
  status=0
  wait "$srun_pid" || status=$?
done
if [[ $requeue ]]; then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
