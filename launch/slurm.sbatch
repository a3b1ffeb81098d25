#!/usr/bin/env bash
# Train on Slurm with one task a GPU. Submit it from an environment that has laser-jax[cuda] installed:
#
#   sbatch launch/slurm.sbatch --config=detect --config.data.path=/shared/frames --workdir=/shared/run
#
# To change the size, keep the two counts equal: sbatch --nodes=2 --gres=gpu:8 --ntasks-per-node=8 ...
# Near its time limit the job saves and queues itself again. DRY_RUN=1 bash launch/slurm.sbatch ... prints the command.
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

out_of_time=''
trap 'out_of_time=1; scancel --signal=TERM "$SLURM_JOB_ID"' USR1 # This signals the tasks, and not this script.
"${command[@]}" &
status=0
wait $! || status=$?
if [[ $out_of_time ]]; then
  wait # The trap cut the first wait short, and the tasks are still saving.
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
