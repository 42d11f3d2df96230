"""Column values to model inputs: encoders, scalers and nearest neighbors."""
