"""Find a laser dot. With no data.path it trains on rendered frames."""

from laser_jax import defaults


def get_config():
    config = defaults.detection()
    config.target = "spot"
    config.init = "auto"
    config.search_megapixels = 0.55
    config.model.name = "proposer"
    config.model.widths = (24, 32, 48, 64)
    config.model.reduction = 1  # A halved frame would lose the smallest dots.

    config.data.window = 128
    config.data.rendered = 4.0  # Dots of the labelled colours, on the frames that have none.
    config.data.rehearsal = 0.5  # Otherwise it loses other dots, and takes more glints for dots.
    config.augment.light = 0.4
    config.augment.zoom = 1.4

    config.num_steps = 1000
    config.batch_size = 16
    config.eval_every = 500
    config.optimizer.learning_rate = 0.01
    config.optimizer.clip_norm = 2.0
    return config
