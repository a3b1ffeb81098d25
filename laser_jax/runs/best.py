"""`best.npz`: the model of the step that scored best in validation. It is an ordinary model file."""

import io

from laser_jax.messages import UserError, say
from laser_jax.models import saved
from laser_jax.models.saved import Saved
from laser_jax.runs.folder import BEST_MODEL, RunFolder


def keep_if_better(run: RunFolder, model: Saved, step: int, score: str, value: float, lower_is_better: bool) -> None:
    """The file itself says what it scored, so a resumed run goes on from the same best. A tie keeps the earlier."""
    if (run.path / BEST_MODEL).exists():
        _, held = _read(run)
        is_better = value < held["value"] if lower_is_better else value > held["value"]
        if held["score"] == score and not is_better:
            return
    content = io.BytesIO()
    saved.dump(model, content, best={"step": step, "score": score, "value": value})
    run.write_bytes(BEST_MODEL, content.getvalue())


def read_model(run: RunFolder) -> Saved:
    if not (run.path / BEST_MODEL).exists():
        raise UserError(
            f"{run.name} has kept no best step. Train with keep_best=SCORE, which names a validation score."
        )
    say(describe(run))
    return _read(run)[0]


def describe(run: RunFolder) -> str:
    _, held = _read(run)
    return f"The best step is {held['step']}, with {held['score']} at {held['value']:.4f}."


def _read(run: RunFolder) -> tuple[Saved, dict]:
    path = run.path / BEST_MODEL
    model, description = saved.parse(io.BytesIO(path.read_bytes()), str(path))
    if "best" not in description:
        raise UserError(f"{path} was not written by this run. Move it away.")
    return model, description["best"]
