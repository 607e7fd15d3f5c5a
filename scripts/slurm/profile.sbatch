#!/usr/bin/env bash
#SBATCH --job-name=prof
#SBATCH --nodes=2
#SBATCH --time=00:30:00
#
# Profiles every rank of a job in lockstep, into one report named after the job:
#
#   sbatch --ntasks-per-node=4 --gpus-per-node=4 profile.sbatch -k regex:nccl -c 1 ./app ARGUMENTS
#
# The arguments are prof's options and the program. Set PROF to the executable if it is not on the PATH, and
# SLURM_MPI_TYPE=pmix if your MPI needs it. For torchrun, ask for one task a node and give torchrun as the program.
set -euo pipefail

if [[ $# -eq 0 ]]; then
  echo "usage: sbatch [SBATCH_OPTIONS] profile.sbatch [PROF_OPTIONS] PROGRAM [ARGUMENTS]" >&2
  exit 1
fi
# Without --kill-on-bad-exit, the other ranks would wait for a failed one until the job's time is up.
exec srun --kill-on-bad-exit=1 "${PROF:-prof}" --communicator tcp --lockstep-kernel-launch -o 'report-%q{SLURM_JOB_ID}' "$@"
