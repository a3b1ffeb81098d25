"""The compiled training step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from laser_jax.models.modules import Variables
from laser_jax.training import devices
from laser_jax.training.parts import Parts
from laser_jax.training.task import Batch, LossTerms

LossHistory = dict[str, Float[Array, " steps"]]  # Each term of the loss, at each step of one call.


class State(NamedTuple):
    variables: Variables  # The model. With `ema`, its weights are the average.
    optimizer: Any
    unaveraged: Any = None  # With `ema`, the weights that the optimiser moves.

    def stored(self) -> dict[str, Any]:
        """The items of a checkpoint."""
        return {name: tree for name, tree in self._asdict().items() if tree is not None}


def initial_state(parts: Parts) -> State:
    variables = parts.init(jax.random.key(parts.config.seed))
    params = variables["params"]
    return State(variables, parts.optimizer.init(params), jax.tree.map(jnp.copy, params) if parts.config.ema else None)


def averaged(average: Any, params: Any, decay: float, step: jax.Array) -> Any:
    """Polyak's moving average. As in TensorFlow, its decay starts low, so that the first weights are soon forgotten."""
    share = 1 - jnp.minimum(decay, (1 + step) / (10 + step))
    return optax.incremental_update(params, average, share)


def compile_steps(parts: Parts) -> Callable[[State, Batch, int, int], tuple[State, LossHistory]]:
    """Give `run(state, batches, first, count)`, which takes `count` steps in one dispatch and returns their losses."""
    optimizer, seed, ema = parts.optimizer, parts.config.seed, parts.config.ema

    def total_loss(params: Any, variables: Variables, batch: Batch, key: jax.Array) -> tuple[Any, Any]:
        terms, changed = parts.loss(variables | {"params": params}, batch, key)
        return sum(terms.values()), (terms, changed)

    def one_step(state: State, batches: Batch, index: Any, step: jax.Array) -> tuple[State, LossTerms]:
        batch = jax.tree.map(lambda array: array[index], batches)
        key = jax.random.fold_in(jax.random.key(seed + 1), step)
        params = state.unaveraged if ema else state.variables["params"]
        gradients, (terms, changed) = jax.grad(total_loss, has_aux=True)(params, state.variables, batch, key)
        updates, optimizer_state = optimizer.update(gradients, state.optimizer, params, value=sum(terms.values()))
        params = optax.apply_updates(params, updates)
        model = averaged(state.variables["params"], params, ema, step) if ema else params
        return State(state.variables | changed | {"params": model}, optimizer_state, params if ema else None), terms

    def run(state: State, batches: Batch, first: jax.Array, count: jax.Array) -> tuple[State, LossHistory]:
        capacity = len(jax.tree.leaves(batches)[0])
        if capacity == 1:  # On a CPU a convolution is several times slower inside a loop.
            state, terms = one_step(state, batches, 0, first)
            return state, {name: jnp.asarray(term, jnp.float32)[None] for name, term in terms.items()}

        def body(index: Any, carry: tuple[State, LossHistory]) -> tuple[State, LossHistory]:
            state, history = carry
            state, terms = one_step(state, batches, index, first + index)
            return state, {name: history[name].at[index].set(term) for name, term in terms.items()}

        _, term_shapes = jax.eval_shape(one_step, state, batches, 0, first)
        history = {name: jnp.zeros(capacity) for name in term_shapes}
        return jax.lax.fori_loop(0, count, body, (state, history))

    return jax.jit(run, donate_argnums=0, out_shardings=devices.replicated())
