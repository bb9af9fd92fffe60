"""What every layer uses and none owns: the model, array steps, text, files and processes. It knows no format."""
