#!/usr/bin/env bash
# Rebuild a bundled restorer from nothing: fetch the photographs, train, and export.
#
#     tools/rebuild_restorer.sh denoise|x2|x4 [WORK_FOLDER]
#
# It needs Debian's apt-get and dpkg, and `denoise` needs a GPU. Run again, it carries on where it stopped.
set -euo pipefail
root=$(dirname "$0")/..
model=${1:?Name a model: denoise, x2 or x4.}
work=${2:-runs/bundled}

# With enough steps and collages, a net whose weights are not tied learns more.
enlarging=(augment.variants=6 "augment.zooms=(1.0,0.8,0.6)")
case $model in
  denoise) collages=5000 keys=(data.degradation=any_noise data.window=64 model.width=64 model.depth=8
    loss=log_mse augment.tie_weights=False num_steps=47000 batch_size=32 optimizer.learning_rate=0.002) ;;
  x2) collages=0 keys=(data.scale=2 num_steps=11000 "${enlarging[@]}") ;;
  x4) collages=0 keys=(data.scale=4 num_steps=13000 "${enlarging[@]}") ;;
  *) echo "$model is not a bundled restorer. Name one of: denoise, x2, x4." >&2 && exit 2 ;;
esac

photos=$work/$model-photos
if [[ ! -d $photos ]]; then
  python "$root/tools/restorer_photos.py" "$photos.partial"
  python "$root/tools/collages.py" "$photos.partial/train" "$collages"
  mv "$photos.partial" "$photos"
fi
python -m laser_jax.main --config=restore_large --workdir="$work/$model" --config.data.path="$photos" \
  --config.data.pool_mb=5000 "${keys[@]/#/--config.}"
python -m laser_jax.main export --model="$work/$model" --output="$root/laser_jax/bundled/$model.npz" --overwrite
