import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import melmill
from melmill.errors import SettingError
from melmill.features.catalog import default_settings, feature_names
from melmill.features.columns import AudioSettings, ColumnSet
from melmill.features.recipes import built_in_recipes, gather_requests, read_recipe
from melmill.features.request import Request, parse_request


@pytest.mark.parametrize(
    ("spec", "name", "given"),
    [
        ("whisper", "whisper", {}),
        (" mel: n_mels = 40, as=m ", "mel", {"n_mels": "40", "as": "m"}),
        ("import:folder=/a,b:c,as=x", "import", {"folder": "/a,b:c", "as": "x"}),
        ("hf:openai/whisper-small", "hf:openai/whisper-small", {}),
        ("hf:./models/a:b:as=w", "hf:./models/a:b", {"as": "w"}),
    ],
)
def test_parsing(spec, name, given):
    assert parse_request(spec) == Request(name, given)


VALUES = st.sampled_from(
    ["0", "-1", "1", "2", "400", "1e99", "99999999999", "nan", "inf", "0.5", "true", "none", "audio"]
)


@settings(max_examples=300)
@given(st.data())
def test_any_setting_is_taken_or_refused_with_a_message(data):
    name = data.draw(st.sampled_from([name for name in feature_names() if default_settings(name).__struct_fields__]))
    keys = st.sampled_from([*default_settings(name).__struct_fields__, "as", *AudioSettings.__struct_fields__])
    pairs = data.draw(st.lists(st.tuples(keys, VALUES | st.text(max_size=5)), max_size=3))
    try:
        columns = ColumnSet([parse_request(f"{name}:" + ",".join(map("=".join, pairs)))], {}, {})
    except melmill.MelmillError as error:
        assert str(error)
    else:
        assert columns.columns == {}


@given(st.binary(max_size=40) | st.text('features=[]"a:,\n{}1', max_size=30).map(str.encode))
def test_any_recipe_is_read_or_refused_by_name(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed.toml"
    path.write_bytes(text)
    try:
        assert isinstance(read_recipe(path).features, list)
    except SettingError as error:
        assert "fuzzed.toml" in str(error)


@pytest.mark.parametrize("name", built_in_recipes())
def test_built_in_recipes_bind(name):
    requests = gather_requests([], name)
    ColumnSet(requests, {}, {})
    assert len(requests) > 1 and read_recipe(name).summary


def test_a_given_feature_replaces_the_recipes(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbffeatures = ["whisper:as=mel",\r\n "audio"]\r\n')
    requests = gather_requests(["hifigan:as=mel"], tmp_path / "mine.toml")
    assert {request.column: request.name for request in requests} == {"mel": "hifigan", "audio": "audio"}
    with pytest.raises(SettingError, match="did you mean 'prosody'"):
        gather_requests([], "prosdy")


@pytest.mark.parametrize("spec", ["import:dir=~nobody-s/x,frame_rate=1", "hf:~nobody-s/x", "hubert:model=~nobody-s/x"])
def test_a_tilde_that_is_no_users_is_part_of_the_path(spec):
    with pytest.raises(SettingError, match="~nobody-s/x"):
        ColumnSet([parse_request(spec)], {}, {}).prepare(None, "cpu")
