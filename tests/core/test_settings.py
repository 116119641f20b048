import inspect

from pydantic import Field

from kennfeld.core.settings import Settings


def test_the_signature_shows_the_keys_before_and_after_the_first_use():
    class Parent(Settings):
        runs: int

    Parent(runs=1)

    class Child(Parent):
        seed: int = 3
        fixed: dict[str, float] = Field(default_factory=dict)

    for _ in range(2):
        parameters = inspect.signature(Child).parameters
        assert list(parameters) == ["runs", "seed", "fixed"]
        assert parameters["runs"].default is inspect.Parameter.empty
        assert parameters["seed"].default == 3
        Child(runs=1)
