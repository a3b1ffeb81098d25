# Train on spot GPUs on any cloud. After a preemption SkyPilot runs the same command again, which resumes.
# From the checkout:
#
#   sky jobs launch launch/skypilot.yaml --env BUCKET=gs://my-bucket --env CONFIG=detect --env DATA=frames
#
# BUCKET is the address of a bucket that exists, such as gs://my-bucket or s3://my-bucket. DATA is a folder in it.
# Without DATA, training uses the built-in data. --gpus changes the GPUs.
name: laser-jax
workdir: .

resources:
  accelerators: L4:1
  cpus: 8+
  use_spot: true

envs:
  BUCKET: null
  CONFIG: detect
  RUN: run
  DATA: ""

file_mounts:
  /bucket:
    source: ${BUCKET}
    mode: MOUNT_CACHED # Checkpoints are renamed into place and logs are appended to, which a plain MOUNT can't do.

setup: |
  set -e
  pip install --quiet uv
  uv venv --allow-existing --python 3.14 ~/laser-env
  uv pip install --python ~/laser-env ".[cuda]"

run: |
  ~/laser-env/bin/laser-jax "--config=$CONFIG" ${DATA:+"--config.data.path=/bucket/$DATA"} "--workdir=/bucket/runs/$RUN"
