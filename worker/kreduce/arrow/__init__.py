"""Between Python's values and Arrow's columns, with nothing rounded, cut or coerced on the way.

- `types`: the one type that holds the values of two others.
- `conform`: an array as another type, exactly or not at all.
- `to_python` and `from_python`: the two directions.
"""
