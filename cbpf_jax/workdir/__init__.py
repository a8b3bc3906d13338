"""What a run keeps on disk: stage checkpoints and result files."""
