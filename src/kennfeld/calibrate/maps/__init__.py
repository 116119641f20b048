"""From a model and settings to audited maps. `optimiser` lists the steps."""
