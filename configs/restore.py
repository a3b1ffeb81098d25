"""A small residual net for any paired task: super-resolution, denoising, or pairs of your own."""

from laser_jax import defaults


def get_config():
    config = defaults.restoration()
    config.loss = "l1"
    config.model.name = "resnet"
    config.model.width = 32
    config.model.depth = 8
    config.data.window = 20
    config.augment.zooms = (1.0, 0.9, 0.8, 0.7, 0.6)

    config.num_steps = 8500
    config.batch_size = 8
    config.eval_every = 3000
    config.optimizer.name = "muon"
    config.optimizer.learning_rate = 0.005
    config.optimizer.weight_decay = 0.05
    config.optimizer.schedule = "linear"
    return config
