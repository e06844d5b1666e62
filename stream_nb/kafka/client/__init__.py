"""The only package that imports kafka-python. It takes and gives this project's own types and errors."""
