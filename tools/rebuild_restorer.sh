#!/usr/bin/env bash
# Rebuild a bundled restorer from nothing: fetch the photographs, train, and export.
#
#     tools/rebuild_restorer.sh denoise|x2|x4 [WORK_FOLDER]
#
# It needs Debian's apt-get and dpkg. Run again, it carries on where it stopped.
set -euo pipefail
root=$(dirname "$0")/..
model=${1:?Name a model: denoise, x2 or x4.}
work=${2:-runs/bundled}

case $model in
  denoise) photos=mixed steps=26000 task=--config.data.degradation=any_noise ;;
  x2) photos=colour steps=11000 task=--config.data.scale=2 ;;
  x4) photos=colour steps=13000 task=--config.data.scale=4 ;;
  *) echo "$model is not a bundled restorer. Name one of: denoise, x2, x4." >&2 && exit 2 ;;
esac

if [[ ! -d $work/rphotos ]]; then
  python "$root/tools/restorer_photos.py" "$work/rphotos.partial"
  mv "$work/rphotos.partial" "$work/rphotos"
fi
python -m laser_jax.main --config=restore_large --workdir="$work/$model" --config.data.path="$work/rphotos/$photos" \
  "$task" --config.num_steps="$steps" --config.augment.variants=6 --config.augment.zooms="(1.0,0.8,0.6)" \
  --config.data.pool_mb=3000
python -m laser_jax.main export --model="$work/$model" --output="$root/laser_jax/bundled/$model.npz" --overwrite
