"""One module a command. Each defines `command`, and `cli.main` finds it here."""
