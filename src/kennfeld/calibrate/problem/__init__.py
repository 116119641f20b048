"""What is asked of a model: settings, formulas, cycles, the roles of the inputs, and checks of the model."""
