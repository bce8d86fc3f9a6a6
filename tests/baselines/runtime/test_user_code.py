import pytest

from kion_baselines.runtime.user_code import read_toml
from kion_kit.errors import KionError


def test_an_invisible_character_in_toml_is_shown(tmp_path):
    path = tmp_path / "parameters.toml"
    path.write_text('# pasted from a page\nmodel =\xa0"itemknn"\n', encoding="utf-8")
    with pytest.raises(KionError) as refusal:
        read_toml(path)
    assert str(refusal.value).endswith("""The line is 'model =\\xa0"itemknn"'.""")
