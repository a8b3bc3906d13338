"""One module per job. A job wires stages together; configs go no further down."""
