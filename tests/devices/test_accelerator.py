import json

from benchmarks import accelerator
from justenough_jax.report import scripts


def test_a_part_is_stored_and_one_that_stopped_short_is_a_miss(tmp_path, monkeypatch):
    monkeypatch.setattr(scripts, "ours", lambda: ["entropy"])
    accelerator.run_part("claims-1", "cpu", tmp_path)
    claims = len(json.loads((tmp_path / "results-1/results.json").read_text())["claims"])
    table, is_met = accelerator.report(tmp_path)
    assert is_met
    assert f"| all hold | {claims} of {claims} |" in table
    assert "Not yet run: checks, claims-2, races." in table

    (tmp_path / "races.json").write_text('{"on": "", "rows": []}')
    table, is_met = accelerator.report(tmp_path)
    assert not is_met
    assert "| the part `races` | finish | it did not, **missed** |" in table
