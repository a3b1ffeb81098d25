"""The large residual net, for a GPU or half an hour."""

from laser_jax import defaults


def get_config():
    config = defaults.restoration()
    config.loss = "l1"
    config.model.name = "resnet"
    config.model.width = 48
    config.model.depth = 12
    config.data.window = 24
    config.augment.zooms = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5)
    config.augment.variants = 16

    config.num_steps = 15_500
    config.batch_size = 8
    config.eval_every = 4000
    config.optimizer.name = "muon"
    config.optimizer.learning_rate = 0.004
    config.optimizer.weight_decay = 0.05
    config.optimizer.schedule = "linear"
    return config
