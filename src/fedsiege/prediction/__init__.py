"""Uses the models of a study on tables: on files, on DataFrames, and as ONNX."""
