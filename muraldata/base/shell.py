"""Commands that we suggest, quoted so that the user can paste them into their shell."""

import os
import re
import shlex
import sys

_PLAIN_ON_WINDOWS = re.compile(r"[\w./\\:+-]+")
_EXPANDS_IN_POWERSHELL = re.compile('[$`"\u201c-\u201e]')  # between double quotes, of which it has curly ones too
_POWERSHELL_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")


def _double_quoted(text: str) -> str:
    """Windows programs take a backslash before a quote for an escape, unless it is doubled."""
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", text).replace('"', '""') + '"'


def _quoted_for_windows(word: str) -> str:
    """Double quotes suit both cmd and PowerShell, so the shell matters only for what it would expand in them."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if "PROMPT" in os.environ:  # which cmd sets
        return "^%".join(map(_double_quoted, word.split("%")))
    if _EXPANDS_IN_POWERSHELL.search(word):
        return "'" + _POWERSHELL_SINGLE_QUOTE.sub(r"\g<0>\g<0>", word) + "'"
    return _double_quoted(word)


def shell_join(*words: object) -> str:
    """The words of a command, or of a part of one, as one line."""
    is_posix = sys.platform != "win32" or "MSYSTEM" in os.environ  # which Git Bash sets
    quote = shlex.quote if is_posix else _quoted_for_windows
    return " ".join(quote(str(word)) for word in words)
