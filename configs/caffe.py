"""Train straight from Caffe's files: --config=configs/caffe.py:examples/CNN/CNN_solver.prototxt"""

from laser_jax.restore.caffe import solvers


def get_config(solver_path=""):
    return solvers.to_config(solver_path)
