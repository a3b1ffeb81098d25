"""Find a laser beam's two ends. With no data.path it trains on rendered frames."""

from laser_jax import defaults


def get_config():
    config = defaults.detection()
    config.init = "auto"
    config.search_megapixels = 1.1
    config.model.name = "proposer"
    config.model.widths = (24, 40, 64, 80)

    config.data.window = 192
    config.data.rehearsal = 0.75  # With less, it soon takes the side of a drawn box for a beam.

    config.num_steps = 500
    config.batch_size = 16
    config.eval_every = 500
    config.optimizer.learning_rate = 0.01
    config.optimizer.clip_norm = 2.0
    return config
