"""Variables as people give them: `NAME=VALUE`, on the command line or as the lines of a file."""

from collections.abc import Mapping

from tpustack.spec.errors import InputError


def parse_assignment(text: str, environ: Mapping[str, str]) -> tuple[str, str]:
    """A name alone takes its value from `environ`."""
    name, equals, value = text.partition("=")
    if equals:
        return name, value
    if name not in environ:
        raise InputError(f"{name!r} is not NAME=VALUE, nor a variable that is set here.")
    return name, environ[name]


def parse_env_file(content: bytes, source: str, environ: Mapping[str, str]) -> dict[str, str]:
    """Values are literal, but for the spaces and one pair of quotes around them. Nothing is expanded."""
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{source}: not readable as text. Save it as UTF-8.") from None
    variables: dict[str, str] = {}
    for number, raw_line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), start=1):
        line = raw_line.strip(" \t")
        if not line or line.startswith("#"):
            continue
        try:
            name, value = parse_assignment(line.removeprefix("export "), environ)
            variables[name.strip()] = _unquoted(value.lstrip(" \t")) if "=" in line else value
        except InputError as error:
            raise InputError(f"{source}: line {number}: {error}") from None
    return variables


def _unquoted(value: str) -> str:
    quote = value[:1]
    if quote not in ("'", '"'):
        if " #" in value:
            raise InputError("is the text after # a comment? Move it to a line of its own, or quote the value.")
        return value
    if len(value) < 2 or not value.endswith(quote):
        raise InputError(f"the value opens with {quote} and its line does not end with one.")
    return value[1:-1]
