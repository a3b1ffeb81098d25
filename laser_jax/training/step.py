"""The compiled training step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from laser_jax.training import devices
from laser_jax.training.task import Batch, Task, Variables


class State(NamedTuple):
    variables: Variables
    optimizer: Any


def initial_state(task: Task, optimizer: optax.GradientTransformation, seed: int) -> State:
    variables = task.init(jax.random.key(seed))
    return State(variables, optimizer.init(variables["params"]))


def compile_steps(
    task: Task, optimizer: optax.GradientTransformation, seed: int
) -> Callable[[State, Batch, int, int], tuple[State, Float[Array, " steps"]]]:
    """Give `run(state, batches, first, count)`, which takes `count` steps in one dispatch and returns their losses."""

    def one_step(state: State, batch: Batch, step: jax.Array) -> tuple[State, jax.Array]:
        key = jax.random.fold_in(jax.random.key(seed + 1), step)
        params = state.variables["params"]
        # Left alone, a TPU rounds float32 to bfloat16, which can't tell 256 levels apart. Layers opt in by their dtype.
        with jax.default_matmul_precision("highest"):
            (loss, changed), gradients = jax.value_and_grad(
                lambda params: task.loss(state.variables | {"params": params}, batch, key), has_aux=True
            )(params)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, params)
        variables = state.variables | changed | {"params": optax.apply_updates(params, updates)}
        return State(variables, optimizer_state), loss

    def run(state: State, batches: Batch, first: jax.Array, count: jax.Array) -> tuple[State, jax.Array]:
        def body(i: Any, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, loss = one_step(carry[0], jax.tree.map(lambda array: array[i], batches), first + i)
            return state, carry[1].at[i].set(loss)

        start = state, jnp.zeros(len(batches["pixels"]))
        # On a CPU a convolution is several times slower inside a loop, so a lone step stays out of one.
        return body(0, start) if len(batches["pixels"]) == 1 else jax.lax.fori_loop(0, count, body, start)

    return jax.jit(run, donate_argnums=0, out_shardings=devices.replicated())
