import pytest

from gub_pipeline.configuration import fields_of, load_settings
from gub_pipeline.errors import UserError
from gub_pipeline.settings import with_models


@pytest.fixture(autouse=True)
def toml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "gub.toml"


def test_overrides_win_over_variables_and_those_over_the_file(toml, monkeypatch):
    toml.write_text("\ufeffseed = 1\r\nk = 1\r\n[gub]\r\ndim = 1\r\nmargin = 0.7\r\n")
    monkeypatch.setenv("GUB_K", "2")
    monkeypatch.setenv("GUB_GUB__DIM", "2")
    monkeypatch.setenv("GUB_GUB_NEXT_DIM", "8")
    settings = load_settings({"gub.dim": "3"})
    assert (settings.seed, settings.k, settings.gub.dim, settings.gub.margin) == (1, 2, 3, 0.7)
    assert settings.config_of("gub-next").dim == 8


def test_values_typed_as_text():
    settings = load_settings(
        {
            "models": "gub, trending",
            "logs": '["a,b.csv"]',
            "target": " BUY ",
            "creates": "",
            "repeats": "true",
            "behaviors.rename.Page.View": "view",
        }
    )
    assert settings.models == ["gub", "trending", "popular"]
    assert (settings.logs, settings.target, settings.creates) == (["a,b.csv"], "buy", None)
    assert (settings.repeats, settings.behaviors.rename) == (True, {"Page.View": "view"})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"gub.dims": "3"}, "Did you mean 'gub.dim'"),
        ({"colums": {"user": "u"}}, "Did you mean 'columns.user'"),
        ({"gub.dim": "0"}, "gub.dim .* greater than or equal to 1"),
        ({"gub.margin": "wide"}, "gub.margin .* number"),
        ({"gub.margin": "inf"}, "gub.margin .* finite"),
        ({"models": "gubb"}, "Did you mean 'gub'"),
        ({"protocol": "random"}, "'last' or 'time'"),
        ({"retrain.zone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ({"behaviors.rename": "a=b"}, "behaviors.rename.OLD=NEW"),
    ],
)
def test_a_bad_setting_gets_one_line(overrides, message):
    with pytest.raises(UserError, match=message) as raised:
        load_settings(overrides)
    assert "\n" not in str(raised.value)


def test_a_bad_file_or_variable_is_named(toml, monkeypatch):
    monkeypatch.setenv("GUB_TARGT", "buy")
    with pytest.raises(UserError, match=r"GUB_ variable.*'target'"):
        load_settings()
    toml.write_text("target = buy")
    with pytest.raises(UserError, match=r"gub\.toml.*line 1"):
        load_settings()


def test_every_setting_has_a_description():
    assert [key for key, field in fields_of(with_models()).items() if not field.description] == []


def test_every_setting_asset_and_check_is_described():
    from gub_pipeline.configuration import fields_of
    from gub_pipeline.definitions import defs
    from gub_pipeline.settings import with_models

    described = [*fields_of(with_models()).values(), *defs.resolve_all_asset_specs(), *defs.jobs]
    described += [spec for checks in defs.asset_checks for spec in checks.check_specs]
    assert [each for each in described if not each.description] == []
