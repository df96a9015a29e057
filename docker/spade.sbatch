#!/bin/bash
# One node and all of its GPUs: sbatch docker/spade.sbatch FCS_FOLDER OUT_FOLDER
# After a time limit or a preemption, submit it again. It goes on from the finished files.
#SBATCH --job-name=gpucyto
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=64G
#SBATCH --time=01:00:00
#SBATCH --requeue
set -euo pipefail

data=$(realpath "$1")
out=$(realpath "$2")
apptainer run --nv --bind "$data:$data:ro,$(dirname "$out")" gpucyto.sif spade "$data" --out "$out" --gpus all
