"""Errors that the user can put right. The command line prints them without a traceback."""


class MuralError(Exception):
    """Bad input or a missing step (exit status 1). The message says what to do."""


class SettingError(MuralError, ValueError):
    """An unknown option, or a value out of range (exit status 2)."""
