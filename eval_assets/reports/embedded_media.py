"""The images and PDFs of the cases in an HTML page, which holds them itself so that it works offline."""

from eval_assets.model import Case
from eval_assets.model.media import ReadMedia, media_in

MAX_MEDIA = 30_000_000
"""The characters of images and PDFs in one page. They go to the worst cases first."""


class EmbeddedMedia:
    """Gives each file's content with the first case that has it. The page's script finds it there for the others."""

    def __init__(self, read: ReadMedia | None) -> None:
        self._read = read
        self._room = MAX_MEDIA
        self._seen: set[str] = set()

    def of(self, case: Case) -> dict[str, dict[str, str]]:
        """What to add to the case's row: by file name a data URL, which is empty if it came earlier or is left out."""
        urls = {}
        for media in media_in(case.input):
            is_new = self._room > 0 and media.digest not in self._seen
            self._seen.add(media.digest)
            content = self._read(media.digest) if is_new and self._read else None
            urls[media.file_name] = url = media.data_url(content) if content else ""
            self._room -= len(url)
        return {"media": urls} if urls else {}
