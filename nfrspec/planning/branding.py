"""A spec's `report` options, made independent of the files that they name."""

import base64
from pathlib import Path

from nfrspec.base.bundled import TEMPLATES
from nfrspec.base.errors import InputError, Problem, Problems, unknown
from nfrspec.base.files import Json, read_bytes, read_text
from nfrspec.documents.parse import path_at, problem_at

_LARGEST_LOGO = 512 * 1024
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def load_presentation(options: Json) -> Json:
    """What the manifest keeps, so that a stored run is rendered the same way anywhere."""
    problems = Problems()
    kept: Json = {key: options[key] for key in ("title", "organisation") if key in options}
    for key, load in (("logo", _logo), ("templates", _templates)):
        if key in options:
            with problems.gather():
                kept[key] = load(options)
    problems.raise_if_any()
    return kept


def _logo(options: Json) -> str:
    """A data URI. In an `img` element, even an SVG can neither run a script nor load a file."""
    data = read_bytes(path_at(options, "logo"))
    kinds = [kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)]
    if not kinds and b"<svg" not in data.replace(b"\0", b""):
        raise InputError(problem_at(options, "logo", "the logo must be a PNG, JPEG or SVG file"))
    if len(data) > _LARGEST_LOGO:
        message = f"the logo has {len(data) // 1024:,} KB, and may have {_LARGEST_LOGO // 1024}"
        raise InputError(problem_at(options, "logo", message))
    return f"data:{kinds[0] if kinds else 'image/svg+xml'};base64,{base64.b64encode(data).decode()}"


def _templates(options: Json) -> dict[str, str]:
    folder, problems = path_at(options, "templates"), Problems()
    files = sorted(file for file in folder.glob("[!.]*") if file.is_file())
    if not files:
        raise InputError(problem_at(options, "templates", "this must be a folder of templates"))
    templates = {}
    for file in files:
        with problems.gather():
            templates[file.name] = _template(file)
    problems.raise_if_any()
    return templates


def _template(file: Path) -> str:
    from jinja2 import Environment, TemplateSyntaxError

    bundled = [template.name for template in TEMPLATES.iterdir()]
    if file.name not in bundled:
        raise InputError(Problem(unknown("template", file.name, bundled), file))
    text = read_text(file)
    try:
        Environment().parse(text)
    except TemplateSyntaxError as error:
        raise InputError(Problem(error.message or "not a template", file, error.lineno)) from error
    return text
