"""The workflow's configuration: the shared settings, and a section for each registered study."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field, create_model

from deatlas.studies.registry import STUDY_CLASSES
from deatlas.studies.shared_settings import SharedSettings
from deatlas.studies.study import Study
from deatlas.utils.validation import validate

# A copy of an earlier release's defaults lacks these.
_KEYS_AFTER_RELEASE_0_2 = ("method", "aocc", "aocc_lower", "aocc_upper")

if TYPE_CHECKING:
    _SettingsWithSections = SharedSettings
else:
    _SettingsWithSections = create_model(
        "_SettingsWithSections",
        __base__=SharedSettings,
        **{
            cls.get_section_name(): (cls.settings_class, Field(default_factory=cls.settings_class))
            for cls in STUDY_CLASSES
        },
    )


class Config(_SettingsWithSections):
    @cached_property
    def studies(self) -> dict[str, Study]:
        """The plan of every registered study, by name."""
        return {cls.name: cls(self) for cls in STUDY_CLASSES}


def drop_unspecified_defaults(
    settings: Mapping[str, object], overrides: Collection[str]
) -> dict[str, object]:
    """Return `settings` without the sweep settings that only workflow/config.yaml's defaults set.

    `overrides` are the keys from the command line and from the user's files. If they are all keys,
    the file is an edited copy of the defaults, and only the changed values count as specified.
    """
    is_copy = set(Config.list_valid_keys()) <= {*overrides, *_KEYS_AFTER_RELEASE_0_2}
    specified = () if is_copy else overrides

    def dump_values(config: Config) -> dict[str, object]:
        """Return the functions, dimensions and optimiser settings of `config`, by name."""
        return {"functions": config.functions, "dims": config.dims} | config.grid.settings

    config = validate(Config, settings)
    de_config = config
    if not config.uses_de:
        # The defaults are DE's, and the values that the user gave need not be valid for it.
        names = (
            set(Config.list_valid_keys()).intersection(settings).difference(specified, ["method"])
        )
        de_config = validate(Config, {name: settings[name] for name in names})
    actual = dump_values(de_config) | {"method": config.method}
    default = dump_values(Config()) | {"method": Config().method}
    unspecified = {
        name
        for name in config.sweep_settings
        if name not in specified
        and name in Config.list_valid_keys()
        and actual.get(name) == default.get(name)
    }
    return {name: value for name, value in settings.items() if name not in unspecified}
