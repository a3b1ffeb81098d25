"""Trace every piece of laser line. It starts from the bundled model, so a few labelled frames are enough."""

from laser_jax import defaults


def get_config():
    config = defaults.detection()
    config.target = "stripe"
    config.init = "auto"
    config.search_megapixels = 2.2  # Full HD is searched as it is.
    config.model.name = "proposer"
    config.model.widths = (24, 32, 48, 64)

    config.data.window = 192
    config.data.rehearsal = 0.75  # Otherwise a few frames can make it worse on the camera's others.

    config.num_steps = 400  # With more, it learns a few frames by heart.
    config.batch_size = 16
    config.eval_every = 200
    config.optimizer.name = "muon"
    config.optimizer.learning_rate = 0.0005
    config.optimizer.weight_decay = 0.02
    config.optimizer.clip_norm = 2.0
    return config
