"""A user's copy of the first release's configs/detect.py, made small."""

from laser_jax import defaults


def get_config():
    config = defaults.detection()
    config.model.name = "unet"
    config.model.stride = 8
    config.model.widths = (8, 8)

    config.data.window = 64
    config.num_steps = 300
    config.batch_size = 8
    config.eval_every = 800
    config.checkpoint_every = 10
    config.checkpoint_gap_s = 0.0
    config.optimizer.learning_rate = 0.03
    config.optimizer.warmup_steps = 20
    config.optimizer.clip_norm = 2.0
    return config
