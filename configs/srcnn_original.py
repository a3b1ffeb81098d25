"""The original Caffe recipe, exactly: 11×11 patches in, their central 3×3 out."""

from laser_jax import defaults


def get_config():
    config = defaults.restoration()
    config.dtype = "float32"
    config.loss = "euclidean"
    config.model.name = "chain"
    config.model.kernels = (5, 1, 5)  # The recipe fixes only their sum.
    config.model.widths = (64, 32)

    config.data.channels = "luma"
    config.data.window = 11
    config.data.eval_stride = 30
    config.augment.flips = "none"
    config.augment.zooms = (1.0,)

    config.num_steps = 15_000_000
    config.batch_size = 128
    config.steps_per_call = config.log_every = 100
    config.eval_every = config.checkpoint_every = 500

    config.optimizer.name = "caffe_sgd"
    config.optimizer.learning_rate = 0.0001
    config.optimizer.weight_decay = 0.0
    config.optimizer.schedule = "fixed"
    config.optimizer.warmup_steps = 0
    config.optimizer.lr_mult.update(conv1=(1.0, 0.1), conv2=(1.0, 0.1), conv3=(0.1, 0.1))
    return config
