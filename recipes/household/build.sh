#!/usr/bin/env bash
# Makes the bundled model: build.sh DATA WORK. Run it again after a stop, and it goes on.
# Mitsuba needs LLVM 19 or later, such as Debian's libllvm19, named in DRJIT_LIBLLVM_PATH.
set -euo pipefail
data=$1 work=$2 bundled=src/surehand/bundled
# One thread in each of two processes. glibc keeps freed maps, which would else be faulted in anew.
export OMP_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=4000000000

python -m recipes.household.render "$work/renders" --data "$data" --scenes "${SCENES:-3800}"
python -m recipes.household.render "$work/plain" --first 1000000 --scenes 110
[ -d "$work/objects_held_out" ] || python -m recipes.household.label_photos "$data" "$work"

# The start is the hand-tool model of release 0.2.0.
mkdir -p "$work/tools"
git archive "7095790:$bundled/tools" | tar -x -C "$work/tools"
stage() {
    [ -d "$work/$1" ] || torchrun --standalone --nproc-per-node "$2" -m recipes.household.train \
        "$data" "$work" "$work/$1" --init "$work/$3" --minutes "$4" --seed "$5" --input-size "$6" \
        "${@:7}"
}
stage first 1 tools 20 0 448
stage second 2 first 42 1 384
[ -d "$work/pruned" ] ||
    python -m recipes.household.prune "$data" "$work" "$work/second" "$work/pruned"
stage third 1 pruned 104 3 384
stage fourth 1 third 106 5 352 --learning-rate 2.5e-3

cp "$work"/fourth/{model.json,weights.safetensors,trunk.onnx,heads.onnx} $bundled/household
rm -f $bundled/household/calibration.json
python -m recipes.household.demo_tables $bundled/tables
python - "$work/plain" $bundled/household/rehearsal <<'PYTHON'
import sys
from pathlib import Path

from surehand import read_dataset
from surehand.teaching.rehearsal import save_rehearsal

save_rehearsal([read_dataset(sys.argv[1])], Path(sys.argv[2]), count=110)
PYTHON
surehand calibrate "$data/tools/calibration" "$work/plain" --model $bundled/household
python recipes/bundled_forecaster.py "$data/tools/train:120" "$data/tools/calibration:60" \
    "$work/plain:110" "$work/renders:60" "$data/objects:200"
