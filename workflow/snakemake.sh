#!/bin/sh
exec snakemake --cores "${FEDSIEGE_CORES:-2}" --resources=gpu="${FEDSIEGE_GPUS:-2}" "$@"
