"""The HTML report and the terminal summary, made from saved results alone."""
