"""The original PyTorch detector, exactly: 233 million parameters, on crops of 1000×1000."""

from laser_jax import defaults


def get_config():
    config = defaults.detection()
    config.method = "regression"
    config.threshold = 0.6
    config.dtype = "float32"
    config.model.name = "original"
    config.model.size = 1000
    config.model.widths = (128, 256, 512, 2000)
    config.data.path = "laser_beams_large"

    config.num_steps = 1000  # Ten epochs of 1000 frames.
    config.batch_size = 10
    config.log_every = 10
    config.eval_every = config.checkpoint_every = 200
    config.steps_per_call = 1

    config.optimizer.learning_rate = 0.01
    config.optimizer.nesterov = False
    config.optimizer.weight_decay = 0.0005
    config.optimizer.schedule = "fixed"
    config.optimizer.warmup_steps = 0
    return config
