import pytest

from kennfeld.workbench.wording import for_page, section_in


@pytest.mark.parametrize(
    ("core", "page"),
    [
        (
            'a.toml: [pressure.cylinder] lacks "rod_mm"; add it',
            "“Cylinder pressure / cylinder” still needs its connecting rod",
        ),
        ("[model] outputs = []: should hold at least 1", "“Model” still needs its responses"),
        ('[bench] lacks "start"; add it', "“Live test” still needs its safe settings"),
        (
            "[simulate]: give exactly one of engine, function, command, fmu, not none",
            "“Simulator”: name a virtual engine; a program can be named only in the study file",
        ),
        ("it has 4 runs, not 100; remove runs", "it has 4 runs, not 100; leave “Runs” empty"),
        ("it has no unit; state it in [channels]", "it has no unit; state it in “Channels”"),
        ('"time [s]" of data.csv is empty', '"time [s]" of data.csv is empty'),
    ],
)
def test_messages_name_things_as_the_page_does(core, page):
    assert for_page(core) == page


def test_the_section_of_a_mistake_is_the_first_that_it_names():
    assert section_in("a.toml: [suggest] has nothing to work on; add [calibrate]") == "suggest"
    assert section_in("a.csv is empty") == ""
