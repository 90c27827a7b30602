#!/bin/bash
# usage: sbatch --constraint=a100 verify.sbatch WHEEL PYTHON
# Afterwards, where the server can be reached: opforge verify WHEEL.json --server URL
#SBATCH --job-name=opforge-verify
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=00:20:00

opforge verify "$1" --python "$2" --report "$1.json"
