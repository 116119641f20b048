import pickle

import pytest

import kennfeld as kf
from kennfeld.core.errors import located


def fields(error):
    return error.place, error.problem, error.value, error.remedy


def test_places_nest_and_the_other_fields_stay():
    with pytest.raises(kf.InputError) as caught, located("study.toml"), located("[model]"):
        raise kf.InputError("-1 is negative", place="seed", value=-1, remedy="use 0 or more")
    assert str(caught.value) == "study.toml: [model]: seed: -1 is negative; use 0 or more"
    assert fields(caught.value) == ("study.toml: [model]: seed", "-1 is negative", -1, "use 0 or more")


def test_an_error_returns_whole_from_another_process():
    error = kf.InputError("-1 is negative", place="seed", value=-1, remedy="use 0 or more")
    returned = pickle.loads(pickle.dumps(error))
    assert str(returned) == str(error)
    assert fields(returned) == fields(error)


def test_refused_settings_have_the_fields_too():
    with pytest.raises(kf.InputError) as caught:
        kf.models.Polynomial(degre=2)
    assert caught.value.place == "Polynomial"
    assert caught.value.remedy == 'did you mean "degree"?'
