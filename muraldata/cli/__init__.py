"""One thin file per command. The only package that imports click."""
