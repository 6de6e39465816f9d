"""The model file: its envelope, and the checks on reading it."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from ufosym import __version__
from ufosym.core.errors import ModelFileError, SettingError
from ufosym.core.files import write_atomically
from ufosym.core.routine import is_readable
from ufosym.storage.decoding import Decoder
from ufosym.storage.encoding import Encoder
from ufosym.syntax.printing import as_text

FORMAT = "ufosym model"
VERSION = 2


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, with its settings, names and front, as JSON. A formula or a Routine can be saved too.

    A file that is already there is replaced only once the new one is complete.

    >>> import tempfile, ufosym
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(ufosym.parse("x/3 + sin(y)"), f"{folder}/law.json")
    ...     load(f"{folder}/law.json")
    x/3 + sin(y)
    """
    if not isinstance(path, str | os.PathLike):
        raise SettingError(f"save takes the model and then the path, but the path is a {type(path).__name__}.")
    encoder = Encoder()
    content = {"model": encoder.encode(model), "nodes": encoder.trees.nodes}
    Decoder(content["nodes"], VERSION).decode(content["model"])  # What load would refuse is refused now.
    header = {"format": FORMAT, "version": VERSION, "written_by": f"ufosym {__version__}", "sha256": _digest(content)}
    if (formula := getattr(model, "expr_", None)) is not None and is_readable(formula):
        header["formula"] = as_text(formula)  # For people; load does not read it.
    lines = [f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in (header | content).items()]
    write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. The model predicts the same to the last bit, and reading runs nothing from the file."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{path} is damaged, or is not a ufosym model: it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{path} is not a ufosym model: it lacks the mark that `save` writes.")
    version: Any = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ModelFileError(f"{path} has the newer format {version}; this ufosym reads up to {VERSION}. Upgrade it.")
    content: dict[str, Any] = {"model": document.get("model"), "nodes": document.get("nodes")}
    if version not in range(1, VERSION + 1) or document.get("sha256") != _digest(content):
        raise ModelFileError(f"{path} is damaged: it has changed since it was saved.")
    try:
        return Decoder(content["nodes"], version).decode(content["model"])
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ModelFileError(f"{path} cannot be loaded: {str(error).rstrip('.')}.") from error


def _digest(content: dict[str, Any]) -> str:
    """Of the data, not of its spacing, so that a file survives a formatter or a change of line ends."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
