import pytest

from kennfeld.workbench.wording import for_page, section_in


@pytest.mark.parametrize(
    ("core", "page"),
    [
        (
            'a.toml: [pressure.cylinder] lacks "rod_mm"; add it',
            "“Cylinder pressure / cylinder” still needs its rod",
        ),
        ("[model] outputs = []: should hold at least 1", "“Model” still needs its responses"),
        ("it has no unit; state it in [channels]", "it has no unit; state it in “Channels”"),
        ('"time [s]" of data.csv is empty', '"time [s]" of data.csv is empty'),
    ],
)
def test_messages_name_things_as_the_page_does(core, page):
    assert for_page(core) == page


def test_the_section_of_a_mistake_is_the_first_that_it_names():
    assert section_in("a.toml: [suggest] has nothing to work on; add [calibrate]") == "suggest"
    assert section_in("a.csv is empty") == ""
