"""What a command may replace, and what is kept when it is cut short."""

import json
import os
from pathlib import Path

import pytest

from laser_jax import UserError
from laser_jax.media import files, outputs
from tests import made

OUT = Path("out")


def write_result(text, overwrite=False):
    with outputs.Folder(OUT, overwrite) as folder:
        folder.claim([OUT / "a.txt"])
        files.write_text(OUT / "a.txt", text)


def test_only_our_own_unchanged_output_is_replaced():
    write_result("first")
    write_result("second")
    edited = made.write(OUT / "a.txt", "second, with a note")
    with pytest.raises(UserError, match="--overwrite"):
        write_result("third")
    assert edited.read_text() == "second, with a note"
    write_result("third", overwrite=True)
    write_result("fourth")
    assert edited.read_text() == "fourth"


@pytest.mark.parametrize("existed", [False, True])
def test_a_claim_that_wrote_nothing_owns_nothing(existed):
    if existed:
        made.write(OUT / "a.txt", "mine")
    with outputs.Folder(OUT, overwrite=True) as folder:
        folder.claim([OUT / "a.txt"])
    made.write(OUT / "a.txt", "mine")
    with pytest.raises(UserError, match="no earlier output"):
        write_result("theirs")


def test_outputs_of_a_killed_command_and_of_format_1_are_ours():
    outputs.Folder(OUT).claim([OUT / "a.txt"])
    made.write(OUT / "a.txt", "written before the kill")
    write_result("again")
    made.write(OUT / outputs.RECORD, json.dumps(["a.txt"]))
    write_result("and again")
    assert (OUT / "a.txt").read_text() == "and again"


def test_an_input_is_not_replaced_even_on_request():
    source = made.write(Path("a.png"), "")
    with pytest.raises(UserError, match="among the inputs"):
        outputs.Folder(Path(), overwrite=True, inputs=[source]).claim([source])


def write_rows(rows):
    with outputs.Folder(OUT) as folder, folder.table("t.csv", ["n"]) as add_row:
        for row in rows:
            add_row([row])


def column(name):
    return [row["n"] for row in made.rows(OUT / name)]


def test_ctrl_c_keeps_the_finished_rows_and_the_earlier_table(capsys):
    def interrupted():
        yield from "ab"
        assert column("t.partial.csv") == ["a", "b"]  # So a kill would keep them too.
        raise KeyboardInterrupt

    write_rows("xyz")
    with pytest.raises(KeyboardInterrupt):
        write_rows(interrupted())
    assert f"up to row 2, is in {OUT / 't.partial.csv'}" in capsys.readouterr().err
    assert (column("t.csv"), column("t.partial.csv")) == (["x", "y", "z"], ["a", "b"])
    write_rows("abc")
    assert column("t.csv") == ["a", "b", "c"] and not (OUT / "t.partial.csv").exists()


def test_a_table_that_excel_holds_open_loses_no_row(monkeypatch):
    replace = Path.replace

    def as_on_windows(path, target):
        if target.name == "t.csv":
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(UserError, match=r"All the rows are in .*t\.partial\.csv"):
        write_rows("ab")
    assert column("t.partial.csv") == ["a", "b"]


def test_a_file_is_synced_before_it_takes_its_name(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, Path("a.txt").exists())))
    files.write_text(Path("a.txt"), "whole")
    assert synced == [(5, False)]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export --model={run} --output=x.mat", "x.mat"),
        ("eval --model={run} --output=out", "out/report.html"),
        ("predict --model={run} --input={pairs}/TestPhotos/6.png --output=out", "out/6.png"),
        ("predict --model=beam --input={pairs}/TestPhotos/6.png --output=out --nooverlays", "out/predictions.csv"),
        ("check --config=srcnn --config.data.path={pairs} --workdir=out", "out/check.jpg"),
    ],
)
def test_every_verb_keeps_a_file_that_it_did_not_write(cli, pairs, pair_run, command, name):
    arguments = [word.format(run=pair_run, pairs=pairs) for word in command.split()]
    theirs = made.write(Path(name), "a year of work")
    assert "--overwrite" in cli(*arguments, status=2).err
    assert theirs.read_bytes() == b"a year of work"
    cli(*arguments, "--overwrite")
    assert theirs.read_bytes() != b"a year of work"
    with outputs.single_file(theirs):  # It is ours now.
        pass
