"""SRCNN 9-1-5 with a modern recipe. It exports as three plain layers."""

from laser_jax import defaults


def get_config():
    config = defaults.restoration()
    config.dtype = "float32"
    config.model.name = "srcnn"
    config.model.kernels = (9, 1, 5)
    config.model.widths = (64, 32)
    config.data.channels = "luma"

    config.num_steps = 6000
    config.batch_size = 8
    config.eval_every = 3000
    config.optimizer.learning_rate = 100.0  # The loss is a mean of tiny squares, so its gradients are tiny too.
    config.optimizer.weight_decay = 1e-8
    config.optimizer.clip_norm = 0.005
    return config
