"""Commands that chain the others: TOML pipelines and the demo."""
