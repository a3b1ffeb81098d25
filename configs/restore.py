"""A small residual net for any paired task: super-resolution, denoising, or pairs of your own."""

from laser_jax import defaults


def get_config():
    config = defaults.restoration()
    config.model.name = "resnet"
    config.model.width = 32
    config.model.depth = 4
    config.data.window = 20

    config.num_steps = 8000
    config.batch_size = 8
    config.optimizer.name = "muon"
    config.optimizer.learning_rate = 0.004
    config.optimizer.weight_decay = 0.02
    config.optimizer.schedule = "linear"
    return config
