from __future__ import annotations

import dataclasses
import pickle
from typing import Literal

import pytest

from justenough_jax import InputError, report


class Config(report.Settings):
    decay: float = report.setting(0, "a whole default")
    rates: tuple[float, ...] = (1, 2)
    hidden: tuple[int, ...] = ()
    clip: float | None = None
    cost: Literal["xe", "tse"] = "xe"
    epochs: int = report.setting(2, low=1, high=50, full=20)


def test_a_setting_has_the_type_of_its_annotation():
    config = Config(decay="0.01", rates="0.5,3", hidden=[8], clip="2", cost="TSE")
    assert dataclasses.astuple(config) == (0, False, 0.01, (0.5, 3), (8,), 2.0, "tse", 2)
    assert (type(Config().decay), Config().clip, Config(full=True).epochs) == (float, None, 20)
    assert pickle.loads(pickle.dumps(config)) == config


@pytest.mark.parametrize(
    "wrong", [{"hidden": (0.5,)}, {"cost": "l1"}, {"epochs": 0}, {"rates": ()}]
)
def test_a_value_is_checked(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Config(**wrong)


def test_a_config_is_frozen_and_inherits_with_or_without_the_decorator():
    class Base(report.Settings):
        rate: float = 0.1

    @dataclasses.dataclass(frozen=True)
    class Derived(Base):
        depth: int = report.setting(2, high=9)

    config = dataclasses.replace(Derived(rate=1), depth=3)
    assert (config.rate, config.depth) == (1.0, 3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        Base().rate = 2
