"""Find a laser beam's two ends. With no data.path it trains on rendered frames."""

from laser_jax import defaults


def get_config():
    config = defaults.detection()
    config.init = "auto"
    config.search_megapixels = 1.1
    config.model.name = "unet"  # The proposer is quicker, but less sure where a pale beam ends.
    config.model.stride = 8
    config.model.widths = (24, 32, 48)

    config.data.window = 192

    config.num_steps = 1200
    config.batch_size = 16
    config.eval_every = 600
    config.optimizer.learning_rate = 0.03
    config.optimizer.clip_norm = 2.0
    return config
