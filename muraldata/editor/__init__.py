"""The editor in the browser: a local server here, and the page in static/."""
