"""Checks that the SQL in a config is one query, which can then stand inside ours."""

import re

_QUOTED_OR_COMMENT = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\$(\w*)\$.*?\$\1\$|(?P<comment>(?:--|^[ \t]*#[ \t])[^\n]*|/\*.*?\*/)""",
    re.DOTALL | re.MULTILINE,
)


def single_select(sql: str) -> str:
    """The statement without its closing semicolon. Raises ValueError unless it is one SELECT."""
    # Quoted text and comments are blanked out in place, so that positions still hold.
    bare = _QUOTED_OR_COMMENT.sub(lambda found: (" " if found["comment"] else "_") * len(found[0]), sql)
    statement, _, rest = bare.partition(";")
    if rest.replace(";", "").strip():
        raise ValueError("this holds more than one statement. Keep only the SELECT.")
    if not re.match(r"[\s(]*(select|with|from)\b", statement, re.IGNORECASE):
        raise ValueError("this must be a SELECT statement, since production is only ever read.")
    return sql[: len(statement)].strip()
