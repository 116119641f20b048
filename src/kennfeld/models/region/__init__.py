"""The measured region: where completed runs give evidence about the engine."""
