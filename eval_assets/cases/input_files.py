"""Reads the texts, images and PDFs that a dataset names as inputs."""

from pathlib import Path

from eval_assets.model import Json
from eval_assets.model.media import Media
from eval_assets.support.limits import MAX_CELL_BYTES, MAX_FILE_BYTES
from eval_assets.tables.files import megabytes

_MEDIA_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
_CURE = "Save it as that, or as a PNG, JPEG, GIF, WebP or PDF file."


class InputFiles:
    """Reads input files from one dataset's folder.

    Their content is sent to the target, so a row may not name a file outside that folder.
    """

    def __init__(self, folder: Path, media: dict[Media, Path] | None = None) -> None:
        """Each image or PDF that is read is added to `media`."""
        self._media = {} if media is None else media
        self._references: dict[Path, str] = {}
        self._folder = folder.resolve()
        self._size = 0

    def fill(self, given: Json, names: Json) -> Json:
        """The input with the text of the named file, or of each file in a mapping of names.

        An image or a PDF gives a reference in place of a text. Raises ValueError.
        """
        if names is None:
            return given
        if isinstance(names, dict) and isinstance(given, dict | None):
            given = given or {}
            return given | {key: self.fill(given.get(key), name) for key, name in names.items()}
        if given is not None:
            raise ValueError("the same input is given in `input` and in `input_file`. Keep one.")
        if not isinstance(names, str):
            raise ValueError("`input_file` must be the path of one file.")
        try:
            return self._read(names.strip())
        except UnicodeDecodeError:
            raise ValueError(f"the input file '{names}' is not UTF-8 text. {_CURE}") from None
        except (OSError, RuntimeError):  # the latter is a loop of symbolic links
            raise ValueError(
                f"the input file '{names[:200]}' cannot be read. Check its path and permissions."
            ) from None

    def _read(self, name: str) -> str:
        path = (self._folder / name.replace("\\", "/")).resolve()
        if not path.is_relative_to(self._folder):
            raise ValueError(f"the input file '{name}' lies outside the dataset's folder. Copy it there.")
        if any(part.startswith(".") for part in path.relative_to(self._folder).parts):
            raise ValueError(f"the input file '{name}' is hidden, as files of secrets are. Copy it to a plain name.")
        if not path.is_file():
            raise ValueError(f"there is no input file '{name}'. Give its path from the dataset's folder.")
        if path in self._references:
            return self._references[path]
        size = path.stat().st_size
        self._size += size
        if size > MAX_CELL_BYTES:
            raise ValueError(f"the input file '{name}' is larger than {megabytes(MAX_CELL_BYTES)}. Make it smaller.")
        if self._size > MAX_FILE_BYTES:
            raise ValueError(f"the input files come to more than {megabytes(MAX_FILE_BYTES)}. Split the dataset.")
        if media := Media.of(path.read_bytes()):
            self._media[media], self._references[path] = path, media.reference
            return media.reference
        if path.suffix.lower() in _MEDIA_SUFFIXES:
            raise ValueError(
                f"the input file '{name}' holds no image or PDF that can be sent. Fetch it if it is kept in Git LFS, "
                "or save it as a PNG, JPEG, GIF, WebP or PDF file."
            )
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise ValueError(f"the input file '{name}' holds a NUL byte, so it is not UTF-8 text. {_CURE}")
        return text
