"""A spec's `report` options, made independent of the files that they name."""

from nfrspec.files import Json


def load_presentation(options: Json) -> Json:
    """What the manifest keeps, so that a stored run is rendered the same way anywhere."""
    return {key: options[key] for key in ("title", "organisation") if key in options}
