"""Process-wide settings: quiet native libraries, the cache folder, the memory allocator and the garbage collector."""

import ctypes
import gc
import importlib
import os
import platform
import sys
from pathlib import Path
from types import ModuleType


def cache_folder() -> Path:
    """Holds only what can be made again: compiled programs, unpacked data sets and frames cut from videos."""
    return Path(os.environ.get("LASER_JAX_CACHE") or Path.home() / ".cache" / "laser_jax")


def silence_native_logs() -> None:
    """XLA and TensorFlow read these once, as they load."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def cache_compilations() -> None:
    """Let later commands reuse what this one compiles. Call it before JAX is imported."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "xla"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def share_the_gpu() -> None:
    """Take its memory as it is needed. JAX would claim three quarters at once, and leave none for a second command."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def keep_freed_memory() -> None:
    """Stop glibc from unmapping XLA's scratch memory after every step: paging it in again costs a quarter of one."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(arena_max, 1)
        mallopt(mmap_threshold, 256 << 20)
        mallopt(trim_threshold, 512 << 20)


def import_for_good(name: str) -> ModuleType:
    """What JAX and Flax define is never garbage. Searching it again and again would take a tenth of a short command."""
    if name not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(name)
            gc.freeze()
        finally:
            gc.enable()
    return sys.modules[name]


def import_tensorflow() -> ModuleType:
    """TensorFlow takes seconds and 600 MB to load, so it loads on demand. The accelerators stay JAX's."""
    silence_native_logs()
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    if tf.config.get_visible_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")
    return tf
