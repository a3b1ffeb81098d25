#!/usr/bin/env bash
# Rebuild a bundled model from nothing: fetch the photographs, render frames, train, and export.
#
#     tools/rebuild_bundled.sh stripe|beam|spot [WORK_FOLDER]
#
# It needs Debian's apt-get and dpkg, 32 GB of memory, and a GPU with 40 GB. Run again, it carries on where it stopped.
set -euo pipefail
root=$(dirname "$0")/..
model=${1:?Name a model: stripe, beam or spot.}
work=${2:-runs/bundled}

# Most rendered frames hold a beam or a dot, far more than real scenes do, so those models need a high threshold.
# The beam starts from the bundled stripe model: rebuild that first.
case $model in
  stripe) config=detect_stripe init="" count=74000 size=256x256 steps=40000 batch=256 light=0.0 threshold=0.5 ;;
  beam) config=detect init=stripe count=47000 size=256x320 steps=23000 batch=128 light=0.2 threshold=0.85 ;;
  spot) config=detect_spot init="" count=60000 size=256x256 steps=40000 batch=256 light=0.15 threshold=0.65 ;;
  *) echo "$model is not a bundled model. Name one of: stripe, beam, spot." >&2 && exit 2 ;;
esac

# Scenery: sample photographs of OpenCV (Apache-2.0 and BSD-3-Clause) and of scikit-image (CC0 and public domain),
# and the landscapes and flowers that the restorers learn from (CC0, CC BY 4.0 and BSD-3-Clause).
if [[ ! -d $work/photos ]]; then
  mkdir -p "$work/fetched/photos"
  (cd "$work/fetched" && apt-get download opencv-doc && dpkg --extract opencv-doc_*.deb .)
  while read -r photo; do
    cp "$work/fetched/usr/share/doc/opencv-doc/$photo" "$work/fetched/photos/${photo//\//-}"
  done <"$root/tools/opencv_photos.txt"
  samples=$(python -c "import skimage; print(skimage.data.data_dir)")
  cp "$samples"/{astronaut,brick,camera,chelsea,coffee,coins,grass,gravel,ihc}.png "$samples/rocket.jpg" "$work/fetched/photos"
  python "$root/tools/restorer_photos.py" "$work/fetched/more"
  grep -E "backgrounds|libjxl" "$root/tools/restorer_photos.txt" | while read -r split _ photo; do
    cp "$work/fetched/more/$split/$(basename "${photo%.*}").png" "$work/fetched/photos"
  done
  mv "$work/fetched/photos" "$work/photos"
fi

render() { # The folder, the size, the count and the seed.
  if [[ ! -d $1 ]]; then
    python -m laser_jax.main render --target="$model" --photos="$work/photos" --size="$2" \
      --output="$1.partial" --count="$3" --seed="$4" --overwrite
    mv "$1.partial" "$1"
  fi
}

train() { # The run's folder, the model to start from, the steps and the learning rate.
  python -m laser_jax.main --config="$config" --workdir="$1" --config.init="$2" --config.num_steps="$3" \
    --config.data.path="$1-train" --config.data.eval_path="$work/$model-val" --config.data.pool_mb=16000 \
    --config.data.on_device --config.data.rendered=0.0 --config.data.rehearsal=0.0 \
    --config.augment.zoom=1.0 --config.augment.light="$light" \
    --config.batch_size="$batch" --config.eval_every=8000 --config.threshold="$threshold" --config.calibration_frames=3000 \
    --config.optimizer.name=muon --config.optimizer.schedule=linear --config.optimizer.learning_rate="$4" \
    --config.optimizer.weight_decay=0.03
}

run=$work/$model
render "$work/$model-val" "$size" 200 1
render "$run-train" "$size" "$count" 0
train "$run" "$init" "$steps" 0.003
# Small frames are quick to learn from. But only large ones show what a heap does and how much length should count, so
# the beam's evidence is weighed again on those, after one step that moves no weight.
if [[ $model == beam ]]; then
  render "$run-large-train" 384x512 3000 2
  train "$run-large" "$run" 1 0.0
  run=$run-large
fi
python -m laser_jax.main export --model="$run" --output="$root/laser_jax/bundled/$model.npz" --overwrite
