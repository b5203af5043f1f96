import json
import math

import pytest

from justenough_jax import InputError
from justenough_jax._support import files, terminal
from justenough_jax.report import claims


@pytest.mark.parametrize(("measured", "holds"), [(0.5, True), (0.6, False), (math.nan, False)])
def test_each_kind_of_claim_can_fail(measured, holds):
    assert claims.equal("", measured, 0.5).holds == holds
    assert claims.simulated("", measured, 0.01, 0.5).holds == holds
    assert claims.simulated_share("", measured, 10_000, 0.5).holds == holds
    assert claims.between("", measured, high=0.55).holds == holds


def test_json_is_strict():
    assert json.loads(terminal.to_json({"x": [math.nan, math.inf, 1]})) == {"x": [None, None, 1]}


def test_text_cannot_steer_the_terminal(capsys):
    terminal.table("t", ["[bold]h"], [["\x1b[2J[red]x"]])
    out = capsys.readouterr().out
    assert "\\x1b[2J[red]x" in out
    assert "[bold]h" in out


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail_halfway():
        with files.replacing(tmp_path / "kept") as scratch:
            scratch.write_text("half")
            raise OSError(28, "No space left on device")

    files.write(tmp_path / "kept", "old")
    with pytest.raises(InputError, match="No space"):
        fail_halfway()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "old")]
